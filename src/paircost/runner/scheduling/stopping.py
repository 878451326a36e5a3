"""What a run may start next, under the plan's stopping rule."""

import logging
from collections import defaultdict
from collections.abc import Container
from decimal import Decimal

from paircost.plan.loading import LoadedPlan
from paircost.runner.pairs import Pair
from paircost.runner.scheduling.outcomes import PairKey, PairOutcome, replay_pairs
from paircost.sources.registration import Registration

_log = logging.getLogger(__name__)


class StoppingRule:
    """Takes each look once its pairs are in, and holds the later pairs back until then."""

    def __init__(self, loaded: LoadedPlan, earlier: dict[PairKey, PairOutcome]) -> None:
        self.arms: frozenset[str] | None = None  # the candidates of a race that run now; None for all
        self.stopped: set[str] = set()  # workloads
        self._registration = Registration.of(loaded.plan, loaded.pools)
        self._pairs = earlier
        self.last_pairs = {name: loaded.pairs(name) for name in loaded.plan.workloads}
        self._missing: dict[str, set[int]] = {}  # before each workload's next look
        if loaded.plan.design.stopping != "fixed":
            self._look()

    def allows(self, pair: Pair) -> bool:
        return pair.number <= self.last_pairs[pair.workload]

    def count(self, pair: Pair, outcome: PairOutcome) -> None:
        if (missing := self._missing.get(pair.workload)) is None or pair.role != "measured":
            return
        self._pairs[pair.workload, pair.number] = outcome
        missing.discard(pair.number)
        if not self._registration.design.stops_on_decisions:
            if not missing:
                self._look([pair.workload])
        elif not any(self._missing.values()):
            self._look()

    def usd_per_pair(self, workload: str) -> Decimal | None:
        """Return what a pair of the arms that are left in a race is likely to cost."""
        if self.arms is None:
            return None
        costs = defaultdict(list)
        for (name, _number), pair in self._pairs.items():
            for arm, (cost, _success) in pair.arms.items():
                if name == workload and (arm in self.arms or arm == self._registration.baseline):
                    costs[arm].append(cost or Decimal(0))
        return sum((sum(own, Decimal(0)) / len(own) for own in costs.values()), Decimal(0))

    def _look(self, only: Container[str] | None = None) -> None:
        pairs = {key: pair for key, pair in self._pairs.items() if only is None or key[0] in only}
        found = replay_pairs(self._registration, pairs)
        last_pairs, self.arms = found.rounds[-1]
        self.stopped |= found.stopped
        for name in (name for name in self.last_pairs if only is None or name in only):
            self.last_pairs[name] = last_pairs[name]
            self._missing[name] = {number for number in range(1, last_pairs[name] + 1) if (name, number) not in pairs}
        _log.info("Look after %d pairs: %s", len(pairs), f"stop {sorted(found.stopped)}" if found.stopped else "go on")
