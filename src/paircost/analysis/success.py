"""Each arm's success against the baseline's: the counts, the interval, and what the plan's rule makes of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from paircost.analysis.groups import Flags, Floats
from paircost.analysis.intervals import ALPHA, Estimate, Units, success_difference
from paircost.analysis.margin import Differences, rules_out_loss
from paircost.analysis.row_layout import RowLayout
from paircost.analysis.trials import Matches
from paircost.plan.design import Design

_ROUNDING_POINTS = 1e-9


def success_columns(matches: Matches, rows: RowLayout, design: Design) -> dict[str, ArrayLike]:
    # A pair with an unknown cost still counts here: such trials are often time-outs, and so failures.
    success, margin = matches.trials.numbers("success"), design.success_margin_pct
    units = rows.gather(matches.units(success))
    difference = success_difference(units, rows.alpha)
    counts = {}
    for name, flags in (("successes", success == 1), ("scored", ~np.isnan(success))):
        tallies = rows.gather(matches.tallies(flags))
        counts[f"baseline_{name}"] = tallies.groups.sum(tallies.baseline).astype(int)
        counts[f"arm_{name}"] = tallies.groups.sum(tallies.arm).astype(int)
    if margin is None:
        non_inferior = np.full(rows.groups.count, None)
        worse = fails_more({**counts, "success_change_points": difference.value})
    elif design.success_rule == "any-lower":
        non_inferior, worse = difference.low > -margin, difference.high < -margin
    else:
        non_inferior, worse = judge_margin(matches, rows, difference, margin)
    return {
        **counts,
        "success_change_points": difference.value,
        "success_interval_points": difference.bounds,
        "success_differs_pct": 100 * units.groups.mean(np.abs(units.arm - units.baseline)),
        "non_inferior": non_inferior,
        "worse": worse,
    }


def fails_more(row: Mapping[str, Any]) -> Any:
    """Return whether the arm's rate is lower, over all scored trials or pair by pair, for a row or for columns."""
    lower_rate = row["arm_successes"] * row["baseline_scored"] < row["baseline_successes"] * row["arm_scored"]
    return lower_rate | (np.asarray(row["success_change_points"], float) < -_ROUNDING_POINTS)


def judge_margin(matches: Matches, rows: RowLayout, difference: Estimate, margin: float) -> tuple[Flags, Flags]:
    """Return, for each row, whether a loss as large as the margin is ruled out, and whether harm is shown."""
    success = matches.trials.numbers("success")
    # An arm's own work may be what breaks a gate, so it must also pass with unscored trials taken as failures.
    cases = (Differences.of(rows.gather(matches.units(values))) for values in (success, np.nan_to_num(success)))
    within = np.logical_and(*(rules_out_loss(case, margin, rows.margin_level) for case in cases))
    workloads = np.bincount(matches.arm)[matches.arm]  # that each comparison's arm ran on
    harmed = _harmed(matches.units(success), margin, rows.alpha[rows.groups.index] / workloads)
    vetoed = rows.groups.tally(harmed) > 0
    is_overall = rows.groups.size == np.bincount(matches.arm)[rows.arm]
    return within & ~vetoed, vetoed | (is_overall & ~within & (difference.high < 0))


def suspects_harm(matches: Matches, rows: RowLayout, margin: float) -> Flags:
    """Return, for each row, whether one of its workloads looks harmed when judged alone, one-sided."""
    return rows.groups.tally(_harmed(matches.units(matches.trials.numbers("success")), margin, 2 * ALPHA)) > 0


def _harmed(successes: Units, margin: float, alpha: Floats | float) -> Flags:
    difference = success_difference(successes, alpha)
    return (difference.high < 0) & (difference.value < -margin)
