"""Running a command under a warden, so that its whole process tree has ended when the call returns."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Self, TypeVar

from paircost.errors import StoppedEarlyError

_WARDEN = Path(__file__).with_name("warden.py")

T = TypeVar("T")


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


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish the work even if the caller is cancelled meanwhile, and only then pass the cancellation on."""
    running = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


async def in_thread(work: Callable[[], T]) -> T:
    """Do file work off the meter's loop, and never let clean-up race it."""
    return await to_the_end(asyncio.get_running_loop().run_in_executor(None, work))


class _Warden:
    def __init__(self) -> None:
        self.connection, far_end = Pipe()
        with far_end:
            # In a session of its own, so that it outlives a signal sent to the runner's whole group.
            self.process = subprocess.Popen(
                [sys.executable, "-P", _WARDEN, str(far_end.fileno())],
                env={"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"},
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    async def has_answer(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.connection.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self.connection.fileno())


class Wardens:
    """As many wardens as there have been commands at once."""

    def __init__(self) -> None:
        self._all: list[_Warden] = []
        self._idle: list[_Warden] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        for warden in self._all:
            warden.connection.close()
        for warden in self._all:
            warden.process.wait()

    async def run(self, job: Job, seconds_left: Callable[[], float], stop: asyncio.Event | None = None) -> Exit:
        """Run until the command exits, `stop` is set, or no time is left. The time left may grow meanwhile."""
        if not self._idle:
            self._all.append(_Warden())
            self._idle.append(self._all[-1])
        warden = self._idle.pop()
        answered = asyncio.create_task(warden.has_answer())
        stopped = asyncio.create_task((stop or asyncio.Event()).wait())
        try:
            paths = {name: str(getattr(job, name)) for name in ("cwd", "stdin", "stdout", "stderr")}
            warden.connection.send({"argv": list(job.argv), "env": dict(job.env), **paths})
            try:
                while not answered.done() and not stopped.done() and (timeout := seconds_left()) > 0:
                    await asyncio.wait([answered, stopped], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            finally:
                cut_short = not answered.done()
                if cut_short:
                    warden.connection.send(None)
                    await answered
            answer = warden.connection.recv()
        except (EOFError, ConnectionError):
            raise StoppedEarlyError("The process that watched over a trial was killed.") from None
        finally:
            timed_out = not stopped.done()
            answered.cancel()
            stopped.cancel()
        self._idle.append(warden)
        return Exit(start_fault=answer) if isinstance(answer, str) else Exit(answer, cut_short and timed_out)
