"""What all the trials of a run share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from paircost.plan.schema import Limits
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.processes import Wardens, in_thread
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.snapshots import Snapshots
from paircost.trial.workspace import Changes, Workspace


@dataclass(frozen=True)
class Bench:
    scratch: Path
    limits: Limits
    snapshots: Snapshots
    wardens: Wardens
    sandbox: Sandbox

    @asynccontextmanager
    async def workspace(self, name: str, task: Task, tree: Path | None = None) -> AsyncIterator[Workspace]:
        """The name must not show the arm: the agent reads its own path, and pays for its length."""
        fixture = tree or (task.fixture and await in_thread(partial(self.snapshots.of, task.fixture)))
        workspace = Workspace(self.scratch / name, fixture)
        try:
            await in_thread(workspace.create)
            yield workspace
        finally:
            await in_thread(workspace.discard)

    async def save_changes(self, workspace: Workspace, folder: TrialFolder) -> Changes:
        return await in_thread(partial(workspace.save_changes, folder))
