"""Running the gates again on what trials left. No agent starts, and nothing is spent."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from paircost.errors import BadInputError
from paircost.plan.lock import Lock, make_lock
from paircost.plan.study import Study, load_study
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder, TrialFolder
from paircost.record.recording import RecordedTrial, Recording, read_recording
from paircost.runner.locking import checked_lock, refuse_other_lock
from paircost.runner.session import open_session
from paircost.runner.workers import for_each
from paircost.trial.gates import score_trial
from paircost.trial.workspace import Changes


@dataclass(frozen=True)
class Rescored:
    recorded: RecordedTrial
    success: bool | None

    @property
    def before(self) -> bool | None:
        return self.recorded.score.success if self.recorded.score else None


async def rescore(
    folder: ResultsFolder, plan: Path | None, only_unscored: bool, note: Callable[[str], None]
) -> list[Rescored]:
    if not folder.record.is_file():
        raise BadInputError(f"{folder.path} is not a results folder.")
    recording = read_recording(folder)
    last = recording.starts[-1]
    if last.ladder is not None:
        raise BadInputError(f"{folder.path} holds a grind, whose tree has moved on. Use `paircost grind --retry`.")
    study = _study(plan or folder.path.resolve() / last.plan_path, named=plan is not None)
    lock = _lock(study, recording, folder)
    trials = [each for each in recording.trials if each.attempt.invalid_reason is None and each.attempt.role != "smoke"]
    trials = [each for each in trials if not only_unscored or each.score is None or each.score.success is None]
    jobs = _with_tasks(trials, study, lock, recording, folder)
    if left_out := len(trials) - len(jobs):
        note(f"{left_out} trials keep their scores, because their tasks are no longer in the plan.")
    results = []
    async with open_session(study, lock, folder) as session:
        start = session.record_start(rehearsal=last.rehearsal, clients=last.clients)

        async def score_again(job: tuple[RecordedTrial, Task]) -> None:
            recorded, task = job
            trial_id = recorded.trial.id
            async with session.bench.workspace(trial_id, task) as workspace:
                score = await score_trial(session.bench, task, workspace, folder.trial(trial_id), trial_id)
            score.start_id = start.id
            session.store.save(score)
            results.append(Rescored(recorded, score.success))

        await for_each(jobs, score_again, study.plan.design.concurrency)
    return results


def _study(plan: Path, *, named: bool) -> Study:
    if not named and not plan.exists():
        raise BadInputError(f"The plan is no longer at {plan.resolve()}. Say where it is with --plan.")
    return load_study(plan)


def _lock(study: Study, recording: Recording, folder: ResultsFolder) -> Lock:
    last = recording.starts[-1]
    if last.rehearsal:  # it registered nothing, so its gates may change freely
        return make_lock(study, last.clients, Lock.model_validate(last.lock))
    lock = checked_lock(study, {})
    if lock is None:
        raise BadInputError(f"{study.lock_path} is missing, so the gates cannot be shown to be the registered ones.")
    refuse_other_lock(last, lock, folder.path)
    return lock


def _with_tasks(
    trials: Sequence[RecordedTrial], study: Study, lock: Lock, recording: Recording, folder: ResultsFolder
) -> list[tuple[RecordedTrial, Task]]:
    tasks = {(workload, task.id): task for workload, listed in study.tasks.items() for task in listed}
    files_then = {start.id: start.lock["files"] for start in recording.starts}
    jobs = []
    for each in trials:
        if task := tasks.get((each.attempt.workload, each.attempt.task)):
            fixture = task.fixture and study.shown(task.fixture)
            if fixture and files_then[each.attempt.start_id].get(fixture) != lock.files[fixture]:
                raise BadInputError(f"{fixture} is not the fixture that the trials changed, so they cannot be rebuilt.")
            if not _is_whole(kept := folder.trial(each.trial.id)):
                raise BadInputError(f"{kept.path} has lost its changes or its answer, so it cannot be scored again.")
            jobs.append((each, task))
    return jobs


def _is_whole(kept: TrialFolder) -> bool:
    """Asked of every trial before any is scored, so that all are scored alike."""
    try:
        changes = TypeAdapter(Changes).validate_python(json.loads(kept.change_list.read_bytes()))
    except (OSError, ValueError):
        return False
    saved = (kept.changed_files / name for name, change in changes.items() if change != "deleted")
    return kept.answer.is_file() and all(map(os.path.lexists, saved))
