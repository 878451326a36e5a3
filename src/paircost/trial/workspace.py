"""One trial's folders, and what its agent changed in them."""

import json
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from paircost.plan.files import NOT_CONTENT, content_of, walk
from paircost.record.folder import TrialFolder
from paircost.trial.sandbox.toolchains import furnish_home, search_path, toolchain_variables
from paircost.trial.trees import copy_tree, is_real_folder, place, remove, unlock_tree

Changes = dict[str, Literal["added", "modified", "deleted"]]
LONGEST_PATH = 700  # characters; macOS allows 1,024 with the folder that it is copied to
_NOT_WORK = NOT_CONTENT - {".git"}


@dataclass
class Workspace:
    """The agent and then the gates use the same paths, so that an absolute path in the work still holds."""

    root: Path
    fixture: Path | None
    _untouched: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"

    def environment(self) -> dict[str, str]:
        """All that a trial inherits from the user is where to find programs."""
        return toolchain_variables() | {
            "PATH": os.pathsep.join(search_path()),
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "GIT_CEILING_DIRECTORIES": str(self.root),
        }

    def create(self) -> None:
        self.discard()
        self.home.mkdir(parents=True)
        furnish_home(self.home)
        self.temporary.mkdir()
        if self.fixture:
            copy_tree(self.fixture, self.work)
        else:
            self.work.mkdir()
        self._untouched = {name: _signature(status) for name, status in walk(self.work, _NOT_WORK, LONGEST_PATH)}

    def discard(self) -> None:
        remove(self.root)

    def save_changes(self, folder: TrialFolder) -> Changes:
        try:
            changes = self._copy_changes(folder.changed_files)
        except PermissionError:
            unlock_tree(self.root)
            changes = self._copy_changes(folder.changed_files)
        folder.change_list.write_text(json.dumps(changes, indent=1))
        return changes

    def rebuild(self, folder: TrialFolder, delivered: Callable[[str], bool]) -> None:
        """Start again from the fixture and the saved changes, so that gates judge exactly what the record holds."""
        self.create()
        changes: Changes = json.loads(folder.change_list.read_bytes())
        for name in reversed(changes):
            path = self.work / name
            # A folder stays if it still holds a file whose deletion is not delivered.
            if changes[name] == "deleted" and delivered(name) and not (is_real_folder(path) and any(path.iterdir())):
                remove(path)
        for name, change in changes.items():
            if change != "deleted" and delivered(name):
                place(folder.changed_files, self.work, name)

    def _copy_changes(self, saved: Path) -> Changes:
        saved.mkdir(exist_ok=True)
        present = (
            dict(walk(self.work, _NOT_WORK, LONGEST_PATH))
            if is_real_folder(self.root) and is_real_folder(self.work)
            else {}
        )
        changes: Changes = {name: "deleted" for name in self._untouched if name not in present}
        for name, status in present.items():
            if name not in self._untouched:
                changes[name] = "added"
            elif _signature(status) != self._untouched[name] and self._differs(name):
                changes[name] = "modified"
            else:
                continue
            place(self.work, saved, name)
        return changes

    def _differs(self, name: str) -> bool:
        return self.fixture is None or content_of(self.work / name) != content_of(self.fixture / name)


def _signature(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
