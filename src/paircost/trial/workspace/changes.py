"""What an agent changed in its work folder: finding it, keeping it, and doing it again."""

import json
import os
import stat
from collections.abc import Callable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Literal

from paircost.errors import BadInputError
from paircost.record.folder import LARGEST_ORIGINAL_BYTES, TrialFolder
from paircost.trial.workspace.working_copy import WORK, WorkingCopy, is_folder
from paircost.util.file_trees import is_real_folder, place, remove, unlock_tree
from paircost.util.files import NOT_CONTENT, content_of, is_content, walk
from paircost.util.wording import join_truncated

Change = Literal["added", "modified", "deleted"]
Changes = dict[str, Change]  # each folder before its content
LONGEST_PATH = 700  # characters; macOS allows 1,024 with the folder that it is copied to
MOST_UNDELIVERED_BYTES = 50_000_000
_MOST_ORIGINALS = 8
_NOT_KEPT = "not-kept.json"
_NOT_WORK = NOT_CONTENT - {".git"}
_TOP = f"/{WORK}/"


def save_changes(copy: WorkingCopy, folder: TrialFolder, delivered: Callable[[str], bool]) -> Changes:
    """Keep all that is delivered, and as many other files as fit the limit. Return every change."""
    try:
        return _copy_changes(copy, folder, delivered)
    except PermissionError:
        unlock_tree(copy.root)
        return _copy_changes(copy, folder, delivered)


def refuse_lost_work(folder: TrialFolder, delivered: Callable[[str], bool]) -> None:
    """Raise if a file that was too large to keep would now reach the gates."""
    if (listing := folder.path / _NOT_KEPT).exists() and (
        lost := [*filter(delivered, json.loads(listing.read_bytes()))]
    ):
        raise BadInputError(
            f"{folder.path} cannot be scored with this `deliver`. These files were outside it when the trial ran, "
            f"and past the {MOST_UNDELIVERED_BYTES // 10**6} MB that are kept of such files: {join_truncated(lost)}."
        )


def apply_changes(folder: TrialFolder, work: Path, delivered: Callable[[str], bool]) -> None:
    """Apply a trial's saved changes to a work folder, as far as they are delivered."""
    changes: Changes = json.loads(folder.change_list.read_bytes())
    for name in reversed(changes):
        if changes[name] == "deleted" and delivered(name):
            path = work / name
            # A folder stays if it still holds a file whose deletion is not delivered.
            if not (is_real_folder(path) and any(path.iterdir())):
                remove(path)
    saved = folder.changed_files
    for name, change in changes.items():
        if change != "deleted" and delivered(name):
            place(saved, work, name)


def _copy_changes(copy: WorkingCopy, folder: TrialFolder, delivered: Callable[[str], bool]) -> Changes:
    (saved := folder.changed_files).mkdir(exist_ok=True)
    work, changes = f"{copy.root}/{WORK}", dict(sorted(_changes(copy)))
    left_out = _past_the_limit(work, [name for name, change in changes.items() if change != "deleted"], delivered)
    kept = {name: change for name, change in changes.items() if name not in left_out}
    for name, change in kept.items():
        if change != "deleted":
            place(work, saved, name)
    if left_out:
        (folder.path / _NOT_KEPT).write_text(json.dumps(left_out, indent=1))
    if originals := dict(islice(_originals(copy, kept), _MOST_ORIGINALS)):
        folder.originals.write_text(json.dumps(originals))
    folder.change_list.write_text(json.dumps(kept, indent=1))
    return changes


def _originals(copy: WorkingCopy, changes: Changes) -> Iterator[tuple[str, str]]:
    """Yield the earlier text of each modified file that is small enough, for the page's diffs."""
    for name in sorted((name for name in changes if changes[name] == "modified"), key=lambda name: name[0] == "."):
        status = os.lstat(original := copy.source.path(_TOP + name))
        small = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_ORIGINAL_BYTES
        if small and b"\0" not in (content := Path(original).read_bytes()):
            yield name, content.decode(errors="replace")


def _past_the_limit(work: str, names: list[str], delivered: Callable[[str], bool]) -> dict[str, int]:
    """Return the size of each undelivered file that does not fit. The smallest are kept first."""
    statuses = ((name, os.lstat(f"{work}/{name}")) for name in names if not delivered(name))
    sizes = sorted((status.st_size, name) for name, status in statuses if stat.S_ISREG(status.st_mode))
    totals = accumulate(size for size, _name in sizes)
    return {name: size for (size, name), total in zip(sizes, totals, strict=True) if total > MOST_UNDELIVERED_BYTES}


def _changes(copy: WorkingCopy) -> Iterator[tuple[str, Change]]:
    for entry, status in copy.touched().items():
        name = entry[len(_TOP) :]
        if not f"{entry}/".startswith(_TOP) or not _is_work(name):
            continue
        was_folder = entry in copy.source.folders
        if is_folder(status):
            if not was_folder:
                yield name, "modified"
            for addition in copy.additions(entry):
                yield from ((added, "added") for added in _with_content(copy.root + addition, addition[len(_TOP) :]))
        elif not name:
            continue  # the work folder itself is gone, and so is each entry that follows
        elif status is None or not is_content(status):
            yield name, "deleted"
        elif was_folder or status.st_size != os.lstat(original := copy.source.path(entry)).st_size:
            yield name, "modified"  # known without reading a file that may be huge
        elif content_of(copy.root + entry) != content_of(original):
            yield name, "modified"


def _with_content(path: str, name: str) -> Iterator[str]:
    if _is_work(name) and is_content(status := os.lstat(path)):
        yield name
        if stat.S_ISDIR(status.st_mode):
            yield from (f"{name}/{inner}" for inner, _status in walk(path, _NOT_WORK, LONGEST_PATH - len(name) - 1))


def _is_work(name: str) -> bool:
    return len(name) <= LONGEST_PATH and _NOT_WORK.isdisjoint(name.split("/"))
