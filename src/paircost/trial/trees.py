"""Copying and removing folders that an agent may have filled with links and odd permissions."""

import os
import shutil
import stat
import subprocess
from collections.abc import Collection
from pathlib import Path

from paircost.plan.files import walk


def copy_tree(source: Path, target: Path, skip: Collection[str] = ()) -> None:
    """Copy into a new folder. Links stay links."""
    target.mkdir(parents=True)
    for name, status in walk(source, skip):
        copy_entry(f"{source}/{name}", f"{target}/{name}", status)


def copy_entry(source: str | Path, target: str | Path, status: os.stat_result) -> None:
    """Copy a file or link, or make a folder. The copy is its owner's to read and change."""
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target)  # noqa: PTH102
        return
    shutil.copyfile(source, target, follow_symlinks=False)
    if stat.S_ISREG(status.st_mode):
        os.chmod(target, status.st_mode & 0o777 | 0o600)  # noqa: PTH101
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def place(source_root: Path, target_root: Path, name: str) -> None:
    """Put one entry in a tree, in place of whatever is in its way. Nothing is ever written through a link."""
    source, target = source_root / name, target_root / name
    status = source.lstat()
    is_folder = stat.S_ISDIR(status.st_mode)
    for folder in reversed([target_root / part for part in Path(name).parents[:-1]]):
        _make_folder(folder)
    if is_folder:
        _make_folder(target)
    else:
        remove(target)
        copy_entry(source, target, status)


def lay_over(source_root: Path, target_root: Path) -> None:
    for name, status in walk(source_root):
        place(source_root, target_root, name)
        if stat.S_ISREG(status.st_mode):
            (target_root / name).touch()  # or a build tool would trust what was made from the file it replaces


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    if not is_real_folder(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        unlock_tree(path)
        shutil.rmtree(path)
    except RecursionError:
        subprocess.run(["rm", "-rf", "--", path], check=True)


def unlock_tree(root: Path) -> None:
    root.chmod(0o700)
    for name, status in walk(root):
        needed = stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else stat.S_IRUSR
        if not stat.S_ISLNK(status.st_mode) and status.st_mode & needed != needed:
            (root / name).chmod(status.st_mode | needed)


def _make_folder(path: Path) -> None:
    if not is_real_folder(path):
        path.unlink(missing_ok=True)
        path.mkdir()
