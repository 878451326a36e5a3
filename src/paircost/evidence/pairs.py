"""The attempts, held against the schedule of the plan that each ran under."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from pathlib import Path

from paircost.analysis.results import WorkloadProgress
from paircost.evidence.index import BundleIndex
from paircost.evidence.races import candidates_by_attempt
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock
from paircost.plan.tasks import Task
from paircost.record.rows import Attempt, InvalidReason, Start
from paircost.runner.pairs import Pair, order_in_pair, pairs_of
from paircost.runner.scheduling.outcomes import PairKey
from paircost.sources.bundle.layout import MANIFEST, ROW_FILES
from paircost.sources.bundle.read import Bundle
from paircost.util.wording import join_truncated


def schedule_of(lock: Lock) -> dict[PairKey, Pair]:
    ids = {name: [row["task"] for row in lock.tasks.get(name, [{"task": name}])] for name in lock.plan.workloads}
    tasks = {name: [Task(each, {}, [], None, None, None, None, {}) for each in own] for name, own in ids.items()}
    loaded = LoadedPlan(Path(), lock.plan, tasks)
    return {(name, pair.number): pair for name in tasks for pair in pairs_of(loaded, name)}


def pair_faults(index: BundleIndex) -> Iterator[str]:
    bundle = index.bundle
    schedules = {lock.hash: schedule_of(lock) for lock in bundle.locks.values()}
    candidates = candidates_by_attempt(index)
    tries: Counter[PairKey | None] = Counter()
    done: dict[PairKey, str] = {}  # the start in which each pair was valid
    for attempt in bundle.rows(Attempt):
        lock, key = index.lock_of(attempt), None if attempt.role == "smoke" else (attempt.workload, attempt.pair)
        problems = [*_trial_problems(index, attempt, lock, candidates.get(attempt.id))]
        if attempt.number != tries[key] + 1:
            problems.append(f"its number should be {tries[key] + 1}, so an attempt was removed or added.")
        tries[key] = attempt.number
        if key:
            problems += _schedule_problems(attempt, schedules[lock.hash].get(key), lock, done)
            if attempt.invalid_reason is None:
                done[key] = attempt.start_id
        yield from (f"{index.locate_attempt(attempt)}: {problem}" for problem in problems)
    yield from _start_faults(index)
    yield from _skipped_pairs(bundle, schedules[bundle.lock.hash])


def missing_pairs(bundle: Bundle, progress: Sequence[WorkloadProgress]) -> dict[str, list[int]]:
    """Return the planned pairs with no valid attempt, but for those after a stop that the registered rule made."""
    done = {(each.workload, each.pair) for each in _pair_attempts(bundle) if each.invalid_reason is None}
    stops = {row["workload"]: row["used_pairs"] for row in progress if row["stopped_early"]}
    missing = defaultdict(list)
    for workload, number in schedule_of(bundle.lock):
        if (workload, number) not in done and number <= stops.get(workload, number):
            missing[workload].append(number)
    return dict(missing)


def unstated_gaps(bundle: Bundle, progress: Sequence[WorkloadProgress]) -> Iterator[str]:
    """Yield a fault wherever the missing pairs differ from those that the manifest lists."""
    found, stated = missing_pairs(bundle, progress), bundle.manifest.missing_pairs
    for workload in dict.fromkeys([*found, *stated]):
        lacking, listed = set(found.get(workload, ())), set(stated.get(workload, ()))
        for number in sorted(lacking - listed):
            yield (
                f"{ROW_FILES[Attempt].name}: {workload} pair {number} is planned and has no valid attempt. No "
                f"registered stop explains that, and {MANIFEST} does not say so."
            )
        for number in sorted(listed - lacking):
            yield f"{MANIFEST}: it lists {workload} pair {number} as missing, which it is not."


def _pair_attempts(bundle: Bundle) -> list[Attempt]:
    return [attempt for attempt in bundle.rows(Attempt) if attempt.role != "smoke"]


def _schedule_problems(attempt: Attempt, pair: Pair | None, lock: Lock, done: dict[PairKey, str]) -> Iterator[str]:
    if pair is None:
        yield "the plan has no such pair."
        return
    for field, planned in (("task", pair.task.id), ("role", pair.role), ("repeat", pair.repeat)):
        if getattr(attempt, field) != planned:
            yield f"its {field} is {getattr(attempt, field)}, and the plan's is {planned}."
    new_tenants = any(arm.setup for arm in lock.plan.arms.values())  # which each start warms up again

    def is_done(number: int) -> bool:
        start_id = done.get((pair.workload, number))
        return start_id == attempt.start_id if new_tenants and number < 1 else start_id is not None

    if is_done(pair.number):
        yield "the pair already had a valid attempt, and is never run again after one."
    warmups = range(1 - lock.plan.design.warmup, 1) if pair.role == "measured" else ()
    if (skipped := next(filterfalse(is_done, warmups), None)) is not None:
        yield f"it ran with no valid warm-up, {pair.workload} pair {skipped}, before it."


def _trial_problems(index: BundleIndex, attempt: Attempt, lock: Lock, racing: frozenset[str] | None) -> Iterator[str]:
    if racing is not None and not racing:
        yield "the race had ended, or had not yet taken the look before it."
        return
    trials = [recorded.trial for recorded in index.trials_of[attempt.id]]
    planned = order_in_pair(lock.plan.arm_order, attempt.pair, racing)
    expected = planned[: len(trials)] if attempt.invalid_reason else planned
    if [(trial.position, trial.arm) for trial in trials] != list(enumerate(expected)):
        found = ", ".join(f"{trial.arm} at position {trial.position}" for trial in trials) or "no trial"
        yield f"it has {found}, and the plan runs {', then '.join(planned)}."
        return
    for trial in trials:
        if trial.model != (model := lock.plan.arms[trial.arm].model):
            yield f"the model of {trial.arm} is {trial.model}, and the plan's is {model}."


def _start_faults(index: BundleIndex) -> Iterator[str]:
    bundle, valid_so_far, version = index.bundle, 0, 0
    by_start = defaultdict(list)
    for attempt in _pair_attempts(bundle):
        by_start[attempt.start_id].append(attempt)
    for start in bundle.rows(Start):
        if start.pairs_before != valid_so_far:
            yield f"{index.locate(start)}: it found {start.pairs_before} valid pairs, and {valid_so_far} are there."
        if not start.rehearsal:  # a rehearsal's gates may change with no amendment
            if start.lock_hash not in bundle.lock.lineage[version:]:
                yield f"{index.locate(start)}: its lock, {start.lock_hash[:12]}, was not the plan in force."
            version = len(bundle.locks[start.lock_hash].amendments)
        yield from _abandoned_pairs(index, by_start[start.id], bundle.locks[start.lock_hash])
        valid_so_far += sum(each.role == "measured" and each.invalid_reason is None for each in by_start[start.id])


def _abandoned_pairs(index: BundleIndex, attempts: Sequence[Attempt], lock: Lock) -> Iterator[str]:
    """Yield a fault for too many reruns, or for more invalid pairs left behind than could be running at once."""
    last = {(attempt.workload, attempt.pair): attempt for attempt in attempts}
    tries: Counter[PairKey] = Counter()
    left: list[Attempt] = []
    for attempt in attempts:
        key = attempt.workload, attempt.pair
        if not tries[key] and len(left) >= lock.plan.design.concurrency:
            yield f"{index.locate_attempt(left[0])}: it is invalid, yet the run went on and did not run it again."
            return
        tries[key] += 1
        if tries[key] == lock.plan.limits.reruns + 2:
            yield f"{index.locate_attempt(attempt)}: the plan allows only {lock.plan.limits.reruns} reruns."
        if last[key] is attempt and attempt.invalid_reason:
            left.append(attempt)


def _skipped_pairs(bundle: Bundle, schedule: dict[PairKey, Pair]) -> Iterator[str]:
    """Yield a fault if pairs were skipped. One is overtaken only while it waits for a probe, worker or rate limit."""
    attempts = _pair_attempts(bundle)
    tried = {(each.workload, each.pair) for each in attempts}
    highest = dict(sorted((each.workload, each.pair) for each in attempts if each.invalid_reason is None))
    skipped = [
        pair
        for key, pair in schedule.items()
        if key not in tried and pair.role == "measured" and pair.number < highest.get(pair.workload, 0)
    ]
    waited = any(
        each.probe_before or each.worker or each.invalid_reason is InvalidReason.RATE_LIMITED for each in attempts
    )
    if len(skipped) >= (max(lock.plan.design.concurrency for lock in bundle.locks.values()) if waited else 1):
        names = join_truncated(map(str, skipped))
        yield f"{ROW_FILES[Attempt].name}: later pairs ran, and there is no attempt at {names}."
