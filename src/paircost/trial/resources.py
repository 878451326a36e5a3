"""What all the trials of a run share."""

from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from paircost.plan.schema import Limits
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.process.commands import Supervisors
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.sandbox.image import Images, ImageSandbox
from paircost.trial.sandbox.toolchains import Toolchains
from paircost.trial.workspace.changes import Changes
from paircost.trial.workspace.disks import DiskUse
from paircost.trial.workspace.pool import WorkspacePool
from paircost.trial.workspace.snapshots import Snapshots
from paircost.trial.workspace.working_copy import Source
from paircost.trial.workspace.workspace import Workspace
from paircost.util.file_trees import remove
from paircost.util.threads import in_thread


@dataclass(frozen=True)
class TrialResources:
    """The folders, sandbox and processes that a run's trials share on this machine."""

    scratch: Path
    limits: Limits
    snapshots: Snapshots
    supervisors: Supervisors
    sandbox: Sandbox
    pool: WorkspacePool = field(default_factory=WorkspacePool)
    toolchains: Toolchains = field(default_factory=Toolchains)
    disk_users: set[DiskUse] = field(default_factory=set)  # the trials under way
    images: Images = field(default_factory=Images)
    needless_hosts: set[Hashable] = field(default_factory=set)  # Harbor tests, each with hosts that they pass without

    def for_task(self, task: Task) -> "TrialResources":
        """Return the resources with the sandbox of the task's image, if it has one, and with its own time limits."""
        if task.image is None or isinstance(self.sandbox, ImageSandbox):
            return self
        limits = self.limits.model_copy(update=task.harbor.time_limits if task.harbor else {})
        return replace(
            self, limits=limits, sandbox=self.images.sandbox(task.image.name, self.sandbox, self.supervisors)
        )

    @asynccontextmanager
    async def workspace(
        self, name: str | Path, task: Task, tree: Path | None = None, *, keep: bool = True
    ) -> AsyncIterator[Workspace]:
        """Yield a workspace that holds the task's fixture. With `keep`, its copy may serve a later trial.

        The name must not show the arm: the agent reads its own path, and pays for its length. A full path puts it in
        another scratch folder. A `tree` takes the fixture's place. Its files are hard links to an earlier tree's, or
        carry the time at which they were written.
        """
        root, kept = self.scratch / name, False
        kind = "trees" if tree else (self.snapshots, task.fixture)

        def set_up() -> Workspace:
            fixture = tree or (task.fixture and self.snapshots.of(task.fixture))
            source = Source(tree) if tree else self.pool.fixed_source(kind, fixture)
            toolchains = self.toolchains.with_dependencies(task.dependencies)
            workspace = Workspace(root, fixture, self.pool.take(kind, source, root), toolchains)
            workspace.image = self.images.image(task.image.name, task.harbor) if task.image else None
            workspace.create()
            return workspace

        try:
            workspace = await in_thread(set_up)
            workspace.disk.live = self.disk_users
            self.disk_users.add(workspace.disk)
            try:
                yield workspace
            finally:
                self.disk_users.remove(workspace.disk)
            keep = keep and self.sandbox.ends_all_processes and not task.image and not workspace.disk.filled
            kept = keep and self.pool.keep(kind, workspace.copy)  # not after an error: a process may be alive
        finally:
            if not kept:
                await in_thread(partial(remove, root))

    async def save_changes(
        self, workspace: Workspace, folder: TrialFolder, delivered: Callable[[str], bool] = lambda _name: True
    ) -> Changes:
        """Keep what the agent changed. Nothing is kept of a trial that filled the disk, or whose copy does."""
        if not workspace.disk.filled:
            saving = in_thread(partial(workspace.save_changes, folder, delivered))
            changes = await workspace.unless_it_fills_the_disk(saving)
            if changes is not None and not workspace.disk.filled:
                return changes
        await in_thread(partial(workspace.discard_work, folder))
        return {}
