"""The rows of a result: each arm against the baseline, with checks on whether the answer would hold, and its totals."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paircost.analysis.groups import Flags, Floats, Groups, Ints, distinct_pairs, divide
from paircost.analysis.intervals import (
    Estimate,
    Formula,
    Units,
    change,
    change_pct,
    formula,
    influence,
    usd_per_success,
)
from paircost.analysis.results import ArmTotal, Comparison, rows_of
from paircost.analysis.row_layout import RowLayout
from paircost.analysis.success import success_columns
from paircost.analysis.trials import Matches, Metric, Trials
from paircost.plan.design import Design, IntervalKind
from paircost.util.codes import group

_TIE = 1 - 1e-12  # equal means may differ by floating-point error
OTHER_INTERVAL: dict[IntervalKind, IntervalKind] = {"ratio": "paired-t", "paired-t": "ratio"}
_BEYOND_ALL_SEEN = 2  # a trial that had outrun every other is taken to have been half way


def compare_arms(matches: Matches, rows: RowLayout, baseline: str, design: Design, metric: Metric) -> list[Comparison]:
    trials = matches.trials
    values = trials.measure(metric)
    units = rows.weighted(matches.units(values))
    groups = units.groups
    estimate = change(units, formula(design), rows.alpha)
    other = change(units, formula(design, OTHER_INTERVAL[design.interval]), rows.alpha)
    turned_to = _turned_by_faults(matches, rows, values, estimate, design)
    stands = np.isnan(turned_to)
    one_out, rests_on, without = leave_one_out(units, estimate, formula(design), rows.alpha)
    rests_on[~stands] = -1
    unit_names = iter(trials.unit_names(rests_on[rests_on >= 0]))
    tasks = rows.groups.tally(trials.by_task[matches.workload.index])
    known = rows.gather(matches.tallies(~np.isnan(values)))
    suffix = "_usd" if metric == "cost" else ""
    margin = design.equivalence_margin_pct
    return rows_of(
        workload=rows.workloads,
        arm=[trials.arms[code] for code in rows.arm],
        baseline=[baseline] * groups.count,
        n=groups.size,
        unit=np.where(tasks == 0, "pair", np.where(tasks == rows.groups.size, "task", "mixed")),
        pairs=known.groups.sum(np.minimum(known.baseline, known.arm)).astype(int),
        unknown=known.groups.size - groups.size,
        **{f"baseline_mean{suffix}": groups.mean(units.baseline), f"arm_mean{suffix}": groups.mean(units.arm)},
        change_pct=estimate.value,
        interval_pct=estimate.bounds,
        interval_level_pct=100 - 100 * rows.alpha,
        verdict=_where(stands, estimate.verdict),
        withheld_change_pct=turned_to,
        equivalent=_where(stands & ~np.isnan(estimate.low) & bool(margin), estimate.within(margin or 0)),
        median_change_pct=median_change_pct(units),
        wins=groups.tally(units.arm < units.baseline * _TIE),
        **success_columns(matches, rows, design),
        other_interval_pct=other.bounds,
        other_verdict=_where(stands, other.verdict),
        leave_one_out_pct=one_out,
        verdict_rests_on=[next(unit_names) if trial >= 0 else None for trial in rests_on],
        verdict_without=_where(rests_on >= 0, without),
        **_order_columns(matches, rows, baseline, values),
    )


def _turned_by_faults(matches: Matches, rows: RowLayout, values: Floats, estimate: Estimate, design: Design) -> Floats:
    """Return the change that would give another verdict if one side's cut trials had run on, or NaN if none would."""
    turned_to = np.full(rows.groups.count, np.nan)
    if (possible := possible_costs(matches.trials)) is None:
        return turned_to
    growth = np.nan_to_num(divide(possible, matches.trials.numbers("cost_usd")), nan=1)
    units, raised = (rows.weighted(matches.units(each)) for each in (values, values * growth))
    margin = design.equivalence_margin_pct
    sides = (replace(units, baseline=raised.baseline), "less"), (replace(units, arm=raised.arm), "more")
    for case, already_says in sides:
        other = change(case, formula(design), rows.alpha)
        turned = (other.verdict != estimate.verdict) & (estimate.verdict != already_says)
        if margin:
            turned |= estimate.within(margin) & ~other.within(margin)
        turned_to = np.where(turned & ~np.isnan(estimate.low), other.value, turned_to)
    return turned_to


def _order_columns(matches: Matches, rows: RowLayout, baseline: str, values: Floats) -> dict[str, ArrayLike]:
    """The change in the pairs where the arm ran before the baseline, and in the others."""
    arm_first = baseline_first = np.full(rows.groups.count, np.nan)
    if "position" in matches.trials.frame.columns:
        single = Matches.of(matches.trials, baseline, matches.trials.pair)
        order, units = single.means(matches.trials.numbers("position")), single.means(values)
        arm_first = change_pct(rows.weighted(units.where(order.arm < order.baseline).known))
        baseline_first = change_pct(rows.weighted(units.where(order.arm > order.baseline).known))
    return {"arm_first_change_pct": arm_first, "baseline_first_change_pct": baseline_first}


