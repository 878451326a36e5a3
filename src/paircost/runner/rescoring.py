"""Running the gates again on what trials left. No agent starts, and nothing is spent."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from paircost.errors import BadInputError
from paircost.plan.lock import Lock, make_lock
from paircost.plan.study import Study, load_study
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder, TrialFolder
from paircost.record.recording import Recording, open_recording
from paircost.record.rows import Start
from paircost.runner.benches import wants_sandbox
from paircost.runner.locking import checked_lock, refuse_other_lock
from paircost.runner.session import open_session
from paircost.runner.workers import for_each
from paircost.trial.changes import Changes
from paircost.trial.gates import score_trial

_CHANGES = TypeAdapter(Changes)


@dataclass
class Rescored:
    trial_id: str
    workload: str
    pair: int
    arm: str
    task: Task
    before: bool | None
    success: bool | None = None


async def rescore(
    folder: ResultsFolder, plan: Path | None, only_unscored: bool, note: Callable[[str], None]
) -> list[Rescored]:
    if not folder.record.is_file():
        raise BadInputError(f"{folder.path} is not a results folder.")
    with open_recording(folder) as recording:
        last = recording.starts[-1]
        if last.ladder is not None:
            raise BadInputError(f"{folder.path} holds a grind, whose tree has moved on. Use `paircost grind --retry`.")
        study = _study(plan or folder.path.resolve() / last.plan_path, named=plan is not None)
        lock = _lock(study, last, folder)
        wanted = list(_to_score(recording, study, lock, folder, only_unscored))
    jobs = list(filter(None, wanted))
    if left_out := len(wanted) - len(jobs):
        note(f"{left_out} trials keep their scores, because their tasks are no longer in the plan.")
    async with open_session(study, lock, folder, sandboxed=wants_sandbox(study)) as session:
        start = session.record_start(rehearsal=last.rehearsal, clients=last.clients)

        async def score_again(job: Rescored) -> None:
            async with session.bench.workspace(job.trial_id, job.task) as workspace:
                score = await score_trial(session.bench, job.task, workspace, folder.trial(job.trial_id), job.trial_id)
            score.start_id, job.success = start.id, score.success
            session.store.save(score)

        await for_each(jobs, score_again, study.plan.design.concurrency)
    return jobs


def _study(plan: Path, *, named: bool) -> Study:
    if not named and not plan.exists():
        raise BadInputError(f"The plan is no longer at {plan.resolve()}. Say where it is with --plan.")
    return load_study(plan)


def _lock(study: Study, last: Start, folder: ResultsFolder) -> Lock:
    if last.rehearsal:  # it registered nothing, so its gates may change freely
        return make_lock(study, last.clients, Lock.model_validate(last.lock))
    lock = checked_lock(study, {})
    if lock is None:
        raise BadInputError(f"{study.lock_path} is missing, so the gates cannot be shown to be the registered ones.")
    refuse_other_lock(last, lock, folder.path)
    return lock


def _to_score(
    recording: Recording, study: Study, lock: Lock, folder: ResultsFolder, only_unscored: bool
) -> Iterator[Rescored | None]:
    """None for a trial whose task is no longer in the plan."""
    tasks = {(workload, task.id): task for workload, listed in study.tasks.items() for task in listed}
    files_then = {start.id: start.lock["files"] for start in recording.starts}
    for each in recording.each_trial():
        attempt, before = each.attempt, each.score.success if each.score else None
        if attempt.invalid_reason or attempt.role == "smoke" or (only_unscored and before is not None):
            continue
        if (task := tasks.get((attempt.workload, attempt.task))) is None:
            yield None
            continue
        fixture = task.fixture and study.shown(task.fixture)
        if fixture and files_then[attempt.start_id].get(fixture) != lock.files[fixture]:
            raise BadInputError(f"{fixture} is not the fixture that the trials changed, so they cannot be rebuilt.")
        if not _is_whole(kept := folder.trial(each.trial.id)):
            raise BadInputError(f"{kept.path} has lost its changes or its answer, so it cannot be scored again.")
        yield Rescored(each.trial.id, attempt.workload, attempt.pair, each.trial.arm, task, before)


def _is_whole(kept: TrialFolder) -> bool:
    """Asked of every trial before any is scored, so that all are scored alike."""
    try:
        changes = _CHANGES.validate_python(json.loads(kept.change_list.read_bytes()))
    except (OSError, ValueError):
        return False
    saved = (kept.changed_files / name for name, change in changes.items() if change != "deleted")
    return kept.answer.is_file() and all(map(os.path.lexists, saved))
