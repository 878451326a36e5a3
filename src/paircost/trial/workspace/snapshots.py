"""Private copies of the plan's files, checked against the lock, so that an edit during a run changes no trial."""

import os
import re
import shutil
import stat
import threading
from collections.abc import Collection, Mapping
from pathlib import Path

from paircost.errors import BadInputError
from paircost.util.file_trees import copy_tree, remove
from paircost.util.files import NOT_CONTENT, digest, walk
from paircost.util.git import GitError, git, head_commit
from paircost.util.timestamps import later_changes_will_show, signature

_EDITABLE_INSTALL = re.compile(r"site-packages/(__editable__[^/]*\.py|[^/]+\.(pth|egg-link))$")


class Snapshots:
    """Copies each of the plan's files and folders on its first use, and checks the copy against the lock."""

    def __init__(
        self, root: Path, digests: Mapping[Path, str], left_out: Mapping[Path, Collection[str]] | None = None
    ) -> None:
        self._root, self._digests, self._left_out = root, digests, left_out or {}
        self._copies: dict[Path, Path] = {}
        self._signatures: dict[Path, int] = {}  # of copies, as they were when they last matched the lock
        self._guard = threading.Lock()

    def of(self, original: Path, *, check_again: bool = False) -> Path:
        """Return the private copy. With `check_again`, also prove that it has not changed since it was made."""
        if original not in self._copies:
            with self._guard:
                if original not in self._copies:
                    place = self._root / str(len(self._copies)) / original.name
                    copy = _copy(original, place, self._left_out.get(original, ()))
                    self._refuse_change(original, copy)
                    self._copies[original] = copy
        copy = self._copies[original]
        if check_again and (found := _signature_of(copy)) != self._signatures.get(copy):
            changes_show = later_changes_will_show(str(copy.parent))
            self._refuse_change(original, copy)
            if changes_show:
                self._signatures[copy] = found
        return copy

    def _refuse_change(self, original: Path, copy: Path) -> None:
        if digest(copy) != self._digests[original]:
            raise BadInputError(f"{original} changed during the run, and no longer matches the lock.")


def _signature_of(folder: Path) -> int:
    return hash((signature(folder.lstat()), *(signature(status) for _name, status in walk(folder))))


def _copy(original: Path, copy: Path, left_out: Collection[str]) -> Path:
    remove(copy.parent)
    copy.parent.mkdir(parents=True)
    if not original.is_dir():
        return Path(shutil.copy2(original, copy))
    copy_tree(original, copy, NOT_CONTENT)
    for name in left_out:
        remove(copy / name)
    _refuse_ties_to_original(original, copy)
    if head_commit(original):
        _add_history_up_to_head(original, copy)
    elif (original / ".git").exists():
        git(copy, "init", "--quiet", "--template=")
    return copy


def _refuse_ties_to_original(original: Path, copy: Path) -> None:
    """Refuse links and editable installs through which a trial would reach the user's own files."""
    places = {str(original), str(original.resolve())}
    for name, status in walk(copy):
        if stat.S_ISLNK(status.st_mode):
            target = (copy / name).readlink()
            if any(map(target.is_relative_to, places)):
                raise BadInputError(f"{original / name} links into its own folder by a full path. Make it relative.")
            if Path(os.path.normpath(Path(name).parent / target)).parts[:1] == ("..",):
                raise BadInputError(f"{original / name} links out of {original}, and would dangle in a copy.")
        elif stat.S_ISREG(status.st_mode) and _EDITABLE_INSTALL.search(name):
            pointer = (copy / name).read_text(errors="replace")
            if any(place in pointer for place in places):
                raise BadInputError(
                    f"{original / name} is an editable install, so gates would test {original} and not the agent's "
                    "work. Keep the virtualenv outside the fixture, with only the dependencies in it."
                )


def _add_history_up_to_head(original: Path, copy: Path) -> None:
    """Give the copy HEAD's history alone: other branches, stashes and loose objects may hold the task's fix."""
    branch = git(original, "symbolic-ref", "--quiet", "--short", "HEAD", allow=(0, 1)).strip() or "main"
    git(copy, "init", "--quiet", "--template=", f"--initial-branch={branch}")
    refs = f"+HEAD:refs/heads/{branch}"  # tags that point into this history follow by themselves
    options = ("--quiet", "--update-head-ok", "--update-shallow", "--no-write-fetch-head")
    try:
        git(copy, "fetch", *options, str(original), refs, env={"GIT_NO_LAZY_FETCH": "1"})
    except GitError:  # a partial clone lacks the files of earlier commits
        _add_head_alone(original, copy)
    git(copy, "reset", "--quiet")
    remove(copy / ".git" / "logs")  # they name the original


def _add_head_alone(original: Path, copy: Path) -> None:
    commit, objects = head_commit(original), git(original, "rev-parse", "--git-path", "objects").removesuffix("\n")
    (copy / ".git" / "shallow").write_text(f"{commit}\n")
    borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(original / objects)}
    present = git(copy, "rev-list", "--objects", "--missing=allow-any", commit, env=borrowed)
    git(copy, "pack-objects", "--quiet", ".git/objects/pack/pack", env=borrowed, stdin=present)
    git(copy, "update-ref", "HEAD", commit)
