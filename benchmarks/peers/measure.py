"""Time and memory of one command."""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_EVERY_S = 0.5


@dataclass(frozen=True)
class Used:
    wall_s: float
    cpu_s: float
    process_mb: float  # the kernel's own peak for the largest process, which is the harness
    running_mb: float | None  # the highest sample of the harness's own size while it had commands running
    tree_mb: float | None  # the highest sample of the whole tree's PSS; None if it ended before the first


def measure(command, folder, env):
    """Runs in `folder`, and leaves what the command printed in its output.txt."""
    stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), "used.json", *command]
    samples, own = [], []
    with (
        (folder / "output.txt").open("w") as output,
        psutil.Popen(stopwatch, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as watch,
    ):
        while (status := _status_or_none(watch)) is None:
            samples.append(sum(map(_pss_mb, watch.children(recursive=True))))
            own += filter(None, map(_mb_while_running, watch.children()))
    if status:
        sys.exit(f"{command[0]} exited with {status}:\n{(folder / 'output.txt').read_text()[-3000:]}")
    return Used(
        **json.loads((folder / "used.json").read_text()),
        running_mb=max(own, default=None),
        tree_mb=max(samples, default=None),
    )


def _status_or_none(process):
    with suppress(psutil.TimeoutExpired):
        return process.wait(_SAMPLE_EVERY_S)
    return None


def _mb_while_running(process):
    with suppress(psutil.Error):
        megabytes = process.memory_info().rss / 1e6
        return megabytes if process.children() else None
    return None


def _pss_mb(process):
    with suppress(psutil.Error):
        return process.memory_full_info().pss / 1e6
    return 0
