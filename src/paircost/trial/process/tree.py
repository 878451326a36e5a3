"""Ending a process tree."""

import os
import signal
import time
from contextlib import suppress

import psutil

_PATIENCE_S = 2


def ask_tree_to_end(pid: int) -> None:
    """Send SIGTERM to a process and its descendants, and give them a moment. A database then frees shared memory."""
    asked, deadline = [], time.monotonic() + _PATIENCE_S
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        asked = [each for each in (root, *root.children(recursive=True)) if each.pid != os.getpid()]
    for process in asked:
        with suppress(psutil.Error):
            process.terminate()
    for process in asked:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)


def kill_tree(pid: int) -> None:
    """Kill a process, its descendants, and the process group that it leads. The calling process is spared."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                if process.pid != os.getpid():
                    process.kill()
    if pid != os.getpid():
        with suppress(OSError):  # the group holds the orphans, which are no longer its descendants
            os.killpg(pid, signal.SIGKILL)
