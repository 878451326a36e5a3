"""The one-sided test that rules out a loss of success as large as the margin, and its level at each look."""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from paircost.analysis.groups import Flags, Floats, divide
from paircost.analysis.intervals import Units, variance_at

_CONTINUITY = 0.3  # of a unit. Without it, exact enumeration finds a 5% test wrong up to 7.4% of the time
_GRID_POINTS = 200
_GRID_REACH = 6.0  # standard deviations


class Differences(NamedTuple):
    """For each comparison: its units, and the successes that the arm gained and lost in them."""

    units: NDArray[Any]
    gained: NDArray[Any]
    lost: NDArray[Any]

    @classmethod
    def of(cls, successes: Units) -> Self:
        groups, difference = successes.groups, successes.arm - successes.baseline
        return cls(groups.size, groups.sum(np.maximum(difference, 0)), groups.sum(np.maximum(-difference, 0)))


def margin_score(seen: Differences, margin_pct: float) -> Floats:
    """Return by how many standard errors the arm is better than a loss of the margin (Tango's score)."""
    gained, lost, margin = divide(seen.gained, seen.units), divide(seen.lost, seen.units), margin_pct / 100
    correction = divide(_CONTINUITY * np.minimum(seen.gained + seen.lost, 1), seen.units)
    error = np.sqrt(divide(variance_at(gained, lost, -margin), seen.units))
    return divide(gained - lost + margin - correction, error)


def rules_out_loss(seen: Differences, margin_pct: float, level: Floats | float) -> Flags:
    """Return whether a loss as large as the margin is ruled out, with at most this chance of error."""
    from scipy.special import betainc, ndtr

    # Where arms seldom differ the score is far from normal, so the net losses must pass an exact binomial test too.
    net = np.maximum(seen.lost - seen.gained, 0)
    exact = betainc(np.maximum(seen.units - net, 1e-9), net + 1, 1 - margin_pct / 100)
    shown: Flags = np.maximum(ndtr(-margin_score(seen, margin_pct)), exact) <= level
    return shown


def fewest_units(margin_pct: float, level: float) -> int:
    """Return the units that show the margin when the arms never differ in success."""
    from scipy.special import ndtri

    margin = margin_pct / 100
    return math.ceil(max(math.log(level) / math.log1p(-margin), ndtri(level) ** 2 * (1 / margin - 1)))


@cache
def look_levels(sizes: tuple[int, ...], overall: float, margin_pct: float) -> tuple[float, ...]:
    """Return the test's level at looks of these sizes, so that it errs at any of them with chance `overall`.

    The chance is spent by Lan and DeMets's Pocock-like function. A look too small to show the margin spends none.
    """
    from scipy.special import ndtr, ndtri

    # The running sum of the scores, on the paths that have not yet crossed: where it may be, and with what chance.
    points, chances, before, spent, levels = np.zeros(1), np.ones(1), 0, 0.0, []
    for size in sizes:
        allowed = overall * math.log1p((math.e - 1) * size / sizes[-1])
        if size < sizes[-1] and size < fewest_units(margin_pct, allowed):
            levels.append(0.0)
            continue
        step, deviation = math.sqrt(size - before), math.sqrt(size)
        bounds = np.linspace(-ndtri(allowed), -ndtri(allowed - spent) + 1e-9, 40) * deviation
        crossing = chances @ ndtr((points[:, None] - bounds) / step)
        bound = float(np.interp(spent - allowed, -crossing, bounds))
        levels.append(float(ndtr(-bound / deviation)))
        edges = np.linspace(-_GRID_REACH * deviation, bound, _GRID_POINTS + 1)
        chances = chances @ np.diff(ndtr((edges - points[:, None]) / step))
        points, before, spent = (edges[1:] + edges[:-1]) / 2, size, allowed
    return tuple(levels)
