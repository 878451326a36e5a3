"""Applying a layer, a tar archive with whiteouts, to a root folder. It may import only the standard library."""

# Path objects would cost more than the system calls.
# ruff: noqa: PTH101, PTH102, PTH103, PTH108, PTH112, PTH114, PTH115, PTH123, PTH208, PTH211

import errno
import os
import shutil
import tarfile
from contextlib import suppress
from typing import IO

WHITEOUT = ".wh."  # before a name, deletes it
OPAQUE = ".wh..wh..opq"  # in a folder, deletes all that earlier layers put there
_MOST_LINKS = 40


def resolve(root: str, path: str) -> str:
    """Return where a path leads if `root` is taken for `/`. No link and no `..` leads out of it."""
    here, ahead, followed = list[str](), path.split("/")[::-1], 0
    while ahead:
        if (name := ahead.pop()) == "..":
            del here[-1:]
        elif name not in ("", "."):
            here.append(name)
            if os.path.islink(step := "/".join([root, *here])):
                if (followed := followed + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                target = os.readlink(step)
                here = [] if target.startswith("/") else here[:-1]
                ahead += target.split("/")[::-1]
    return "/".join([root, *here]) or "/"


def apply_layer(archive: IO[bytes], root: str, *, owners: bool) -> None:
    """Unpack a layer over `root`. No file is changed in place, so one may be a hard link into another tree.

    Without `owners`, all belongs to this user, who may read it. Devices and pipes are left out.
    """
    written, folders = set[str](), dict[str, tarfile.TarInfo]()
    with tarfile.open(fileobj=archive, mode="r|*") as layer:
        for entry in layer:
            folder, _, name = os.path.normpath(f"/{entry.name}").rpartition("/")
            parent = resolve(root, folder).rstrip("/")
            os.makedirs(parent or "/", exist_ok=True)
            path = f"{parent}/{name}"
            if name == OPAQUE:
                _remove_earlier(parent, written)
            elif name.startswith(WHITEOUT):
                if (deleted := name.removeprefix(WHITEOUT)) not in ("", ".", ".."):
                    _remove(f"{parent}/{deleted}")
            elif name and not entry.isdev():
                _write(layer, entry, root, path)
                if entry.isdir():
                    folders[path] = entry
                elif not entry.islnk():
                    _set_attributes(path, entry, owners)
                while path and path not in written:
                    written.add(path)
                    path = path.rpartition("/")[0]
    for path, entry in folders.items():
        if resolve(root, path.removeprefix(root)) == path and os.path.isdir(path):  # a link may have replaced it
            _set_attributes(path, entry, owners)


def _write(layer: tarfile.TarFile, entry: tarfile.TarInfo, root: str, path: str) -> None:
    if entry.isdir() and _is_folder(path):
        return
    _remove(path)
    if entry.isdir():
        os.mkdir(path)
    elif entry.issym():
        os.symlink(entry.linkname, path)
    elif entry.islnk():
        folder, _, name = os.path.normpath(f"/{entry.linkname}").rpartition("/")
        os.link(f"{resolve(root, folder)}/{name}", path, follow_symlinks=False)
    elif content := layer.extractfile(entry):
        with open(path, "xb") as file:
            shutil.copyfileobj(content, file)


def _set_attributes(path: str, entry: tarfile.TarInfo, owners: bool) -> None:
    if owners:
        os.lchown(path, entry.uid, entry.gid)
    if not entry.issym():
        os.chmod(path, entry.mode if owners else entry.mode | (0o700 if entry.isdir() else 0o400))
    os.utime(path, (entry.mtime, entry.mtime), follow_symlinks=False)


def _remove_earlier(folder: str, written: set[str]) -> None:
    for name in os.listdir(folder or "/"):
        if (path := f"{folder}/{name}") not in written:
            _remove(path)
        elif _is_folder(path):
            _remove_earlier(path, written)


def _remove(path: str) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
