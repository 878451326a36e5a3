"""Showing where two texts part."""

from collections.abc import Iterable, Sequence
from itertools import compress, count, zip_longest
from operator import ne

_SHOWN_BEFORE, _SHOWN_AFTER = 30, 50


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """Return how many items two sequences begin with in common."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))


def first_difference(one: Iterable[str], other: Iterable[str]) -> tuple[int, str, str] | None:
    """Return the number of the first line that differs, and what each has around the place."""
    for number, lines in enumerate(zip_longest(one, other, fillvalue=""), 1):
        if lines[0] != lines[1]:
            shared = next(place for place, (a, b) in enumerate(zip_longest(*lines)) if a != b)
            around = slice(max(0, shared - _SHOWN_BEFORE), shared + _SHOWN_AFTER)
            return number, lines[0][around], lines[1][around]
    return None
