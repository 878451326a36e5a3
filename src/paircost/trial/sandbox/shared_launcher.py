"""Runs the commands of a shared sandbox, as its first process. It may import only the standard library.

Each request is one byte with five descriptors: a connection, a file that holds the command, and its three streams.
The runner shuts the connection to stop the command, and reads from it how the command ended.
"""

import marshal
import os
import select
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

_Processes = dict[int, tuple[int, int]]  # the parent and the session of each
_Spawn = Callable[[list[str], dict[str, str], str, Sequence[int]], int]


class _Running:
    """A command that has started. Unless it may leave processes running, `before` holds those that are not its own."""

    def __init__(self, channel: int, before: _Processes | None) -> None:
        self.channel, self.before, self.stopped = channel, before, False


def _spawn(argv: list[str], env: dict[str, str], folder: str, streams: Sequence[int]) -> int:
    os.chdir(folder)
    os.putenv("PATH", env.get("PATH", os.defpath))  # the program is looked for on the caller's
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=ignored_by_python)


def serve(connection: int, spawn: _Spawn = _spawn) -> None:
    """Run commands until the runner goes."""
    runner, running = socket.socket(fileno=connection), dict[int, _Running]()
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        stoppable = {each.channel: pid for pid, each in running.items() if not each.stopped}
        ready = select.select([connection, woken, *stoppable], [], [])[0]
        for pid in (stoppable[channel] for channel in ready if channel in stoppable):
            running[pid].stopped = True
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        if woken in ready:
            os.read(woken, 4096)
            _reap(running)
        if connection in ready:
            if not (descriptors := socket.recv_fds(runner, 1, 5)[1]):
                return
            _start(spawn, running, *descriptors)


def _start(spawn: _Spawn, running: dict[int, _Running], channel: int, request: int, *streams: int) -> None:
    for descriptor in (channel, request, *streams):
        os.set_inheritable(descriptor, False)
    with os.fdopen(request, "rb") as file:
        argv, env, folder, leave_running = marshal.load(file)
    try:
        before = None if leave_running else processes()
        env["PWD"] = folder  # as bubblewrap sets it
        running[spawn(argv, env, folder, streams)] = _Running(channel, before)
    except (OSError, ValueError) as error:
        _report(channel, f"fault {error}")
    finally:
        for descriptor in streams:
            os.close(descriptor)


def _reap(running: dict[int, _Running]) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if command := running.pop(ended[0], None):
                if command.before is not None:
                    _kill_newcomers({*command.before, *running}, {session for _, session in command.before.values()})
                _report(command.channel, f"exit {os.waitstatus_to_exitcode(ended[1])}")


def _report(channel: int, text: str) -> None:
    with suppress(OSError):
        os.write(channel, text.encode(errors="replace"))
    os.close(channel)


def _kill_newcomers(spared: set[int], spared_sessions: set[int]) -> None:
    """Kill every process but those spared, those in their sessions, and the descendants of either."""

    def is_spared(pid: int) -> bool:
        while pid in alive and pid not in spared and alive[pid][1] not in spared_sessions:
            pid = alive[pid][0]
        return pid in alive

    killed = True
    while killed:
        alive, killed = processes(), False
        for pid in alive:
            with suppress(OSError):
                if not is_spared(pid):
                    os.kill(pid, signal.SIGKILL)
                    killed = True


def processes() -> _Processes:
    """Return the sandbox's live processes, but for this one."""
    found = {}
    for name in os.listdir("/proc"):  # noqa: PTH208
        if name.isdecimal() and name != "1":
            with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                state, parent, _group, session, *_ = file.read().rpartition(b")")[2].split()
                if state != b"Z":
                    found[int(name)] = int(parent), int(session)
    return found
