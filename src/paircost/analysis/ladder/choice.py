"""Finding candidate ladders on a set of tasks, and choosing among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from paircost.analysis.groups import Flags, Floats, Ints, divide
from paircost.analysis.ladder.climb import climb, rung_outcome
from paircost.analysis.ladder.pool import Pool, expected_success, ladder_of, relative_costs
from paircost.analysis.ladder.tries import RungOutcome
from paircost.plan.ladder import Ladder, Rung

MOST_RUNGS = 8
MOST_TRIES = 8
ROUNDING = 1e-9
_KEPT = 8  # ladders of each length, for each way of ranking them
_PRICES = 12
_MOST_EDITED = 150
_ARMS_FOR_HALF_WEIGHT = 10  # a task's difficulty is measured by the arms, so the model earns trust with their number
_SHORTFALL_PRICE = 40  # a point of success that a ladder is expected to lack counts as 40% more cost
_CLEAR_Z = 2
_MOST_COMPARED = 10


class Candidate(NamedTuple):
    """A ladder, with its means over the tasks."""

    ladder: Ladder
    cost: float
    fail: float
    lost: float  # tasks that it fails and the best single arm may solve
    model_cost: float  # the same by the model of difficulty, which no lucky task flatters
    model_fail: float
    unknown: float


class _Options(NamedTuple):
    """A row for each possible rung, and a column for each task."""

    rungs: list[Rung]
    arm: Ints
    cost: Floats
    fail: Floats
    model_cost: Floats
    model_fail: Floats
    unknown: Floats


def failure_prices(pool: Pool, count: int) -> Floats:
    """Dollars that one more success might be worth, from less than any try to far more than all of them."""
    costs = [cost for tries in pool.arms if (cost := float(np.nanmean(tries.cost))) > 0] or [1.0]
    return np.geomspace(min(costs) / 2, 300 * max(costs), count)


def _options(pool: Pool, tasks: Ints) -> _Options:
    rungs = [
        Rung(arm=tries.arm, tries=count, draft=pool.drafts.used_by(place))
        for place, tries in enumerate(pool.arms)
        for count in range(1, min(tries.most, MOST_TRIES) + 1)
    ]
    untouched = np.zeros((len(pool.arms), len(tasks)), np.int64)
    outcomes = np.array([rung_outcome(pool, rung, tasks, "likely", untouched)[0] for rung in rungs])
    cost, fail, unknown = outcomes.transpose(1, 0, 2).copy()
    arm, tries = np.array([(pool.places[rung.arm], rung.tries) for rung in rungs]).T
    if pool.climbed or pool.selected.any():
        return _Options(rungs, arm, cost, fail, cost, fail, unknown)
    once = cost[tries == 1]
    miss = (1 - expected_success(1 - fail[tries == 1]))[arm]
    model_fail = miss ** tries[:, None]
    model_cost = (once.mean(axis=1)[:, None] * relative_costs(once))[arm] * (1 - model_fail) / (1 - miss)
    model_cost, model_fail = np.where(unknown > 0, [cost, fail], [model_cost, model_fail])
    return _Options(rungs, arm, cost, fail, model_cost, model_fail, unknown)


def _beam(options: _Options, best_arm: int, best_fail: Floats, prices: Floats) -> Iterator[Candidate]:
    """Lengthen ladders a rung at a time, keeping those that lead at some price of failure or reach the best arm."""
    size = len(best_fail)
    paths: list[tuple[int, ...]] = [()]
    reach = model_reach = np.ones((1, size))
    spent = model_spent = unknown = np.zeros(1)
    for _ in range(min(MOST_RUNGS, options.arm.max() + 1)):
        cost, fail = spent[:, None] + reach @ options.cost.T / size, reach @ options.fail.T / size
        arms_used = options.arm[np.array(paths, np.int64)]
        cost[(arms_used[:, :, None] == options.arm).any(axis=1)] = np.inf
        per_success = np.nan_to_num(divide(cost, np.maximum(1 - fail, 0)), nan=np.inf, posinf=np.inf)
        rankings = [
            *(cost + price * fail for price in prices),
            np.where(fail <= best_fail.mean() + ROUNDING, per_success, np.inf),
            np.where(options.arm == best_arm, cost, np.inf),
            fail + ROUNDING * cost / prices[-1],
        ]
        parent, rung = _leaders(rankings, cost, paths)
        paths = [(*paths[row], column) for row, column in zip(parent.tolist(), rung.tolist(), strict=True)]
        model_spent = model_spent[parent] + np.mean(model_reach[parent] * options.model_cost[rung], axis=1)
        model_reach = model_reach[parent] * options.model_fail[rung]
        unknown = unknown[parent] + np.mean(reach[parent] * options.unknown[rung], axis=1)
        spent, reach = cost[parent, rung], reach[parent] * options.fail[rung]
        lost = np.maximum(reach - best_fail, 0).mean(axis=1)
        figures = np.array([spent, fail[parent, rung], lost, model_spent, model_reach.mean(axis=1), unknown])
        for path, means in zip(paths, figures.T.tolist(), strict=True):
            yield Candidate(Ladder(rungs=[options.rungs[at] for at in path]), *means)


def _leaders(rankings: list[Floats], cost: Floats, paths: list[tuple[int, ...]]) -> tuple[Ints, Ints]:
    """Return the parents and next rungs that lead a ranking. Of the same rungs, only the cheapest order goes on."""
    kept = min(_KEPT, cost.size)
    leaders = np.unique([np.argpartition(ranking, kept - 1, axis=None)[:kept] for ranking in rankings])
    leaders = leaders[np.isfinite(cost.flat[leaders])]
    cheapest: dict[frozenset[int], tuple[int, int]] = {}
    for leader in leaders[np.argsort(cost.flat[leaders], kind="stable")].tolist():
        row, column = divmod(leader, cost.shape[1])
        cheapest.setdefault(frozenset((*paths[row], column)), (row, column))
    parent, rung = np.array(list(cheapest.values())).T
    return parent, rung


def _trimmed(ladder: Ladder) -> list[Ladder]:
    """The ladder that ran and its parts, those with the fewest changes first. They keep its rules and its drafts."""
    found = {repr(ladder): ladder}
    queue = [ladder]
    for known in queue:
        for edit in _edits(known):
            if len(found) < _MOST_EDITED and found.setdefault(repr(edit), edit) is edit:
                queue.append(edit)
    return queue


def _edits(ladder: Ladder) -> Iterator[Ladder]:
    for place, rung in enumerate(ladder.rungs):
        before, after = ladder.rungs[:place], ladder.rungs[place + 1 :]
        if before or after:
            yield ladder_of([*before, *after], ladder)
        for tries in {1, rung.tries // 2, rung.tries - 1} - {0, rung.tries}:
            yield ladder_of([*before, rung.model_copy(update={"tries": tries}), *after], ladder)
    for key, rules in (("start", ladder.start), ("handover", ladder.handover)):
        for place in range(len(rules)):
            yield ladder.model_copy(update={key: [*rules[:place], *rules[place + 1 :]]})


@dataclass(frozen=True)
class Candidates:
    """The ladders found on `tasks`, and ways to choose among them. No other task is looked at."""

    pool: Pool
    tasks: Ints

    @cached_property
    def best_arm(self) -> int:
        rates = self.pool.hoped_for[:, self.tasks].mean(axis=1)
        costs = [tries.outcome(1).cost[self.tasks].mean() for tries in self.pool.arms]
        return int(np.lexsort((costs, -rates.round(9)))[0])

    @cached_property
    def highest_rate(self) -> float:
        return float(1 - self._means[1].min())

    def rate_to_reach(self, target: float | None) -> float:
        """The target, or else the best single arm's rate; but no more than any ladder is known to reach."""
        best_rate = float(self.pool.hoped_for[self.best_arm, self.tasks].mean())
        wanted = best_rate if target is None else target
        # The last fraction of a task may be only an estimate, and is worth no rung.
        return wanted if wanted <= self.highest_rate + ROUNDING else self.highest_rate - 0.5 / len(self.tasks)

    def cheapest(self, target: float | None) -> Ladder:
        """The lowest cost per success that reaches the target."""
        cost, fail, lost, model_cost, model_fail, _ = self._means
        lead = 1 - fail - self.rate_to_reach(target)
        enough = lead >= -ROUNDING
        # A lead over the best arm may be luck. More of it is worth a cheap rung, but not any price.
        risk = _expected_shortfall(lead, np.sqrt(2 * lost / len(self.tasks))) if target is None else 0.0
        seen, modelled = (1 + _SHORTFALL_PRICE * risk) * np.array(
            [cost / np.maximum(1 - fail, ROUNDING), model_cost / np.maximum(1 - model_fail, ROUNDING)]
        )
        leader = self._ranked(seen, enough)[0]
        ahead = climb(self.pool, leader, self.tasks)
        # A ladder that has been running stays, unless another clearly beats it.
        running = [each.ladder for each in compress(self._candidates, enough) if each.ladder is self.pool.climbed]
        for ladder in running + self._ranked(self._blend(seen, modelled), enough):
            if z_score(savings(climb(self.pool, ladder, self.tasks), ahead)) < _CLEAR_Z:
                return ladder
        return leader

    def best_at(self, failure_price: float) -> Ladder:
        """The ladder that spends least, if each task left unsolved costs this much."""
        cost, fail, _, model_cost, model_fail, _ = self._means
        score = self._blend(cost + failure_price * fail, model_cost + failure_price * model_fail)
        return self._ranked(score, np.ones(len(score), bool))[0]

    @cached_property
    def _candidates(self) -> list[Candidate]:
        pool, tasks = self.pool, self.tasks
        best_fail = 1 - pool.hoped_for[self.best_arm, tasks]
        found = list(_beam(_options(pool, tasks), self.best_arm, best_fail, failure_prices(pool, _PRICES)))
        for ladder in _trimmed(pool.climbed) if pool.climbed else []:
            cost, fail, unknown = climb(pool, ladder, tasks)
            means = float(cost.mean()), float(fail.mean())
            found.append(Candidate(ladder, *means, np.maximum(fail - best_fail, 0).mean(), *means, unknown.mean()))
        return found

    @cached_property
    def _means(self) -> Floats:
        return np.array([candidate[1:] for candidate in self._candidates]).T

    @cached_property
    def _lengths(self) -> Ints:
        ladders = [candidate.ladder for candidate in self._candidates]
        return np.array([sum(rung.tries for rung in each.rungs) + len(each.start + each.handover) for each in ladders])

    def _blend(self, seen: Floats, modelled: Floats) -> Floats:
        """Mix seen and modelled figures, since the best-looking of thousands of ladders has been lucky."""
        weight = len(self.pool.arms) / (len(self.pool.arms) + _ARMS_FOR_HALF_WEIGHT)
        return (1 - weight) * seen + weight * modelled

    def _ranked(self, score: Floats, allowed: Flags) -> list[Ladder]:
        """Return the best ladders by score, then most successes, fewest unknowns and shortest."""
        order = np.lexsort((self._lengths, *self._means[[-1, 1]].round(9), score.astype(np.float32)))
        return [self._candidates[at].ladder for at in order[allowed[order]][:_MOST_COMPARED]]


def _expected_shortfall(lead: Floats, error: Floats) -> Floats:
    """The mean distance below zero of a lead that is normal with this standard error, counting none above zero."""
    z = lead / np.maximum(error, ROUNDING)
    shortfall: Floats = error * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - lead * ndtr(-z)
    return shortfall


def savings(old: RungOutcome, new: RungOutcome) -> Floats:
    """What the new saves on each task, a success being worth what the old pays for one."""
    worth = old.cost.sum() / max((1 - old.fail).sum(), ROUNDING)
    saved: Floats = old.cost - new.cost + worth * (old.fail - new.fail)
    return np.where(np.abs(saved) > ROUNDING * worth, saved, 0)


def z_score(values: Floats) -> float:
    """How far their sum is above zero, in the standard errors that it would have if their signs were chance."""
    return float(values.sum() / np.sqrt(np.sum(values**2))) if values.any() else 0.0
