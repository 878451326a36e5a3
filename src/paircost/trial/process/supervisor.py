"""A small process that runs one command at a time, and leaves none of its descendants alive.

It stands between the runner and an agent for two reasons. Orphans are handed to it, so even a daemon that left its
session is found. And it sees the runner's end of their connection close, so a killed runner leaves no agent running.

Its standard input is the connection. Usage: supervisor.py OPEN_FILES IMPORT_PATH...
"""

import ctypes
import marshal
import os
import resource
import select
import signal
import sys
from contextlib import ExitStack, suppress

_PR_SET_CHILD_SUBREAPER = 36
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND

# Arguments, environment, folder, the three streams, and whether its descendants may outlive it.
Request = tuple[list[str], dict[str, str], str, list[str], bool]
Message = Request | int | str | None


def send(connection: int, message: Message) -> None:
    body = marshal.dumps(message)
    left = len(body).to_bytes(4) + body
    while left:
        left = left[os.write(connection, left) :]


def receive(connection: int) -> Message:
    message: Message = marshal.loads(_read(connection, int.from_bytes(_read(connection, 4))))
    return message


def _read(connection: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := os.read(connection, size - len(data))):
            raise EOFError
        data += piece
    return data


def main() -> None:
    runner, open_files, sys.path[:] = 0, int(sys.argv[1]), sys.argv[2:]
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for ignored in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, lambda *_: None)
    with suppress(EOFError, ConnectionError):
        while True:
            if isinstance(request := receive(runner), tuple):  # None asks for a stop, and this one came too late
                send(runner, _run(request, runner, woken))


def _run(request: Request, runner: int, woken: int) -> int | str:
    """Run one command to its end. Return its exit status, or why it could not start.

    If its descendants may outlive it, the status is sent at once, and they last until the connection closes.
    """
    try:
        child = _start(*request[:4])
    except (OSError, ValueError) as error:
        return str(error)
    statuses: dict[int, int] = {}
    try:
        while child not in statuses and _child_ended(runner, woken):
            statuses.clear()  # of orphans, which may be many
            _reap(statuses)
        if request[4]:
            if child not in statuses:
                receive(runner)
                _kill_tree(child, ask_first=True)
                statuses[child] = os.waitpid(child, 0)[1]
            send(runner, os.waitstatus_to_exitcode(statuses[child]))
            while _child_ended(runner, woken) or receive(runner) is None:  # a stop may come too late
                _reap({})
    finally:
        while _reap(statuses):
            _kill_tree(os.getpid(), ask_first=request[4])
        if sys.platform != "linux":  # orphans go to init there, so the process group is the only trace of them
            _kill_tree(child)
    return os.waitstatus_to_exitcode(statuses[child])


def _child_ended(runner: int, woken: int) -> bool:
    """Wait for a signal. Return False if the runner speaks or goes first."""
    return runner not in select.select([runner, woken], [], [])[0] and bool(os.read(woken, 4096))


def _start(argv: list[str], env: dict[str, str], folder: str, streams: list[str]) -> int:
    with ExitStack() as stack:
        actions = []
        for number, (path, flags) in enumerate(zip(streams, (os.O_RDONLY, _APPEND, _APPEND), strict=True)):
            stack.callback(os.close, descriptor := os.open(path, flags, 0o666))
            actions.append((os.POSIX_SPAWN_DUP2, descriptor, number))
        stack.callback(os.chdir, "/")
        os.chdir(folder)
        os.putenv("PATH", env.get("PATH", os.defpath))  # the program is looked for on the caller's
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        return os.posix_spawnp(argv[0], argv, env, file_actions=actions, setpgroup=0, setsigdef=ignored_by_python)


def _reap(statuses: dict[int, int]) -> bool:
    """Note the status of each child that has ended, and return whether any are left."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses.setdefault(*ended)
        return True
    return False


def _kill_tree(pid: int, *, ask_first: bool = False) -> None:
    from paircost.trial.process.tree import ask_tree_to_end, kill_tree  # not on the path until `main` has set it

    if ask_first:
        ask_tree_to_end(pid)
    kill_tree(pid)


if __name__ == "__main__":
    main()
