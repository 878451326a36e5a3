"""The stopping rule, and the level of each interval under it. The runner, a replay and a forecast all use it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from paircost.analysis.groups import Flags, Floats, Groups, Ints, known_mean
from paircost.analysis.intervals import ALPHA, Units, change, formula, success_difference
from paircost.analysis.looks import FIRST_LOOK, interim_looks, next_look
from paircost.plan.design import Design

_SIMULATED_PATHS = 100_000
_BOUNDARY_SEED = 1977


def interval_alpha(design: Design, planned_units: Ints, treatments: Ints) -> Floats:
    """Each interval's chance to miss, such that a workload has a false verdict at most 5% of the time."""
    alpha = np.full(len(planned_units), ALPHA)
    if design.interval == "ratio":  # `paired-t` is the plain formula, however many arms there are
        alpha = np.where(treatments > 1, 1 - (1 - ALPHA) ** (1 / np.maximum(treatments, 1)), ALPHA)  # Šidák
    if design.stopping == "fixed":
        return alpha
    interims = np.searchsorted(interim_looks(int(planned_units.max(initial=0))), planned_units)
    return np.array([_alpha_at_each_look(*key) for key in zip(interims.tolist(), alpha.tolist(), strict=True)])


@cache
def _alpha_at_each_look(interims: int, overall: float) -> float:
    """Pocock's constant level, found for the t statistic. The last look is treated as a full step away."""
    if not interims:
        return overall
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
    return float(np.quantile(least, overall))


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


def look_pairs(design: Design, planned_pairs: int, repeats: int = 1) -> list[int]:
    """The pair numbers after which a workload may stop. The last is `planned_pairs`.

    `repeats` is that of a pool of several tasks, whose repeats must have consecutive pair numbers; otherwise 1.
    """
    looks = interim_looks(planned_pairs // repeats) if design.stopping == "sequential" else []
    return [*(look * repeats for look in looks), planned_pairs]


def stopping_pair(
    design: Design, planned_pairs: int, costs: Sequence[ArrayLike], successes: Sequence[ArrayLike], repeats: int = 1
) -> int | None:
    """The look at which a workload stops early, as a pair number, or None if it has not.

    `costs` and `successes` have a row for each of the valid pairs 1, 2, ... with no gap, and a column for each arm,
    the baseline first. None or NaN is unknown. Later pairs never change the answer.
    """
    ready = min(len(costs), planned_pairs - 1) // repeats
    if design.stopping == "fixed" or not ready:
        return None
    cost_units, success_units = (_units(rows[: ready * repeats], repeats) for rows in (costs, successes))
    treatments = cost_units.groups.count
    alpha = interval_alpha(design, np.array([planned_pairs // repeats]), np.array([treatments]))
    workload = Groups.of_rows(1, treatments)
    place = np.tile(np.arange(ready), treatments)
    (stop,) = stopping_units(design, cost_units, success_units, place, workload, np.array([ready]), alpha)
    return int(stop) * repeats or None


def _units(rows: Sequence[ArrayLike], repeats: int) -> Units:
    by_arm = np.array(rows, dtype=np.float64).T
    means = known_mean(by_arm.reshape(len(by_arm), -1, repeats), axis=2)
    return Units.of_rows(np.broadcast_to(means[0], means[1:].shape), means[1:]).known
