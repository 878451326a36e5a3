"""Doing a task by its reference solution, to prove its gates or to script a rehearsal."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.commands import Invocation
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, countdown
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import Confinement, SandboxSpec
from paircost.trial.services import ServiceError, Services, needed_files
from paircost.trial.workspace.changes import Changes
from paircost.trial.workspace.workspace import Workspace
from paircost.util.file_trees import overlay_tree, remove
from paircost.util.threads import in_thread


@asynccontextmanager
async def solved(
    resources: TrialResources, task: Task, tree: Path | None = None, rehearsed_arm: str = ""
) -> AsyncIterator[tuple[Workspace, TrialFolder, Changes]]:
    """Yield a workspace with the solution applied, if there is one, what a trial would save of it, and the changes."""
    name = secrets.token_hex(8)
    folder = TrialFolder(resources.scratch / f"solution-{name}")
    solution = task.solution
    is_command = isinstance(solution, Invocation)  # it may run outside the sandbox, so its copy is not used again
    try:
        async with resources.workspace(name, task, tree, keep=not is_command) as workspace:
            folder.path.mkdir(parents=True)
            folder.answer.touch()
            if isinstance(solution, Path):
                await in_thread(lambda: overlay_tree(resources.snapshots.of(solution), workspace.work))
            elif solution is not None:
                env = workspace.environment() | solution.env | {"PAIRCOST_ARM": rehearsed_arm}
                label = f"The solution of the task {task.id}"
                job = Command(solution.argv, workspace.work, env, folder.answer, folder.stderr, label, task.prompts)
                async with _place_to_solve(resources, task, workspace, folder, solution) as (place, own_env):
                    job = replace(job, env=env | own_env)
                    ended = await place.run(resources.supervisors, job, countdown(resources.limits.trial_timeout_s))
                if ended.code != 0:
                    how = "timed out" if ended.timed_out else f"failed (exit {ended.code})"
                    raise BadInputError(f"{label} {how}. {ended.start_fault or tail_of(folder.stderr, 500)}".strip())
            yield workspace, folder, await resources.save_changes(workspace, folder)
    finally:
        remove(folder.path)


@asynccontextmanager
async def _place_to_solve(
    resources: TrialResources, task: Task, workspace: Workspace, folder: TrialFolder, solution: Invocation
) -> AsyncIterator[tuple[Confinement, dict[str, str]]]:
    """Yield where a solution runs, and its variables. It is confined only if it needs the task's image or services."""
    if not (task.image or task.services):
        yield Confinement(), {}
        return
    files = [*solution.scripts, *solution.files] if task.image else needed_files(solution)
    services = Services(resources.for_task(task), task, workspace)
    async with services.confined(SandboxSpec(workspace.root, [*files, *task.dependencies])) as place:
        try:
            env = workspace.environment() | place.env
            await services.start(place, env, lambda name: folder.path / f"service-{name}.txt")
        except ServiceError as error:
            raise BadInputError(str(error)) from None
        yield place, services.env | place.env
