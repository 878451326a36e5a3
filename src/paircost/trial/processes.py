"""Running a command under a warden, so that its whole process tree has ended when the call returns."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from paircost.errors import StoppedEarlyError
from paircost.trial import warden
from paircost.trial.threads import in_thread


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdout: Path
    stderr: Path
    stdin: Path = Path(os.devnull)


@dataclass(frozen=True)
class Exit:
    code: int | None = None
    timed_out: bool = False
    start_fault: str | None = None


def countdown(seconds: float) -> Callable[[], float]:
    deadline = time.monotonic() + seconds
    return lambda: deadline - time.monotonic()


class _Warden:
    """The runner's end of one warden."""

    def __init__(self) -> None:
        self.connection, far_end = socket.socketpair()
        with far_end:
            # In a session of its own, so that it outlives a signal sent to the runner's whole group.
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", warden.__file__, str(far_end.fileno()), *sys.path],
                env={},
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    async def run(self, job: Job, seconds_left: Callable[[], float], stop: asyncio.Event | None) -> Exit:
        loop, descriptor, answered = asyncio.get_running_loop(), self.connection.fileno(), asyncio.Event()
        folder, *streams = (str(path.absolute()) for path in (job.cwd, job.stdin, job.stdout, job.stderr))
        warden.send(descriptor, (list(job.argv), dict(job.env), folder, streams))
        loop.add_reader(descriptor, answered.set)
        stopping = asyncio.create_task(self._cut_short_on(stop)) if stop else None
        try:
            while not answered.is_set() and (seconds := seconds_left()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await answered.wait()
        finally:
            if stopping:
                stopping.cancel()
            timed_out = not answered.is_set() and not (stop and stop.is_set())
            try:
                if not answered.is_set():
                    self._cut_short()
                    await answered.wait()
            finally:
                loop.remove_reader(descriptor)
        answer = warden.receive(descriptor)
        return Exit(answer, timed_out) if isinstance(answer, int) else Exit(start_fault=str(answer))

    async def _cut_short_on(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self._cut_short()

    def _cut_short(self) -> None:
        with suppress(ConnectionError):  # its end is closed, which counts as an answer
            warden.send(self.connection.fileno(), None)


class Wardens:
    """As many wardens as there have been commands at once."""

    def __init__(self) -> None:
        self._all: list[_Warden] = []
        self._idle: list[_Warden] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        for each in self._all:
            each.connection.close()
        for each in self._all:
            each.process.wait()

    async def run(self, job: Job, seconds_left: Callable[[], float], stop: asyncio.Event | None = None) -> Exit:
        """Run until the command exits, `stop` is set, or no time is left. The time left may grow meanwhile."""
        chosen = self._idle.pop() if self._idle else await in_thread(self._start_one)
        try:
            ended = await chosen.run(job, seconds_left, stop)
        except (EOFError, ConnectionError):
            raise StoppedEarlyError("The process that watched over a trial was killed.") from None
        self._idle.append(chosen)
        return ended

    def _start_one(self) -> _Warden:
        self._all.append(started := _Warden())
        return started
