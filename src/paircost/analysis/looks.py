"""Where a sequential design looks at the data."""

FIRST_LOOK = 4


def interim_looks(planned_units: int) -> list[int]:
    """Every second unit from the fourth, then steps of about a quarter, short of the last."""
    looks, look = [], FIRST_LOOK
    while look < planned_units:
        looks.append(look)
        look = next_look(look)
    return looks


def next_look(look: int) -> int:
    return look + 2 * max(1, look // 8)  # even, so that each of two arms has gone first equally often
