"""Which row of a result each comparison goes into: its own, or its arm's pooled row."""

from dataclasses import dataclass, replace

import numpy as np

from paircost.analysis.groups import Floats, Groups, Ints
from paircost.analysis.intervals import Units
from paircost.analysis.trials import Matches

POOLED = "(pooled)"


@dataclass(frozen=True)
class Levels:
    """The chances of error, after the allowance for several arms and looks."""

    cost: Floats  # of each workload's two-sided intervals
    margin: Floats  # of each arm's one-sided test of the success margin


@dataclass(frozen=True)
class RowLayout:
    """The rows, with the comparisons that each gathers."""

    groups: Groups
    workloads: list[str]
    arm: Ints
    alpha: Floats
    margin_level: Floats
    weight: Floats  # of each comparison's units

    def gather(self, units: Units) -> Units:
        return replace(units, groups=Groups(self.groups.index[units.groups.index], self.groups.count))

    def weighted(self, units: Units) -> Units:
        groups, weight = self.gather(units).groups, self.weight[units.groups.index]
        weight = weight / groups.mean(weight)[groups.index]
        return Units(groups, units.baseline * weight, units.arm * weight, units.trial)


def by_workload(matches: Matches, levels: Levels) -> RowLayout:
    count, workload, arm = matches.comparison.count, matches.workload.index, matches.arm
    names = [matches.trials.workloads[code] for code in workload]
    return RowLayout(Groups.of_rows(count, 1), names, arm, levels.cost[workload], levels.margin[arm], np.ones(count))


def pooled(matches: Matches, levels: Levels, weight: Floats) -> RowLayout:
    """Return a row for each arm, at the strictest level of its workloads. `weight` is each comparison's."""
    arms, index = np.unique(matches.arm, return_inverse=True)
    groups = Groups(index, len(arms))
    alpha = -groups.max(-levels.cost[matches.workload.index])
    return RowLayout(groups, [POOLED] * len(arms), arms, alpha, levels.margin[arms], weight)
