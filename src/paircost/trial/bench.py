"""What all the trials of a run share."""

from dataclasses import dataclass
from pathlib import Path

from paircost.plan.schema import Limits
from paircost.plan.tasks import Task
from paircost.trial.processes import Wardens
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.snapshots import Snapshots
from paircost.trial.workspace import Workspace


@dataclass(frozen=True)
class Bench:
    scratch: Path
    limits: Limits
    snapshots: Snapshots
    wardens: Wardens
    sandbox: Sandbox

    def new_workspace(self, name: str, task: Task, tree: Path | None = None) -> Workspace:
        """The name must not show the arm: the agent reads its own path, and pays for its length."""
        workspace = Workspace(self.scratch / name, tree or (task.fixture and self.snapshots.of(task.fixture)))
        workspace.create()
        return workspace
