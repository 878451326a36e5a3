"""What each arm cost and achieved on each workload."""

import numpy as np

from paircost.analysis.groups import Groups, distinct_pairs, divide
from paircost.analysis.intervals import Units
from paircost.analysis.results import ArmTotal, rows_of
from paircost.analysis.success import usd_per_success
from paircost.analysis.trials import Trials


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
