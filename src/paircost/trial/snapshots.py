"""Private copies of the plan's files, checked against the lock, so that an edit during a run changes no trial."""

import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.files import NOT_CONTENT, digest, git, head_commit
from paircost.trial.trees import copy_tree, remove


class Snapshots:
    def __init__(self, root: Path, digests: Mapping[Path, str]) -> None:
        self._root = root
        self._digests = digests
        self._copies: dict[Path, Path] = {}
        self._guard = threading.Lock()

    def of(self, original: Path, *, check_again: bool = False) -> Path:
        """With `check_again`, also prove that nothing has reached the copy since it was made."""
        with self._guard:
            if original not in self._copies:
                self._copies[original] = _copy(original, self._root / str(len(self._copies)) / original.name)
                check_again = True
        copy = self._copies[original]
        if check_again and digest(copy) != self._digests[original]:
            raise BadInputError(f"{original} changed during the run, and no longer matches the lock.")
        return copy


def _copy(original: Path, copy: Path) -> Path:
    remove(copy.parent)
    copy.parent.mkdir(parents=True)
    if not original.is_dir():
        return Path(shutil.copy2(original, copy))
    copy_tree(original, copy, NOT_CONTENT)
    if head_commit(original):
        _add_history_up_to_head(original, copy)
    elif (original / ".git").exists():
        git(copy, "init", "--quiet", "--template=")
    return copy


def _add_history_up_to_head(original: Path, copy: Path) -> None:
    """Other branches, stashes and loose objects may hold the very fix that the task asks for."""
    branch = git(original, "symbolic-ref", "--quiet", "--short", "HEAD", allow=(0, 1)).strip() or "main"
    git(copy, "init", "--quiet", "--template=", f"--initial-branch={branch}")
    refs = f"+HEAD:refs/heads/{branch}"  # tags that point into this history follow by themselves
    git(copy, "fetch", "--quiet", "--update-head-ok", "--update-shallow", "--no-write-fetch-head", str(original), refs)
    git(copy, "reset", "--quiet")
    remove(copy / ".git" / "logs")  # they name the original
