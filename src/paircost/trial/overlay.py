"""An arm's overlay: laying it over a workspace, and lifting it again so that it is no part of the agent's work."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paircost.util.file_trees import has_real_parents, is_real_folder, place, remove, unlock_tree
from paircost.util.files import NOT_CONTENT, content_of, is_content, walk
from paircost.util.git import git

_EXCLUDES = ".git/excluded"
_GIT_FILES = (".git/index", ".git/config", _EXCLUDES)
_Content = tuple[str, str] | None


@dataclass(frozen=True)
class LaidOverlay:
    """What an overlay left at each path that it touched."""

    fixture: Path | None
    work: Path
    left: dict[str, _Content]

    def lift(self) -> None:
        """Put back the fixture's entry wherever the agent left the overlay's as it was."""
        try:
            self._lift()
        except PermissionError:
            unlock_tree(self.work)
            self._lift()

    def _lift(self) -> None:
        untouched = sorted(name for name, content in self.left.items() if _content(self.work, name) == content)
        for name in reversed(untouched):
            if self.left[name] and not (self.fixture and _content(self.fixture, name) == self.left[name]):
                if not is_real_folder(self.work / name):
                    remove(self.work / name)
                elif not any((self.work / name).iterdir()):
                    (self.work / name).rmdir()
        for name in untouched:
            is_free = has_real_parents(self.work, name) and not os.path.lexists(self.work / name)
            if self.fixture and is_free and _content(self.fixture, name):
                place(self.fixture, self.work, name)


def lay_overlay(overlay: Path | None, removed: Sequence[str], fixture: Path | None, work: Path) -> LaidOverlay:
    """Remove the named paths from a fresh workspace, and then copy the overlay over it."""
    touched: list[str] = []
    for name in map(os.path.normpath, removed):
        if _content(work, name):
            touched += _with_content(work, name)
            remove(work / name)
    for name, _status in walk(overlay, NOT_CONTENT) if overlay else ():
        assert overlay
        touched += [name] if is_real_folder(overlay / name) else _with_content(work, name)
        place(overlay, work, name)
        with suppress(OSError):  # or a build tool would trust what was made from the file that it replaces
            os.utime(work / name, follow_symlinks=False)
    if is_real_folder(work / ".git"):
        _hide_from_git(work, [name for name in touched if not is_real_folder(work / name)])
        touched += _GIT_FILES
    return LaidOverlay(fixture, work, {name: _content(work, name) for name in touched})


def _hide_from_git(work: Path, names: Sequence[str]) -> None:
    """Keep the overlay out of `git status`, which the model reads, and safe from `git stash` and `git checkout`."""
    tracked = set(git(work, "ls-files", "-z").split("\0"))
    listed = "".join(f"{name}\0" for name in dict.fromkeys(names) if name in tracked)
    git(work, "update-index", "-z", "--skip-worktree", "--stdin", stdin=listed)
    # Not in .git/info/exclude, which would hide the files from the agent's search tools too.
    patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?") for name in names if name not in tracked)
    (work / _EXCLUDES).write_bytes(os.fsencode("".join(f"/{pattern}\n" for pattern in patterns)))
    git(work, "config", "core.excludesFile", _EXCLUDES)


def _with_content(root: Path, name: str) -> Iterator[str]:
    yield name
    if is_real_folder(root / name):
        yield from (f"{name}/{inner}" for inner, _status in walk(root / name))


def _content(root: Path, name: str) -> _Content:
    """Return what is at a path, or None. No link is followed, since the agent may have made one."""
    if not has_real_parents(root, name) or not os.path.lexists(root / name):
        return None
    status = (root / name).lstat()
    return content_of(root / name, status) if is_content(status) else ("other", "")
