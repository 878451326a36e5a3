"""A small process that runs one command at a time, and leaves none of its descendants alive.

It stands between the runner and an agent for two reasons. Orphans are handed to it, so even a daemon that left its
session is found. And it sees the runner's end of their connection close, so a killed runner leaves no agent running.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    runner = Connection(int(sys.argv[1]))
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for ignored in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, lambda *_: None)
    with suppress(EOFError, ConnectionError):
        while True:
            if (job := runner.recv()) is not None:  # None asks for a stop, and this one came too late
                runner.send(_run(job, runner, woken))


def _run(job: dict[str, Any], runner: Connection, woken: int) -> int | str:
    """The command's exit status, or why it could not start."""
    try:
        with ExitStack() as files:
            modes = {"stdin": "rb", "stdout": "ab", "stderr": "ab"}
            streams: Any = {name: files.enter_context(Path(job[name]).open(mode)) for name, mode in modes.items()}
            child = subprocess.Popen(job["argv"], cwd=job["cwd"], env=job["env"], start_new_session=True, **streams)
    except (OSError, ValueError) as error:
        return str(error)
    try:
        while child.returncode is None and runner.fileno() not in select.select([runner.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            _reap(child)
    finally:
        _end_all(child)
    return child.returncode


def _reap(child: "subprocess.Popen[bytes]") -> bool:
    """Collect those that have ended. Returns whether any are left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child.pid:
                child.returncode = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _end_all(child: "subprocess.Popen[bytes]") -> None:
    while _reap(child):
        import psutil  # most commands leave nothing behind, and never need it

        for descendant in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
    if sys.platform != "linux":  # orphans go to init there, so the process group is the only trace of them
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
