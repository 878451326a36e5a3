"""One trial's folders, and the environment of the commands that run in them."""

from collections.abc import Callable
from pathlib import Path

from paircost.record.folder import TrialFolder
from paircost.trial.changes import Changes, apply_changes, save_changes
from paircost.trial.sandbox.toolchains import Toolchains
from paircost.trial.working_copy import HOME, TEMPORARY, WORK, Source, WorkingCopy


class Workspace:
    """The agent and then the gates use the same paths, so that an absolute path in the work still holds."""

    def __init__(
        self, root: Path, fixture: Path | None, copy: WorkingCopy | None = None, toolchains: Toolchains | None = None
    ) -> None:
        self.root, self.fixture = root, fixture
        self.work, self.home = root / WORK, root / HOME
        self._copy = copy or WorkingCopy(root, Source(fixture))
        self._toolchains = toolchains or Toolchains()

    def environment(self) -> dict[str, str]:
        """All that a trial inherits from the user is where to find programs."""
        return self._toolchains.variables | {
            "HOME": str(self.home),
            "TMPDIR": f"{self.root}/{TEMPORARY}",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "GIT_CEILING_DIRECTORIES": str(self.root),
        }

    def create(self) -> None:
        self._copy.reset()
        self._toolchains.furnish(self.home)

    def save_changes(self, folder: TrialFolder) -> Changes:
        return save_changes(self._copy, folder)

    def rebuild(self, folder: TrialFolder, delivered: Callable[[str], bool]) -> None:
        """Start again from the fixture and the saved changes, so that gates judge exactly what the record holds."""
        self.create()
        apply_changes(folder, self.work, delivered)
