"""Which arms a race's rule gave to each attempt, from the results that were known when it ran."""

from collections import defaultdict

from paircost.analysis.replay import Round
from paircost.evidence.index import BundleIndex
from paircost.record.rows import Attempt, Score, Start
from paircost.runner.scheduling.outcomes import PairKey, PairOutcome, replay_pairs
from paircost.sources.registration import Registration


def candidates_by_attempt(index: BundleIndex) -> dict[str, frozenset[str] | None]:
    """Return the candidates for each attempt of a race: None for all, and none if it should not have run."""
    bundle, found = index.bundle, dict[str, frozenset[str] | None]()
    if not any(lock.plan.design.stopping == "race" for lock in bundle.locks.values()):
        return {}
    attempts, scores = defaultdict(list), defaultdict(list)
    for attempt in bundle.rows(Attempt):
        attempts[attempt.start_id].append(attempt)
    for score in bundle.rows(Score):
        scores[score.start_id].append(score)
    valid: list[Attempt] = []
    success: dict[str, bool | None] = {}  # a later `score` may change these, and the race went by them as they were
    for start in bundle.rows(Start):
        lock, own = bundle.locks[start.lock_hash], attempts[start.id]
        success |= {score.trial_id: score.success for score in scores[start.id]}
        registration = Registration.of(lock.plan, lock.tasks)
        measured = [attempt for attempt in own if attempt.role == "measured"]
        before, valid = valid, valid + [attempt for attempt in measured if attempt.invalid_reason is None]
        if lock.plan.design.stopping != "race" or not own:
            continue
        rounds = replay_pairs(registration, _outcomes(index, valid, success)).rounds
        found |= {attempt.id: _candidates(rounds, attempt) for attempt in measured}
        at_start = replay_pairs(registration, _outcomes(index, before, success)).rounds[-1].arms
        found |= {attempt.id: at_start for attempt in own if attempt.role == "warmup"}
    return found


def _outcomes(index: BundleIndex, valid: list[Attempt], success: dict[str, bool | None]) -> dict[PairKey, PairOutcome]:
    def of(attempt: Attempt) -> PairOutcome:
        trials = (recorded.trial for recorded in index.trials_of[attempt.id])
        return PairOutcome(attempt.task, {trial.arm: (trial.cost_usd, success.get(trial.id)) for trial in trials})

    return {(attempt.workload, attempt.pair): of(attempt) for attempt in valid}


def _candidates(rounds: list[Round], attempt: Attempt) -> frozenset[str] | None:
    due = (each.arms for each in rounds if attempt.pair <= each.last_pairs.get(attempt.workload, 0))
    return next(due, frozenset())
