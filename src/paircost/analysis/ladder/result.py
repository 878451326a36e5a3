"""A ladder, fitted or replayed, beside what it has to beat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, pairwise
from math import ceil, floor, inf
from typing import TypedDict

import numpy as np

from paircost.analysis.ladder.choice import ROUNDING, Candidates, failure_prices
from paircost.analysis.ladder.climb import climb, steps
from paircost.analysis.ladder.figures import Figures, figures_of, hindsight
from paircost.analysis.ladder.fit import MOST_TASKS_FITTED, Folds, fit_ladder, with_start_rules
from paircost.analysis.ladder.pool import Pool, read_pool, recorded_ladder
from paircost.errors import BadInputError
from paircost.plan.ladder import Ladder, Rung
from paircost.sources.frame import TrialFrame
from paircost.util.printable import printable
from paircost.util.wording import suggest

FOLDS = 10
_FRONTIER_PRICES = 40
_ROUND_RATES = 20  # every five points


class RungUse(TypedDict):
    """What reaches one rung, and what it solves and costs."""

    arm: str
    reached: float  # expected tasks
    solved: float
    cost_usd: float


@dataclass(frozen=True)
class LadderResult:
    """A ladder and its figures, beside each single arm and hindsight."""

    pool: Pool
    ladder: Ladder
    held_out: Figures
    rungs: list[RungUse]
    singles: dict[str, Figures]
    hindsight: Figures  # at the target, or in a replay with none, at the ladder's own rate
    hindsight_all: Figures
    as_run: Figures | None  # the ladder of the grind that made the record
    target: float | None
    folds: int = 0  # none in a replay
    highest_rate: float | None = None  # of any ladder found
    features: dict[str, bool] = field(default_factory=dict)  # whether each is used
    frontier: list[tuple[Ladder, Figures]] = field(default_factory=list)

    @property
    def best_single(self) -> str | None:
        """Of the arms that the record can judge, the cheapest of those that succeed most often."""
        ranks = {
            arm: (-rate, each["usd_per_task"])
            for arm, each in self.singles.items()
            if (rate := each["success_rate"]) is not None
        }
        return min(ranks, key=ranks.__getitem__, default=None)

    @property
    def alternatives(self) -> list[tuple[Ladder, Figures]]:
        """The frontier without the chosen ladder, which has figures of its own."""
        return [(ladder, figures) for ladder, figures in self.frontier if ladder != self.ladder]

    @property
    def target_met(self) -> bool | None:
        rate = self.held_out["success_rate"]
        return None if self.target is None or rate is None else rate >= self.target - ROUNDING

    @property
    def out_of_reach(self) -> bool:
        return self.target is not None and self.highest_rate is not None and self.highest_rate < self.target - ROUNDING


def fit(
    frame: TrialFrame, features: Sequence[str] = (), target: float | None = None, gate_usd: float = 0, seed: int = 0
) -> LadderResult:
    """Fit a ladder and test it on held-out tasks. `target` is a success rate from 0 to 1."""
    pool = read_pool(frame, features, gate_usd)
    if pool.size < 2:
        raise BadInputError(f"A ladder is tested on tasks that it was not fitted to, and {frame.name} has one task.")
    if not any(tries.success.any() for tries in pool.arms):
        raise BadInputError(f"No trial in {frame.name} succeeded, so no ladder has a cost per success.")
    named = [pool.features[name] for name in dict.fromkeys(name.lower() for name in features)]
    shuffled = np.random.default_rng(seed).permutation(pool.size)
    whole, folds = Candidates(pool, shuffled[:MOST_TASKS_FITTED]), Folds.of(pool, shuffled, FOLDS)
    ladder = fit_ladder(whole, named, target)
    by_fold = [fit_ladder(each, named, target) for each in folds.training_sets]
    used = {rule.feature.lower() for rule in ladder.start}
    reachable = 1 - float(hindsight(pool).fail.mean()) if pool.size > MOST_TASKS_FITTED else whole.highest_rate
    goal = min(float(pool.hoped_for.mean(axis=1).max()), reachable) if target is None else target
    return replace(
        _result(frame, pool, ladder, figures_of(partial(folds.held_out, by_fold), most_unknown=1), goal),
        folds=len(folds.parts),
        highest_rate=reachable,
        features={feature.name: feature.name.lower() in used for feature in named},
        frontier=_frontier(whole, ladder, folds, by_fold),
    )


def replay(frame: TrialFrame, ladder: Ladder, target: float | None = None, gate_usd: float = 0) -> LadderResult:
    pool = read_pool(frame, [rule.feature for rule in ladder.start], gate_usd)
    for rung in ladder.rungs:
        if rung.arm not in pool.places:
            advice = suggest(rung.arm, map(printable, pool.places))
            raise BadInputError(f"{frame.name} has no scored, priced trial of `{printable(rung.arm)}`. {advice}")
    return _result(frame, pool, ladder, _replayed(pool, ladder), target)


def _result(frame: TrialFrame, pool: Pool, ladder: Ladder, held_out: Figures, target: float | None) -> LadderResult:
    uses = [
        RungUse(arm=rung.arm, reached=float(at.sum()), solved=float(at @ (1 - it.fail)), cost_usd=float(at @ it.cost))
        for rung, (at, it) in zip(ladder.rungs, steps(pool, ladder, np.arange(pool.size)), strict=True)
    ]
    singles = {arm: _replayed(pool, Ladder(rungs=[Rung(arm=arm)])) for arm in pool.places}
    as_run = _replayed(pool, pool.climbed) if pool.climbed and recorded_ladder(frame) else None
    enough, every = hindsight(pool, target or held_out["success_rate"] or 1), hindsight(pool)
    best = figures_of(lambda _: enough), figures_of(lambda _: every)
    return LadderResult(pool, ladder, held_out, uses, singles, *best, as_run, target)


def _replayed(pool: Pool, ladder: Ladder) -> Figures:
    return figures_of(partial(climb, pool, ladder, np.arange(pool.size)))


def _frontier(
    whole: Candidates, fitted: Ladder, folds: Folds, by_fold: Sequence[Ladder]
) -> list[tuple[Ladder, Figures]]:
    """The best ladder at each price of failure, and for each round rate in a wide gap, with its held-out result."""
    points: dict[str, tuple[Ladder, Figures]] = {}

    def add(choose: Callable[[Candidates], Ladder]) -> None:
        if repr(ladder := choose(whole)) not in points:
            tested = [_routed(on, choose(on), own) for on, own in zip(folds.training_sets, by_fold, strict=True)]
            figures = figures_of(partial(folds.held_out, tested), most_unknown=1)
            points[repr(ladder)] = _routed(whole, ladder, fitted), figures

    for _, group in groupby(failure_prices(whole.pool, _FRONTIER_PRICES).tolist(), whole.best_at):
        prices = list(group)
        add(partial(Candidates.best_at, failure_price=prices[len(prices) // 2]))
    # No price picks a ladder that is dearer than the straight line between two others, but a user may need its rate.
    for low, high in pairwise(sorted(_ROUND_RATES * (each["success_rate"] or 0) for _, each in points.values())):
        for step in range(ceil(low + 0.5), floor(high - 0.5) + 1):
            add(partial(Candidates.cheapest, target=step / _ROUND_RATES))
    frontier: list[tuple[Ladder, Figures]] = []
    lowest = inf
    for ladder, figures in sorted(
        points.values(), key=lambda it: (-(it[1]["success_rate"] or 0), it[1]["usd_per_task"])
    ):
        if figures["success_rate"] and (usd := figures["usd_per_task"] or 0) < lowest:
            frontier.insert(0, (ladder, figures))
            lowest = usd
    return frontier


def _routed(on: Candidates, ladder: Ladder, fitted: Ladder) -> Ladder:
    """Add start rules that lose no success, on the features that the fit on the same tasks found useful."""
    recorded = on.pool.climbed.start if on.pool.climbed else []
    useful = dict.fromkeys(rule.feature.lower() for rule in fitted.start if rule not in recorded)
    return with_start_rules(on.pool, ladder, on.tasks, [on.pool.features[name] for name in useful], rate=1)
