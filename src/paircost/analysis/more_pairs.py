"""About how large a new study must be to decide an arm, if what was measured so far is the truth."""

import math
from statistics import NormalDist

import numpy as np

from paircost.analysis.intervals import ALPHA, variance_at
from paircost.analysis.margin import fewest_units
from paircost.analysis.results import Comparison
from paircost.plan.design import Design

WANTED_POWER = 0.8
_quantile = NormalDist().inv_cdf
_FOR_POWER, _ONE_SIDED, _TWO_SIDED = _quantile(WANTED_POWER), _quantile(1 - ALPHA), _quantile(1 - ALPHA / 2)


def pairs_to_decide(row: Comparison, design: Design) -> int:
    """Return the pairs that a fixed design with this one arm needs, to decide it four times in five."""
    for_cost, (as_good, worse) = _units_for_cost(row, design), _units_for_success(row, design)
    units = min(worse, for_cost if (row["change_pct"] or 0) > 0 else max(for_cost, as_good))
    pairs_in_a_unit = row["pairs"] / row["n"] if row["n"] else 1
    return max(math.ceil(units * pairs_in_a_unit), row["pairs"] + 1)


def _units_for_cost(row: Comparison, design: Design) -> float:
    change, bounds = row["change_pct"], row["interval_pct"]
    if change is None or bounds is None:
        deviation = math.sqrt(2) * design.assume_run_spread_pct / 100
        effect = -math.log1p(-design.target_saving_pct / 100)
    else:
        low, middle, high = (math.log1p(max(each, -99.9) / 100) for each in (bounds[0], change, bounds[1]))
        error = (high - low) / 2 / _t_quantile(row)
        # A change of nothing is never settled, so it is taken to be half an error at least.
        deviation, effect = error * math.sqrt(row["n"]), max(abs(middle), error / 2)
        if margin := design.equivalence_margin_pct:
            effect = max(effect, math.log1p(margin / 100) - abs(middle))
    return ((_TWO_SIDED + _FOR_POWER) * deviation / effect) ** 2 if effect else 0


def _t_quantile(row: Comparison) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(row["n"] - 1, (1 + row["interval_level_pct"] / 100) / 2))


def _units_for_success(row: Comparison, design: Design) -> tuple[float, float]:
    """Return the units that would show the arm to be within the margin, and those that would show it to be worse."""
    if design.success_margin_pct is None:
        return 0, math.inf
    seen, margin = (row["success_change_points"] or 0) / 100, design.success_margin_pct / 100
    differing = (row["success_differs_pct"] or 0) / 100
    deviation = math.sqrt(max(differing - seen**2, 0))
    gained, lost = np.array([max(differing + seen, 0) / 2]), np.array([max(differing - seen, 0) / 2])

    def units(true: float, critical: float) -> float:
        at_true = math.sqrt(variance_at(gained, lost, true)[0])
        return ((critical * at_true + _FOR_POWER * deviation) / (seen - true)) ** 2

    as_good = max(units(-margin, _ONE_SIDED), fewest_units(100 * margin, ALPHA)) if seen > -margin else math.inf
    return as_good, units(0, _TWO_SIDED) if seen < 0 else math.inf
