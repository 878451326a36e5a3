"""Running the gates again on what trials left. No agent starts, and nothing is spent."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from pydantic import TypeAdapter

from paircost.errors import BadInputError
from paircost.plan.defaults import version_in
from paircost.plan.loading import LoadedPlan, load_plan
from paircost.plan.lock import Lock, make_lock
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder, TrialFolder
from paircost.record.recording import Recording, open_recording
from paircost.record.rows import Start
from paircost.runner.preflight.locking import checked_lock, refuse_other_lock
from paircost.runner.progress import Note, logged
from paircost.runner.providers import choose_provider
from paircost.runner.state import open_run_state
from paircost.trial.delivery.decision import within_deliver
from paircost.trial.gates import score_trial
from paircost.trial.harbor.saved_layer import why_not_scored_again
from paircost.trial.harbor.scoring import score_saved_layer
from paircost.trial.workspace.changes import Changes, refuse_lost_work
from paircost.trial.workspace.scratch import scratch_folder
from paircost.util.files import walk
from paircost.util.jobs import for_each
from paircost.util.wording import pluralize

_CHANGES = TypeAdapter(Changes)


@dataclass
class Rescored:
    """One trial to score again, with its earlier and its new result."""

    trial_id: str
    workload: str
    pair: int
    arm: str
    task: Task
    place: Path | None  # the scratch folder in which it ran
    before: bool | None
    success: bool | None = None


async def rescore(folder: ResultsFolder, plan: Path | None, only_unscored: bool, note: Note) -> list[Rescored]:
    if not folder.record.is_file():
        raise BadInputError(f"{folder.path} is not a results folder.")
    with open_recording(folder) as recording:
        last = recording.starts[-1]
        if last.ladder is not None:
            raise BadInputError(f"{folder.path} holds a grind, whose tree has moved on. Use `paircost grind --retry`.")
        path = plan or folder.path.resolve() / last.plan_path
        if plan is None and not path.exists():
            raise BadInputError(f"The plan is no longer at {path.resolve()}. Say where it is with --plan.")
        loaded = load_plan(path, version_in(last.lock))
        lock = _lock(loaded, last, folder)
        wanted = list(_to_score(recording, loaded, lock, folder, only_unscored))
    jobs = list(filter(None, wanted))
    if left_out := len(wanted) - len(jobs):
        logged(note)(f"Not scored again, because the task is no longer in the plan: {pluralize(left_out, 'trial')}.")
    reasons = {job.trial_id: why_not_scored_again(folder.trial(job.trial_id)) for job in jobs}
    for reason, count in Counter(filter(None, reasons.values())).items():
        logged(note)(f"Not scored again, because {reason}: {pluralize(count, 'trial')}.")
    jobs = [job for job in jobs if not reasons[job.trial_id]]
    sandboxed = choose_provider(rehearsal=last.rehearsal).wants_sandbox(loaded)
    async with AsyncExitStack() as stack:
        run_state = await stack.enter_async_context(open_run_state(loaded, lock, folder, sandboxed=sandboxed))
        resources, places = run_state.resources, _earlier_places(jobs, folder, stack)
        start = run_state.record_start(rehearsal=last.rehearsal, clients=last.clients)

        async def score_again(job: Rescored) -> None:
            root = job.place / job.trial_id if job.place and job.place in places else job.trial_id
            kept = folder.trial(job.trial_id)
            if job.task.harbor:
                score = await score_saved_layer(resources, job.task, kept, job.trial_id)
            else:
                async with resources.workspace(root, job.task) as workspace:
                    score = await score_trial(resources, job.task, workspace, kept, job.trial_id)
            score.start_id, job.success = start.id, score.success
            run_state.store.save(score)

        await for_each(jobs, score_again, loaded.plan.design.concurrency)
    return jobs


def _earlier_places(jobs: list[Rescored], folder: ResultsFolder, stack: AsyncExitStack) -> set[Path]:
    """Recreate the folders in which trials ran, since work such as a virtualenv holds its own full path."""
    places = set()
    for place in {job.place for job in jobs if job.place}:
        with suppress(OSError):
            places.add(stack.enter_context(scratch_folder(place)))
    for job in jobs:
        if job.place and job.place not in places and holds_path(folder.trial(job.trial_id), job.place / job.trial_id):
            raise BadInputError(
                f"The work of the trial {job.trial_id} holds the path at which it ran, and {job.place} cannot be "
                f"made again. {job.place.parent} must be a folder that you can write to, with no run using it."
            )
    return places


def holds_path(kept: TrialFolder, root: Path) -> bool:
    """Return whether any saved file or link holds the path of the folder in which the work was done."""
    saved = walk(kept.changed_files) if kept.changed_files.exists() else ()  # git and zip drop an empty folder
    for name, status in saved:
        path = kept.changed_files / name
        if S_ISLNK(status.st_mode) and path.readlink().is_relative_to(root):
            return True
        if S_ISREG(status.st_mode) and bytes(root) in path.read_bytes():
            return True
    return False


def _lock(loaded: LoadedPlan, last: Start, folder: ResultsFolder) -> Lock:
    if last.rehearsal:  # it registered nothing, so its gates may change freely
        return make_lock(loaded, last.clients, Lock.model_validate(last.lock))
    lock = checked_lock(loaded, {})
    if lock is None:
        raise BadInputError(f"{loaded.lock_path} is missing, so the gates cannot be shown to be the registered ones.")
    refuse_other_lock(last, lock, folder.path)
    return lock


def _to_score(
    recording: Recording, loaded: LoadedPlan, lock: Lock, folder: ResultsFolder, only_unscored: bool
) -> Iterator[Rescored | None]:
    """Yield each trial to score again, or None for one whose task is no longer in the plan."""
    tasks = {(workload, task.id): task for workload, listed in loaded.tasks.items() for task in listed}
    files_then = {start.id: start.lock["files"] for start in recording.starts}
    images_then = {start.id: start.lock.get("images", {}) for start in recording.starts}
    for each in recording.each_trial():
        attempt, before = each.attempt, each.score.success if each.score else None
        if attempt.invalid_reason or attempt.role == "smoke" or (only_unscored and before is not None):
            continue
        if each.trial.ending == "filled_disk":  # it failed, and its work was not kept
            continue
        if (task := tasks.get((attempt.workload, attempt.task))) is None:
            yield None
            continue
        fixture = task.fixture and loaded.shown(task.fixture)
        if fixture and files_then[attempt.start_id].get(fixture) != lock.files[fixture]:
            raise BadInputError(f"{fixture} is not the fixture that the trials changed, so they cannot be rebuilt.")
        image = task.image.name if task.harbor and task.image else None
        if image and images_then[attempt.start_id].get(image) != lock.images[image]:
            raise BadInputError(f"{image} is not the image that the trials changed, so they cannot be rebuilt.")
        if not _is_whole(kept := folder.trial(each.trial.id)):
            raise BadInputError(f"{kept.path} has lost its changes or its answer, so it cannot be scored again.")
        refuse_lost_work(kept, within_deliver(task))
        place = Path(each.trial.workspace).parent if each.trial.workspace else None
        yield Rescored(each.trial.id, attempt.workload, attempt.pair, each.trial.arm, task, place, before)


def _is_whole(kept: TrialFolder) -> bool:
    """Return whether a trial's answer and all its changed files are still there."""
    try:
        changes = _CHANGES.validate_python(json.loads(kept.change_list.read_bytes()))
    except (OSError, ValueError):
        return False
    saved = (kept.changed_files / name for name, change in changes.items() if change != "deleted")
    return kept.answer.is_file() and all(map(os.path.lexists, saved))
