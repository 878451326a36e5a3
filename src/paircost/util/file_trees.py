"""Copying and removing folders that an agent may have filled with links and odd permissions."""

# Path objects would cost more than the system calls.
# ruff: noqa: PTH101, PTH102, PTH108, PTH115, PTH123, PTH211

import fcntl
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from errno import ENXIO
from pathlib import Path

from paircost.util.files import walk

BLOCK_BYTES = 512
_SMALLEST_HOLE_BYTES = 2**16
_PIECE_BYTES = 2**16
_FICLONE = 0x40049409


def copy_tree(source: Path, target: Path, skip: Collection[str] = ()) -> None:
    """Copy into a new folder. Links stay links."""
    target.mkdir(parents=True)
    for name, status in walk(source, skip):
        copy_entry(f"{source}/{name}", f"{target}/{name}", status)


def copy_entry(source: str, target: str, status: os.stat_result) -> None:
    """Copy a file or link, or make a folder, where nothing is yet. The copy is its owner's to read and change."""
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    else:
        with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
            _copy_content(original.fileno(), copy.fileno(), status)
            os.chmod(copy.fileno(), status.st_mode & 0o777 | 0o600)
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def place(source_root: Path | str, target_root: Path | str, name: str) -> None:
    """Put one entry in a tree, in place of whatever is in its way. Nothing is ever written through a link."""
    *folders, last = name.split("/")
    for folder in folders:
        _make_folder(target_root := f"{target_root}/{folder}")
    source, target = f"{source_root}/{name}", f"{target_root}/{last}"
    if stat.S_ISDIR((status := os.lstat(source)).st_mode):
        _make_folder(target)
    else:
        remove(target)
        copy_entry(source, target, status)


def overlay_tree(source_root: Path, target_root: Path) -> None:
    """Copy every entry of one tree over another."""
    for name, status in walk(source_root):
        place(source_root, target_root, name)
        if stat.S_ISREG(status.st_mode):
            os.utime(f"{target_root}/{name}")  # or a build tool would trust what was made from the file it replaces


def is_real_folder(path: Path | str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def has_real_parents(root: Path, name: str) -> bool:
    return all(is_real_folder(root / parent) for parent in reversed(Path(name).parents))


def remove(path: Path | str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        if not is_real_folder(path):
            raise
        _remove_folder(path)


def unlock_tree(root: Path | str) -> None:
    """Give the owner permission to read and change everything in a folder."""
    if is_real_folder(root):
        subprocess.run(["chmod", "-R", "--", "u+rwX", root], capture_output=True, check=False)


def _remove_folder(path: Path | str) -> None:
    try:
        shutil.rmtree(path)
    except (PermissionError, RecursionError):
        unlock_tree(path)
        if (done := subprocess.run(["rm", "-rf", "--", path], capture_output=True, check=False)).returncode:
            raise OSError(os.fsdecode(done.stderr).strip()) from None


def _make_folder(path: str) -> None:
    if not is_real_folder(path):
        remove(path)
        os.mkdir(path)


def _copy_content(source: int, target: int, status: os.stat_result) -> None:
    """Copy a file's bytes, by a reflink where the file system has them, and keeping any holes."""
    if status.st_size < _PIECE_BYTES:
        _write(target, os.read(source, _PIECE_BYTES))
        return
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return
    if status.st_blocks * BLOCK_BYTES + _SMALLEST_HOLE_BYTES < status.st_size:
        _copy_around_holes(source, target, status.st_size)
    else:
        while piece := os.read(source, _PIECE_BYTES):
            _write(target, piece)


def _copy_around_holes(source: int, target: int, size: int) -> None:
    position = 0
    while position < size:
        try:
            position = os.lseek(source, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno != ENXIO:  # which says that only a hole is left
                raise
            break
        if not (piece := os.read(source, _SMALLEST_HOLE_BYTES)):
            break
        os.lseek(target, position, os.SEEK_SET)
        _write(target, piece)
        position += len(piece)
    os.ftruncate(target, size)


def _write(target: int, piece: bytes) -> None:
    while piece:
        piece = piece[os.write(target, piece) :]
