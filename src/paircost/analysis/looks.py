"""Where a sequential design looks at the data."""

from collections.abc import Sequence

FIRST_LOOK = 4
_LEAST_SHARE = 0.8  # of its planned share of the units, that each workload has at a look


def interim_looks(planned_units: int) -> list[int]:
    """Every second unit from the fourth, then steps of about a quarter, short of the last."""
    looks, look = [], FIRST_LOOK
    while look < planned_units:
        looks.append(look)
        look = next_look(look)
    return looks


def next_look(look: int) -> int:
    return look + 2 * max(1, look // 8)  # even, so that each of two arms has gone first equally often


def common_looks(planned_units: Sequence[int]) -> list[list[int]]:
    """Return each workload's units at each look at all of them together. The last is the whole plan.

    Workloads advance in proportion, rounded up to even, so that every look sees about the planned mix.
    """
    planned, total, looks = list(planned_units), sum(planned_units), list[list[int]]()
    for look in interim_looks(total):
        units = [min(size, 2 * -(-look * size // (2 * total))) for size in planned]
        least = _LEAST_SHARE * sum(units) / total
        in_proportion = all(own >= least * size for own, size in zip(units, planned, strict=True))
        if in_proportion and units != planned and units not in looks[-1:]:
            looks.append(units)
    return [*looks, planned]
