"""Keeping what an agent changed anywhere in an image, so that the tests can be run on it again."""

import os
import stat
import tarfile
from collections.abc import Iterator
from errno import ENOSPC
from pathlib import Path

from paircost.images.layers import OPAQUE, WHITEOUT
from paircost.record.folder import TrialFolder

MOST_BYTES = 100_000_000
_OPAQUE_MARKS = {"trusted.overlay.opaque", "user.overlay.opaque"}


def layer_in(folder: TrialFolder) -> Path:
    return folder.path / "layer.tar"


def why_not_scored_again(folder: TrialFolder) -> str | None:
    """Return why the saved layer is not all that the tests saw, if it is not."""
    return note.read_text() if (note := _note_in(folder)).exists() else None


def save_layer(upper: Path, mounted: set[str], folder: TrialFolder, *, left_running: bool) -> None:
    """Write overlayfs's upper folder as a layer, without the places where files of this machine were `mounted`."""
    reason = "the entrypoint or the agent left a process running" if left_running else None
    try:
        entries = list(_entries(str(upper), mounted))
        if sum(status.st_size for _name, status in entries) > MOST_BYTES:
            reason = f"the agent's changes were over {MOST_BYTES // 10**6} MB"
        else:
            with tarfile.open(layer_in(folder), "w") as layer:
                for name, status in entries:
                    _add(layer, f"{upper}{name}", name, status)
    except (OSError, RecursionError) as error:
        if getattr(error, "errno", None) == ENOSPC:
            raise
        layer_in(folder).unlink(missing_ok=True)
        reason = reason or "some of the agent's changes could not be read"
    if reason:
        _note_in(folder).write_text(reason)
    folder.changed_files.mkdir(exist_ok=True)
    folder.change_list.write_text("{}")


def _entries(upper: str, mounted: set[str], folder: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for name in sorted(f"{folder}/{name}" for name in os.listdir(upper + folder)):  # noqa: PTH208
        if name not in mounted:
            yield name, (status := os.lstat(upper + name))
            if stat.S_ISDIR(status.st_mode):
                yield from _entries(upper, mounted, name)


def _add(layer: tarfile.TarFile, path: str, name: str, status: os.stat_result) -> None:
    parent, _, last = name[1:].rpartition("/")
    if stat.S_ISCHR(status.st_mode):  # how overlayfs marks a deletion
        layer.addfile(tarfile.TarInfo(str(Path(parent, WHITEOUT + last))))
        return
    layer.add(path, name, recursive=False, filter=_owned_as_inside)
    if stat.S_ISDIR(status.st_mode) and not _OPAQUE_MARKS.isdisjoint(os.listxattr(path)):
        layer.addfile(tarfile.TarInfo(f"{name[1:]}/{OPAQUE}"))


def _owned_as_inside(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = entry.gname = ""
    if os.geteuid():
        entry.uid = entry.gid = 0
    return entry


def _note_in(folder: TrialFolder) -> Path:
    return folder.path / "not-kept.txt"
