"""How much of the spread in cost goes with a difference in how trials started."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean


def share_of_variance(tasks: Sequence[str], starts: Sequence[str], costs: Sequence[float]) -> float | None:
    """Of the variance within tasks, the share that lies between starts.

    None where costs do not vary, or where no two trials of a task started alike: the share would then be 1 by itself.
    """
    groups = list(zip(tasks, starts, strict=True))
    within_tasks = _sum_of_squares(tasks, costs)
    if len(set(groups)) == len(groups) or within_tasks <= 1e-18 * sum(cost**2 for cost in costs):
        return None
    return max(0.0, 1 - _sum_of_squares(groups, costs) / within_tasks)


def _sum_of_squares(groups: Iterable[Hashable], costs: Sequence[float]) -> float:
    members = defaultdict(list)
    for group, cost in zip(groups, costs, strict=True):
        members[group].append(cost)
    means = {group: fmean(values) for group, values in members.items()}
    return sum((cost - means[group]) ** 2 for group, values in members.items() for cost in values)
