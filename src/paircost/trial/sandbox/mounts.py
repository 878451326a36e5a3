"""A view, as bubblewrap's arguments."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from paircost.trial.sandbox.view import TMP, Access, View

_SOCKET_PATH = re.compile(rb"^(?:\S+ +){7}(/.*)$", re.MULTILINE)
_MOUNT_POINT = re.compile(rb"^(?:\S+ ){4}(\S+)", re.MULTILINE)
_OCTAL_ESCAPE = re.compile(rb"\\([0-7]{3})")


def mount_arguments(view: View, own_tmp: str, empty_file: str) -> list[str]:
    """Return the arguments that build a view. A hidden folder looks empty, and so does a hidden file."""
    arguments = ["--dev", "/dev", "--proc", "/proc", "--bind", own_tmp, TMP, "--tmpfs", "/var/tmp"]
    if os.geteuid() == 0:  # the kernel lets root change its settings, even with no privileges
        arguments += ["--ro-bind", "/proc/sys", "/proc/sys", "--ro-bind-try", *["/proc/sysrq-trigger"] * 2]
    in_tmp = (f"{TMP}/{name}" for name in view.used_in_tmp)
    blank = [folder for folder in in_tmp if folder not in view.rules and folder not in view.links]
    for folder in blank:
        arguments += ["--tmpfs", folder]
    for path, access in view.rules.items():
        if access is not Access.HIDE:
            arguments += ["--bind" if access is Access.WRITE else "--ro-bind", path, path]
        elif os.path.isdir(path):  # noqa: PTH112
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
    return arguments


def _sockets_in(view: View) -> Iterator[str]:
    """Yield the Unix sockets that a view would show, since a read-only mount does not stop a connection."""
    bound = _SOCKET_PATH.findall(Path("/proc/net/unix").read_bytes())
    mounted = _MOUNT_POINT.findall(Path("/proc/self/mountinfo").read_bytes())
    unescaped = (_OCTAL_ESCAPE.sub(lambda code: bytes([int(code[1], 8)]), each) for each in mounted)
    # A socket that was passed into a container is a mount point.
    # A mount that is not shown is left untouched: it may be a network share that hangs.
    for path in {*map(os.fsdecode, unescaped), *(os.path.realpath(os.fsdecode(each)) for each in set(bound))}:
        with suppress(OSError):
            if view.shows(path) and stat.S_ISSOCK(os.stat(path).st_mode):  # noqa: PTH116
                yield path
