"""What an agent changed in its work folder: finding it, keeping it, and doing it again."""

import json
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from paircost.plan.files import NOT_CONTENT, content_of, is_content, walk
from paircost.record.folder import TrialFolder
from paircost.trial.trees import is_real_folder, place, remove, unlock_tree
from paircost.trial.working_copy import WORK, WorkingCopy, is_folder

Change = Literal["added", "modified", "deleted"]
Changes = dict[str, Change]  # each folder before its content
LONGEST_PATH = 700  # characters; macOS allows 1,024 with the folder that it is copied to
_NOT_WORK = NOT_CONTENT - {".git"}
_TOP = f"/{WORK}/"


def save_changes(copy: WorkingCopy, folder: TrialFolder) -> Changes:
    try:
        changes = _copy_changes(copy, folder.changed_files)
    except PermissionError:
        unlock_tree(copy.root)
        changes = _copy_changes(copy, folder.changed_files)
    folder.change_list.write_bytes(json.dumps(changes, indent=1).encode())
    return changes


def apply_changes(folder: TrialFolder, work: Path, delivered: Callable[[str], bool]) -> None:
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


def _copy_changes(copy: WorkingCopy, saved: Path) -> Changes:
    saved.mkdir(exist_ok=True)
    changes = dict(sorted(_changes(copy)))
    for name, change in changes.items():
        if change != "deleted":
            place(f"{copy.root}/{WORK}", saved, name)
    return changes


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
        elif was_folder or content_of(copy.root + entry) != content_of(copy.source.path(entry)):
            yield name, "modified"


def _with_content(path: str, name: str) -> Iterator[str]:
    if _is_work(name) and is_content(status := os.lstat(path)):
        yield name
        if stat.S_ISDIR(status.st_mode):
            yield from (f"{name}/{inner}" for inner, _status in walk(path, _NOT_WORK, LONGEST_PATH - len(name) - 1))


def _is_work(name: str) -> bool:
    return len(name) <= LONGEST_PATH and _NOT_WORK.isdisjoint(name.split("/"))
