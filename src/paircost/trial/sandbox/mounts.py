"""A view, as bubblewrap's arguments."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from paircost.trial.sandbox.view import Access, View

TMP = Path("/tmp")
_SOCKET_PATH = re.compile(rb"^(?:\S+ +){7}(/.*)$", re.MULTILINE)
_MOUNT_POINT = re.compile(rb"^(?:\S+ ){4}(\S+)", re.MULTILINE)


def mount_arguments(view: View, own_tmp: Path, empty_file: Path) -> list[str]:
    """A hidden folder looks empty, and so does a hidden file."""
    arguments: list[str | Path] = ["--dev", "/dev", "--proc", "/proc", "--bind", own_tmp, TMP, "--tmpfs", "/var/tmp"]
    blank = [folder for folder in entrances_in_tmp(view) if folder not in view.rules and folder not in view.links]
    for folder in blank:
        arguments += ["--tmpfs", folder]
    for path, access in view.rules.items():
        if access is not Access.HIDE:
            arguments += ["--bind" if access is Access.WRITE else "--ro-bind", path, path]
        elif path.is_dir():
            arguments += ["--tmpfs", path]
            blank.append(path)
        else:
            arguments += ["--ro-bind", empty_file, path]
    for socket in _sockets_in(view):
        arguments += ["--ro-bind", empty_file, socket]
    for folder in view.passages:
        arguments += ["--dir", folder]
    for link, target in view.links.items():
        arguments += ["--symlink", target, link]
    for folder in blank:
        arguments += ["--remount-ro", folder]
    return list(map(str, arguments))


def entrances_in_tmp(view: View) -> list[Path]:
    """The entries of the sandbox's own /tmp that lead to something shown."""
    paths = () if view.shows(TMP) else map(str, (*view.rules, *view.links, *view.passages))
    return [TMP / name for name in sorted({path.split("/")[2] for path in paths if path.startswith("/tmp/")})]


def _sockets_in(view: View) -> Iterator[str]:
    """A read-only mount does not stop a connection. A socket that was passed into a container is a mount point."""
    bound = _SOCKET_PATH.findall(Path("/proc/net/unix").read_bytes())
    mounted = _MOUNT_POINT.findall(Path("/proc/self/mountinfo").read_bytes())
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each) for each in mounted)
    # A mount that is not shown is left untouched: it may be a network share that hangs.
    for path in {*map(os.fsdecode, unescaped), *(os.path.realpath(os.fsdecode(each)) for each in set(bound))}:
        with suppress(OSError):
            if view.shows(path) and stat.S_ISSOCK(os.stat(path).st_mode):  # noqa: PTH116
                yield path
