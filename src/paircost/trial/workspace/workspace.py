"""One trial's folders, and the environment of the commands that run in them."""

import os
from collections.abc import Awaitable, Callable
from errno import ENOSPC
from pathlib import Path
from typing import TypeVar

from paircost.agents.git_identity import GIT_SETTINGS
from paircost.images.store import Image
from paircost.record.folder import TrialFolder
from paircost.trial.sandbox.temporary import link_to_temporary
from paircost.trial.sandbox.toolchains import Toolchains
from paircost.trial.workspace.changes import Changes, apply_changes, save_changes
from paircost.trial.workspace.disks import DiskUse
from paircost.trial.workspace.working_copy import HOME, TEMPORARY, WORK, Source, WorkingCopy
from paircost.util.file_trees import remove
from paircost.util.threads import in_thread

_OUTPUT_KEPT_BYTES = 2**16  # of each stream, from a trial that filled the disk

T = TypeVar("T")


class Workspace:
    """A trial's work folder and home. The agent and the gates use the same paths, so absolute paths still hold."""

    def __init__(
        self, root: Path, fixture: Path | None, copy: WorkingCopy | None = None, toolchains: Toolchains | None = None
    ) -> None:
        self.root, self.fixture = root, fixture
        self.work, self.home = root / WORK, root / HOME
        self._git_settings = root / "gitconfig"
        self.copy = copy or WorkingCopy(root, Source(fixture))
        self._toolchains = toolchains or Toolchains()
        self.disk = DiskUse(root, fixture)
        self.image: Image | None = None  # in which its commands run

    def environment(self) -> dict[str, str]:
        """Return the variables of a trial's commands. All that they inherit from the user is where to find programs."""
        if self.image:
            return self._environment_in(self.image)
        return self._toolchains.variables | {
            "HOME": str(self.home),
            "TMPDIR": f"{self.root}/{TEMPORARY}",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "GIT_CEILING_DIRECTORIES": str(self.root),
            "GIT_CONFIG_SYSTEM": str(self._git_settings),
        }

    def _environment_in(self, image: Image) -> dict[str, str]:
        """Return the image's variables. Its own home stays, with the tools that are installed there."""
        has_settings = image.locate("/etc/gitconfig").exists()
        git = {"GIT_CONFIG_SYSTEM": str(self._git_settings)} if self.fixture and not has_settings else {}
        return {"LANG": "C.UTF-8", "TERM": "dumb", "TMPDIR": "/tmp"} | git | image.env

    def create(self) -> None:
        """Bring the folders to their starting state, whatever they held."""
        self.copy.reset()
        self._toolchains.write_home_files(self.home)
        self._git_settings.write_text(GIT_SETTINGS)

    def save_changes(self, folder: TrialFolder, delivered: Callable[[str], bool] = lambda _name: True) -> Changes:
        return save_changes(self.copy, folder, delivered)

    async def check_disk(self) -> None:
        if self.disk.may_be_full():
            await in_thread(self.disk.check)

    async def unless_it_fills_the_disk(self, work: Awaitable[T]) -> T | None:
        """Return the work's result, or None if it ran out of space that this trial took."""
        try:
            result = await work
        except OSError as error:
            if error.errno == ENOSPC:
                await in_thread(lambda: self.disk.check(failed_write=True))
            if not self.disk.filled:
                raise
            return None
        await self.check_disk()
        return result

    def discard_work(self, folder: TrialFolder) -> None:
        """Drop the work of a trial that filled the disk, and all but the start of what it printed."""
        self.copy.discard()
        for path in (folder.changed_files, link_to_temporary(self.root).resolve()):
            remove(path)
        for output in folder.path.glob("*.txt"):
            os.truncate(output, min(output.stat().st_size, _OUTPUT_KEPT_BYTES))
        folder.changed_files.mkdir()
        folder.change_list.write_text("{}")

    def rebuild(self, folder: TrialFolder, delivered: Callable[[str], bool]) -> None:
        """Start again from the fixture and the saved changes, so that gates judge exactly what the record holds."""
        self.create()
        apply_changes(folder, self.work, delivered)
