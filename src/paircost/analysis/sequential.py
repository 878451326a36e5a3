"""The level of each interval when the data are looked at early, and the rule by which one workload stops alone."""

from collections.abc import Iterator

import numpy as np

from paircost.analysis.groups import Flags, Floats, Groups, Ints
from paircost.analysis.intervals import ALPHA, Units, change, formula, success_difference
from paircost.analysis.looks import FIRST_LOOK, interim_looks, next_look
from paircost.plan.design import Design

_SIMULATED_PATHS = 100_000
_BOUNDARY_SEED = 1977
_levels: dict[float, list[float]] = {}  # for each overall chance; one simulation serves every shorter design


def interval_alpha(design: Design, planned_units: Ints, treatments: Ints) -> Floats:
    """Each interval's chance to miss, such that a workload has a false verdict at most 5% of the time."""
    interims = np.searchsorted(interim_looks(int(planned_units.max(initial=0))), planned_units)
    return alpha_with_looks(design, interims, treatments)


def alpha_with_looks(design: Design, interims: Ints, treatments: Ints) -> Floats:
    """Return that chance for workloads with so many looks before their last."""
    alpha = np.full(len(interims), ALPHA)
    if design.interval == "ratio":  # `paired-t` is the plain formula, however many arms there are
        alpha = np.where(treatments > 1, 1 - (1 - ALPHA) ** (1 / np.maximum(treatments, 1)), ALPHA)  # Šidák
    if design.stopping == "fixed":
        return alpha
    return np.array([_alpha_at_each_look(*key) for key in zip(interims.tolist(), alpha.tolist(), strict=True)])


def _alpha_at_each_look(interims: int, overall: float) -> float:
    """Pocock's constant level, found for the t statistic. The last look is treated as a full step away."""
    if not interims:
        return overall
    if len(_levels.get(overall, ())) <= interims:
        _levels[overall] = list(_simulated_levels(interims, overall))
    return _levels[overall][interims]


def _simulated_levels(interims: int, overall: float) -> Iterator[float]:
    """Yield the level for no interim look, for one, and so on."""
    from scipy.special import stdtr  # a fixed design's run need not load it

    # Simulated runs with no true difference: the sum, the sum of squares, and the least p-value so far.
    total, squares, least, before = np.zeros(_SIMULATED_PATHS), np.zeros(_SIMULATED_PATHS), np.ones(_SIMULATED_PATHS), 0
    for look in range(interims + 1):
        size = next_look(before) if before else FIRST_LOOK
        # RandomState's stream is frozen across NumPy versions, so a registered boundary never moves.
        random = np.random.RandomState(_BOUNDARY_SEED + look)
        step = random.standard_normal(_SIMULATED_PATHS)
        total = total + step * np.sqrt(size - before)
        squares = squares + step**2 + random.chisquare(size - before - 1, _SIMULATED_PATHS)
        t = np.abs(total) / np.sqrt((size * squares - total**2) / (size - 1))
        notable = t > 1.9  # the rest have a p-value above 5%
        least[notable] = np.minimum(least[notable], 2 * stdtr(size - 1, -t[notable]))
        before = size
        yield float(np.quantile(least, overall))


def _is_clear(design: Design, costs: Units, successes: Units | None, alpha: Floats | float) -> Flags:
    """Whether each comparison has its answer."""
    cost = change(costs, formula(design), alpha)
    clear = cost.excludes_zero
    if design.equivalence_margin_pct:
        clear |= cost.within(design.equivalence_margin_pct)
    if design.success_margin_pct and successes:
        success = success_difference(successes, alpha)
        clear &= (success.low > -design.success_margin_pct) | (success.high < -design.success_margin_pct)
    return clear


def stopping_units(
    design: Design,
    costs: Units,
    successes: Units | None,
    place: Ints,
    workloads: Groups,
    last: Ints,
    alpha: Floats,
    earliest: float = 0,
) -> Ints:
    """The look at which each workload stops early, in units, or 0 if it does not.

    `place[unit.trial]` is a unit's place in its workload, from 0, and `workloads` groups the comparisons.
    `last` is the latest interim look that each workload may take, and `alpha` each workload's level.
    A forecast has no `successes`: no trial fails in it, so it knows the `earliest` look that can show a margin.
    """
    stops = np.zeros(workloads.count, np.int64)

    def seen(units: Units, look: int, looking: Flags) -> Units:
        return units.where(np.flatnonzero((place[units.trial] < look) & looking[workloads.index][units.groups.index]))

    for look in interim_looks(int(last.max(initial=0)) + 1):
        looking = (stops == 0) & (look <= last) & (workloads.size > 0)
        if not looking.any():
            break
        if look < earliest:
            continue
        outcomes = seen(successes, look, looking) if successes and design.success_margin_pct else None
        clear = _is_clear(design, seen(costs, look, looking), outcomes, alpha[workloads.index])
        stops[looking & (workloads.tally(~clear) == 0)] = look
    return stops
