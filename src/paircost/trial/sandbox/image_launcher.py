"""The first process in an image's sandbox. It may import only the standard library and modules that do the same.

Bubblewrap starts it on this machine's files. It mounts a fresh layer over the image and makes that the root, so the
image needs no Python. From then on it must load no code, since every file in its reach is the agent's to change.

A command's first two words are an action and a user. The actions are `run`; `judge`, which also gives the command the
verifier's folder, unseen by other processes; `unpack`, of a layer on standard input; and `processes`, which lists them.
"""

# ruff: noqa: PTH101, PTH103, PTH112, PTH118, PTH120, PTH123, PTH211

import array  # noqa: F401 (this and the other unused modules would be loaded late)
import ctypes
import grp  # noqa: F401
import marshal
import os
import pwd  # noqa: F401
import signal
import sys
import warnings  # noqa: F401
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn, TypedDict

from paircost.images.layers import apply_layer
from paircost.trial.sandbox import launcher, shared_launcher

_VERIFIER_FOLDER = "/logs/verifier"
# Docker's usual ones, without NET_RAW, MKNOD, SETPCAP, SETFCAP and AUDIT_WRITE.
_KEPT_CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "NET_BIND_SERVICE": 10,
    "SYS_CHROOT": 18,
}
_OPEN_TREE, _MOVE_MOUNT = 428, 429  # on every architecture
_AT_FDCWD, _AT_RECURSIVE, _OPEN_TREE_CLONE, _FROM_DESCRIPTOR = -100, 0x8000, 1, 4
_MS_NODEV, _MNT_DETACH, _CLONE_NEWNS = 4, 2, 0x20000
_REMOUNT_READ_ONLY = 0x1000 | 32 | 2 | 1  # MS_BIND, MS_REMOUNT, MS_NOSUID and MS_RDONLY
_DEVICES = (b"null", b"zero", b"full", b"random", b"urandom", b"tty")
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _CAPABILITY_VERSION = 4, 24, 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


class Layout(TypedDict):
    """What the launcher is to build from `/.image` and `/.layer`."""

    mounts: dict[str, str]  # this machine's files, by where they appear
    links: dict[str, str]
    writable: str
    owners: bool  # whether there is any user but root


def main() -> None:
    control, ports = sys.argv[1:]
    with open(f"{control}/layout", "rb") as file:
        layout: Layout = marshal.load(file)
    control_folder, verifier = os.open(control, os.O_PATH), _detached("/.layer/verifier")
    _enter(layout)
    sys.meta_path.clear()
    _libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    runner = launcher.connect(f"/proc/self/fd/{control_folder}/socket", ports)
    os.close(control_folder)
    if runner:
        shared_launcher.serve(runner.detach(), _Spawner(layout, verifier))


def _enter(layout: Layout) -> None:
    mounts = {place: _detached(source) for place, source in sorted(layout["mounts"].items())}
    os.chdir("/.layer")
    # With these options the layer holds whole files, and ending it does not wait for the disk.
    options = "volatile," + ("redirect_dir=off,metacopy=off,index=off" if layout["owners"] else "userxattr")
    folders = f"lowerdir=/.image,upperdir=upper,workdir=work,{options}"
    _must(_libc.mount(b"overlay", b"root", b"overlay", _MS_NODEV, folders.encode()), "mounting a layer in $TMPDIR")
    os.chdir("root")
    _must(_libc.pivot_root(b".", b"."), "changing the root")
    _must(_libc.umount2(b".", _MNT_DETACH), "leaving this machine's files")
    os.chdir("/")
    for place, tree in mounts.items():
        os.makedirs(place if os.path.isdir(tree) else os.path.dirname(place), exist_ok=True)
        if not os.path.isdir(tree):
            os.close(os.open(place, os.O_CREAT, 0o644))
        _attach(tree, place)
        os.close(tree)
    for link, target in layout["links"].items():
        with suppress(OSError):  # the image's own stays
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
    os.chmod("/dev/shm", 0o1777)
    for device in _DEVICES if layout["owners"] else ():  # they are this machine's, and root could change their modes
        _must(_libc.mount(None, b"/dev/" + device, None, _REMOUNT_READ_ONLY, None), "protecting a device")


