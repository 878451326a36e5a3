"""The pairs of one workload that have yet to run."""

from collections import Counter, deque
from dataclasses import replace
from decimal import Decimal

from paircost.errors import BadInputError
from paircost.plan.loading import LoadedPlan
from paircost.record.rows import Attempt, Score, Trial
from paircost.record.store import Store
from paircost.runner.pairs import Pair, pairs_of
from paircost.runner.scheduling.admission import WorkCost
from paircost.runner.scheduling.outcomes import PairKey, PairOutcome
from paircost.runner.scheduling.stopping import StoppingRule


class WorkloadQueue:
    """A workload's pending pairs, and their expected cost."""

    def __init__(self, loaded: LoadedPlan, workload: str, prior_usd: Decimal | None, rule: StoppingRule) -> None:
        self.workload = workload
        self.pending = deque(pairs_of(loaded, workload))
        self.planned = len(self.pending)
        trial_cap = loaded.plan.limits.trial_cap_usd
        most_usd = trial_cap and trial_cap * len(loaded.plan.arms)
        self.cost = WorkCost(f"a pair of {workload}", prior_usd, most_usd)
        self._last_started: Pair | None = None
        self.attempts: Counter[int] = Counter()
        self._rule = rule
        self._arms: frozenset[str] | None = None
        self._loaded = loaded

    @property
    def share_started(self) -> float:
        return 1 - len(self.pending) / self.planned

    @property
    def obstacle(self) -> str | None:
        """What the next pair waits for, if anything: a warm-up, or a look that may make it needless."""
        if self.cost.running and self._last_started and self._last_started.role == "warmup":
            return "a warm-up is running"
        return None if self._rule.allows(self.pending[0]) else "it waits for a planned look"

    def start_next(self) -> Pair:
        self.cost.running += 1
        self._last_started = self.pending.popleft()
        if self._rule.arms is not None:
            self._last_started = replace(self._last_started, candidates=self._rule.arms)
        return self._last_started

    def count(self, outcome: PairOutcome) -> None:
        self.cost.add(sum((cost or Decimal(0) for cost, _success in outcome.arms.values()), Decimal(0)))

    def follow_rule(self) -> bool:
        """Take up the result of the latest look. Return whether that has just ended the workload."""
        if self._arms != self._rule.arms:
            self._arms, self.cost.revised_usd = self._rule.arms, self._rule.usd_per_pair(self.workload)
        ends = self.workload in self._rule.stopped and bool(self.pending)
        if ends:
            self.pending.clear()
        return ends

    def resume(self, store: Store) -> None:
        """Count the valid attempts of earlier starts, and take their pairs off the queue."""
        planned = {pair.number: pair for pair in self.pending}
        done = []
        for attempt in (each for each in store.rows(Attempt, workload=self.workload) if each.role != "smoke"):
            self.attempts[attempt.pair] = max(self.attempts[attempt.pair], attempt.number)
            pair = planned.get(attempt.pair)
            if attempt.invalid_reason is None and pair:
                if pair.task.id != attempt.task:
                    raise BadInputError(
                        f"{pair} ran the task {attempt.task}, and the amended plan gives it {pair.task.id}. "
                        "A pool with results can gain tasks at its end, or a larger `sample`. "
                        "For other changes, choose another folder with --out."
                    )
                done.append((pair, _recorded(store, attempt)))
        numbers = {pair.number for pair, _outcomes in done}
        if any(arm.setup for arm in self._loaded.plan.arms.values()) and any(n > 0 for n in planned.keys() - numbers):
            # Each start has new tenants, and a new tenant is cold.
            done = [(pair, outcomes) for pair, outcomes in done if pair.role != "warmup"]
            numbers = {number for number in numbers if number > 0}
        self.pending = deque(pair for pair in self.pending if pair.number not in numbers)
        for _pair, outcome in done:
            self.count(outcome)
        self.follow_rule()


def recorded_pairs(store: Store) -> dict[PairKey, PairOutcome]:
    """Return the valid measured pairs of earlier starts."""
    valid = (attempt for attempt in store.rows(Attempt, role="measured") if attempt.invalid_reason is None)
    return {(attempt.workload, attempt.pair): _recorded(store, attempt) for attempt in valid}


def _recorded(store: Store, attempt: Attempt) -> PairOutcome:
    arms = {}
    for trial in store.rows(Trial, attempt_id=attempt.id):
        scores = list(store.rows(Score, trial_id=trial.id))
        arms[trial.arm] = trial.cost_usd, scores[-1].success if scores else None
    return PairOutcome(attempt.task, arms)
