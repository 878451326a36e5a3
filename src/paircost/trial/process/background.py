"""Telling whether the jobs that a client waits for after its answer are still at work, or only wait themselves."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from paircost.trial.process.connections import open_descriptors, tcp_sockets
from paircost.util import clock

SERVER_QUIET_S = 5
OTHER_QUIET_S = 60
LONGEST_WAIT_S = 570  # at 600, Claude Code stops its jobs and pays for a call about that
_WORKING_CPU_SHARE = 0.1
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class _Sample:
    at: float
    cpu_s: dict[int, float]  # by process
    output_bytes: int


class BackgroundJobs:
    """Samples the jobs that a client waits for: the processes that write to each output file, and their descendants."""

    def __init__(self, ancestor: int, output_names: Collection[str]) -> None:
        self._ancestor = ancestor
        self._started = clock.now()
        self._worked_at = dict.fromkeys(output_names, self._started)
        self._samples: dict[str, _Sample] = {}

    @property
    def idle_s(self) -> float:
        """Time since any job last worked."""
        return clock.now() - max(self._worked_at.values())

    def will_not_end(self, seconds_left: float) -> bool:
        """Take a sample, and return whether there is nothing more to wait for."""
        if (wait_left := LONGEST_WAIT_S - (clock.now() - self._started)) <= 0:
            return True
        try:
            writers = _writers(psutil.Process(self._ancestor), self._worked_at)
            waiting = [self._only_waits(name, writers[name], min(seconds_left, wait_left)) for name in self._worked_at]
        except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):  # one has just ended, so look again
            return False
        return all(waiting)

    def _only_waits(self, name: str, writers: dict[psutil.Process, str], seconds_left: float) -> bool:
        """Return whether one job has been idle for long enough to give up on it."""
        processes = {each for writer in writers for each in (writer, *writer.children(recursive=True))}
        processes = {each for each in processes if each.status() != psutil.STATUS_ZOMBIE}
        sleeps = [left for each in processes if (left := _sleep_left(each)) is not None]
        endless = any(left > seconds_left for left in sleeps) or any(map(_serves, processes))
        outputs = [f"/proc/{writer.pid}/root{path}" if psutil.LINUX else path for writer, path in writers.items()]
        size = Path(outputs[0]).stat().st_size if outputs else 0
        now = _Sample(clock.now(), {each.pid: sum(each.cpu_times()[:4]) for each in processes}, size)
        before, self._samples[name] = self._samples.get(name, now), now
        if (
            any(left <= seconds_left for left in sleeps)
            or now.cpu_s.keys() != before.cpu_s.keys()
            or sum(now.cpu_s.values()) - sum(before.cpu_s.values()) > _WORKING_CPU_SHARE * (now.at - before.at)
            or any(each.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP) for each in processes)
            or (not endless and now.output_bytes != before.output_bytes)
        ):
            self._worked_at[name] = now.at
        return now.at - self._worked_at[name] >= (SERVER_QUIET_S if endless else OTHER_QUIET_S)


def _writers(ancestor: psutil.Process, names: Collection[str]) -> dict[str, dict[psutil.Process, str]]:
    """Return, for each file's name, the processes that print to it and its path."""
    found: dict[str, dict[psutil.Process, str]] = {name: {} for name in names}
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error, OSError):
            for path in _printed_to(process):
                found.get(Path(path).name, {})[process] = path
    return found


def _printed_to(process: psutil.Process) -> list[str]:
    if psutil.LINUX:  # psutil leaves out a file that is not at the same path outside the sandbox
        return [str(Path(f"/proc/{process.pid}/fd/{number}").readlink()) for number in (1, 2)]
    return [file.path for file in process.open_files() if file.fd in (1, 2)]


def _sleep_left(process: psutil.Process) -> float | None:
    """Return how long a `sleep` command has to go."""
    match process.cmdline():
        case [program, "inf" | "infinity"] if Path(program).name == "sleep":
            return float("inf")
        case [program, length] if Path(program).name == "sleep":
            if found := re.fullmatch(r"(\d*\.?\d+)([smhd]?)", length):
                slept = clock.now() + clock.time_away() - process.create_time()
                return float(found[1]) * _SECONDS_IN[found[2]] - slept
    return None


def _serves(process: psutil.Process) -> bool:
    """Return whether a process listens on a port or, on Linux, watches files."""
    with suppress(psutil.AccessDenied, PermissionError):
        watches = psutil.LINUX and "anon_inode:inotify" in open_descriptors(process)
        return watches or any(each.listens for each in tcp_sockets(process))
    return False