class _Spawner:
    """Starts each command as its user, with a container's usual privileges."""

    def __init__(self, layout: Layout, verifier: int) -> None:
        self._layout, self._verifier = layout, verifier
        self._owner = 0  # of the trial's own folder

    def __call__(self, argv: list[str], env: dict[str, str], folder: str, streams: Sequence[int]) -> int:
        action, user, *argv = argv
        uid, groups, home = _account(user) if argv else (0, [0], "/")
        if self._layout["owners"] and action == "run" and uid not in (0, self._owner):
            _give(self._layout["writable"], uid, groups[0])
            self._owner = uid
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                self._become(action, uid, groups, streams)
                os.chdir(folder)
                _act(action, argv, {"HOME": home} | env, self._layout["owners"])
            except BaseException as error:
                os.write(writing, str(error).encode(errors="replace")[:2000])
            os._exit(127)
        os.close(writing)
        with open(reading, "rb") as faults:
            if fault := faults.read():
                raise OSError(f"{(argv or [action])[0]}: {fault.decode(errors='replace')}")
        return pid

    def _become(self, action: str, uid: int, groups: list[int], streams: Sequence[int]) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        for stream, descriptor in enumerate(streams):
            os.dup2(descriptor, stream)
        if action == "judge":
            _must(_libc.unshare(_CLONE_NEWNS), "making a mount namespace")
            _attach(self._verifier, _VERIFIER_FOLDER)
        os.close(self._verifier)
        for capability in set(range(64)) - set(_KEPT_CAPABILITIES.values()):
            _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
        kept = sum(1 << number for number in _KEPT_CAPABILITIES.values())
        header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(kept, kept)
        _must(_libc.capset(header, sets), "dropping privileges")
        if self._layout["owners"]:
            for descriptor in (1, 2) if uid else ():
                os.fchown(descriptor, uid, -1)  # or it could not open /dev/stdout
            os.setgroups(groups)
            os.setgid(groups[0])
            os.setuid(uid)


def _act(action: str, argv: list[str], env: dict[str, str], owners: bool) -> NoReturn:
    if action == "unpack":
        apply_layer(sys.stdin.buffer, "", owners=owners)
    elif action == "processes":
        for pid in shared_launcher.processes().keys() - {os.getpid()}:
            with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
                os.write(1, file.read(200).replace(b"\0", b" ").strip() + b"\n")
    else:
        os.execvpe(argv[0], argv, env)
    os._exit(0)


def _account(user: str) -> tuple[int, list[int], str]:
    """Return the id, groups and home of `NAME[:GROUP]`. The C library would load the image's code to find them."""
    name, _, group = user.partition(":")
    found = next((row for row in _table("/etc/passwd", 7) if name in (row[0], row[2])), None)
    if found is None and not name.isdecimal():
        raise ValueError(f"the image has no user {name}")
    login, _, uid, gid, _, home, _ = found or ["", "", name, "0", "", "/root" if name == "0" else "/", ""]
    groups = _table("/etc/group", 4)
    first = next((row[2] for row in groups if row[0] == group), group or gid)
    return int(uid), [int(first), *(int(row[2]) for row in groups if login and login in row[3].split(","))], home


def _table(path: str, columns: int) -> list[list[str]]:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        rows = (line.split(":") for line in os.fsdecode(file.read(2**22) or b"").splitlines())
        return [row for row in rows if len(row) == columns]
    return []


def _give(top: str, uid: int, gid: int) -> None:
    for folder, folders, files in os.walk(top):
        for name in ("", *folders, *files):
            os.lchown(os.path.join(folder, name), uid, gid)


def _detached(path: str) -> int:
    """Return a copy of the mounts at a path, which can be attached after the path has gone."""
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    return _must(_libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(path), flags), f"taking {path}")


def _attach(tree: int, place: str) -> None:
    target = os.fsencode(os.path.realpath(place))
    _must(_libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target, _FROM_DESCRIPTOR), f"mounting {place}")


def _must(result: int, what: str) -> int:
    if result < 0:
        raise OSError(f"{what} failed: {os.strerror(ctypes.get_errno())}")
    return result
