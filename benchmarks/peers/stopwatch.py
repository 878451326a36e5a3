"""Runs a command, and writes to FILE what it and all its descendants used. Usage: stopwatch.py FILE COMMAND...

It is a small process of its own because Linux starts a child's peak memory at its parent's.
"""

import ctypes
import json
import os
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def main(file, *command):
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # or the CPU time of orphans would go uncounted
    started = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ)
    while (ended := os.wait())[0] != child:
        pass
    wall_s = time.perf_counter() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = {"wall_s": wall_s, "cpu_s": used.ru_utime + used.ru_stime, "process_mb": used.ru_maxrss * 1024 / 1e6}
    Path(file).write_text(json.dumps(figures))
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