def _where(known: Flags, values: ArrayLike) -> ArrayLike:
    return np.where(known, values, np.array(None))


def arm_totals(trials: Trials, baseline: str) -> list[ArmTotal]:
    baseline_first = np.array([0 if name == baseline else code + 1 for code, name in enumerate(trials.arms)], np.int64)
    first, groups = distinct_pairs(trials.workload.index, baseline_first[trials.arm])
    cost, success = trials.numbers("cost_usd"), trials.numbers("success")
    priced = groups.where(~np.isnan(cost))
    # An unscored trial is no failure, and an unknown cost is not zero: the ratio rests on the trials that have both.
    whole = ~np.isnan(cost + success)
    first_of_unit, units = distinct_pairs(groups.index[whole], trials.place[whole])
    by_unit = Groups(groups.index[whole][first_of_unit], groups.count)
    # Totals, not means, of each unit: a task with more repeats weighs more, as it does in the bill.
    usual_size = by_unit.mean(units.size.astype(np.float64))[by_unit.index]
    successes, costs = (units.sum(values[whole]) / usual_size for values in (success, cost))
    per_success = usd_per_success(Units(by_unit, successes, costs, first_of_unit))
    return rows_of(
        workload=[trials.workloads[code] for code in trials.workload.index[first]],
        arm=[trials.arms[code] for code in trials.arm[first]],
        trials=groups.size,
        scored=groups.tally(~np.isnan(success)),
        successes=groups.tally(success == 1),
        unknown_costs=groups.size - priced.size,
        cost_usd=np.where(priced.size > 0, priced.sum(cost[~np.isnan(cost)]), np.nan),
        usd_per_success=per_success.value,
        usd_per_success_interval=per_success.bounds,
        successes_per_usd=divide(by_unit.sum(successes), by_unit.sum(costs)),
    )


def median_change_pct(units: Units) -> Floats:
    """The median of each unit's own percentage. A rise from nothing ranks above all others."""
    own = 100 * divide(units.arm - units.baseline, units.baseline)
    return units.groups.median(np.where(units.baseline > 0, own, np.where(units.arm > 0, np.inf, 0.0)))


def leave_one_out(units: Units, whole: Estimate, kind: Formula, alpha: Floats) -> tuple[Floats, Ints, NDArray[Any]]:
    """The range of the change with any one unit left out, a trial of a unit that turns the verdict or -1, and to what.

    The verdict is tried without the unit that pulls the estimate up most, and without the one that pulls it down most.
    """
    pull, verdict = influence(units), whole.verdict
    rests_on = np.full(units.groups.count, -1)
    ends, turned_to = [], verdict.copy()
    for direction in (1, -1):
        extreme = units.groups.argmax(direction * pull)
        keep = np.ones(len(pull), dtype=bool)
        keep[extreme[extreme >= 0]] = False
        without = change(units.where(keep), kind, alpha)
        turned = ~np.isnan(without.low) & (without.verdict != verdict)
        rests_on[turned] = units.trial[extreme[turned]]
        turned_to[turned] = without.verdict[turned]
        ends.append(without.value)
    return np.column_stack(ends), rests_on, turned_to


def possible_costs(trials: Trials) -> Floats | None:
    """Return each trial's cost, or more where a fault cut its pair's evidence short. None if no cost would change.

    Errors come per call, so they strike long trials most, and a pair that is run again tends to lose its long trial.
    """
    columns = trials.frame.columns
    if "cut_short_usd" not in columns:
        return None
    spent, costs = columns["cut_short_usd"], trials.numbers("cost_usd")
    finished, possible = np.isnan(spent[trials.rows]), costs.copy()
    same_arm = group(columns["workload"], columns["arm"])
    for row in np.flatnonzero((spent > 0) & (columns["role"] == "measured")):
        if not len(own := np.flatnonzero(same_arm[trials.rows] == same_arm[row])):
            continue
        target = _stand_in(own, trials.pair[own] == columns["pair"][row], costs)
        # A dropped attempt tells nothing new unless it had already cost more than the trial that took its place.
        if columns["valid"][row] or spent[row] > costs[target] * (1 + 1e-9):
            dearer = costs[own][finished[own] & (costs[own] >= spent[row])]
            likely = dearer.mean() if len(dearer) else _BEYOND_ALL_SEEN * spent[row]
            possible[target] = max(possible[target], likely)
    return possible if (possible > costs).any() else None


def _stand_in(own: Ints, same_pair: Flags, costs: Floats) -> int:
    """Return the trial that counts for the pair or, if the pair has none yet, the arm's dearest."""
    return int(own[same_pair.argmax() if same_pair.any() else np.nan_to_num(costs[own]).argmax()])
