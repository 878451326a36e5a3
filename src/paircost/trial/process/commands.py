"""Running a command under a supervisor, so that its whole process tree has ended when the call returns."""

import asyncio
import logging
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from paircost.errors import StoppedEarlyError
from paircost.trial.process import open_files, supervisor
from paircost.util import clock
from paircost.util.threads import in_thread

_log = logging.getLogger(__name__)
_PIPE_BYTES = 2**16
_IMPORT_ROOT = str(Path(__file__).parents[3])


@dataclass(frozen=True)
class Command:
    """A program to run, with its folder, environment and streams."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdout: Path
    stderr: Path
    label: str = "Command"  # names it in the log
    prompts: Sequence[str] = ()  # kept out of the log
    stdin: Path = Path(os.devnull)
    on_start: Callable[[int], None] | None = None  # is given the process from which all of the command's descend
    leave_running: bool = False  # whether what it starts lives on until its confinement ends

    def __str__(self) -> str:
        """Return the command line without any prompt, be it the task's or the value of an option such as `--prompt`."""
        shown = [*self.argv]
        for place, word in enumerate(self.argv):
            if word.startswith("--") and word.partition("=")[0].endswith("prompt"):
                hidden = place if "=" in word else place + 1
                shown[hidden : hidden + 1] = ["[prompt]"]
            for prompt in filter(None, self.prompts):
                shown[place] = shown[place].replace(prompt, "[prompt]")
        return shlex.join(shown)


@dataclass(frozen=True)
class Exit:
    """How a command ended. A negative `code` is a signal."""

    code: int | None = None
    timed_out: bool = False
    start_fault: str | None = None

    def __str__(self) -> str:
        if self.start_fault:
            return f"could not start ({self.start_fault})"
        return "timed out" if self.timed_out else f"exited with {self.code}"


def countdown(seconds: float) -> Callable[[], float]:
    """Return a function that gives what is left of `seconds`."""
    deadline = clock.now() + seconds
    return lambda: deadline - clock.now()


async def wait_for_answer(
    descriptor: int, ask_to_stop: Callable[[], None], seconds_left: Callable[[], float], stop: asyncio.Event | None
) -> bool:
    """Wait until a command's status can be read, and return whether it ran out of time.

    On a time-out, a stop or a cancellation, this asks for the command's end, and waits for that.
    """
    loop, answered = asyncio.get_running_loop(), asyncio.Event()

    async def ask_on(event: asyncio.Event) -> None:
        await event.wait()
        ask_to_stop()

    loop.add_reader(descriptor, answered.set)
    stopping = asyncio.create_task(ask_on(stop)) if stop else None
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
                ask_to_stop()
                await answered.wait()
        finally:
            loop.remove_reader(descriptor)
    return timed_out


def no_time_limit() -> float:
    return 86_400  # asked again when it has passed


class _Supervisor:
    """The runner's end of the connection to one supervisor process."""

    def __init__(self, errors: int) -> None:
        self.connection, far_end = socket.socketpair()
        script = [sys.executable, "-I", "-S", "-X", "utf8", supervisor.__file__]
        with far_end:
            # In a session of its own, so that it outlives a signal sent to the runner's whole group.
            self.process = subprocess.Popen(
                [*script, str(open_files.USERS_LIMIT), *sys.path, _IMPORT_ROOT],
                env={},
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )

    async def run(self, job: Command, seconds_left: Callable[[], float], stop: asyncio.Event | None) -> Exit:
        descriptor = self.connection.fileno()
        folder, *streams = (str(path.absolute()) for path in (job.cwd, job.stdin, job.stdout, job.stderr))
        supervisor.send(descriptor, (list(job.argv), dict(job.env), folder, streams, job.leave_running))
        if job.on_start:
            job.on_start(self.process.pid)
        timed_out = await wait_for_answer(descriptor, self._ask_to_stop, seconds_left, stop)
        answer = supervisor.receive(descriptor)
        return Exit(answer, timed_out) if isinstance(answer, int) else Exit(start_fault=str(answer))

    def close(self) -> None:
        """End the supervisor, and whatever its command left running."""
        self.connection.close()
        self.process.wait()

    def _ask_to_stop(self) -> None:
        with suppress(ConnectionError):  # its end is closed, which counts as an answer
            supervisor.send(self.connection.fileno(), None)


class Supervisors:
    """A pool of supervisor processes, which grows to the number of commands that run at once."""

    def __init__(self) -> None:
        self._all: list[_Supervisor] = []
        self._idle: list[_Supervisor] = []
        self._last_error = ""  # several may end for the same reason

    def __enter__(self) -> Self:
        open_files.raise_limit()
        self._errors = os.pipe()  # one for all, since each descriptor counts
        for end in self._errors:
            os.set_blocking(end, False)
        return self

    def __exit__(self, *_exception: object) -> None:
        for each in self._all:
            each.connection.close()
        for each in self._all:
            each.process.wait()
        self._read_errors()
        for end in self._errors:
            os.close(end)

    async def run(
        self,
        job: Command,
        seconds_left: Callable[[], float],
        stop: asyncio.Event | None = None,
        leftovers: AsyncExitStack | None = None,
    ) -> Exit:
        """Run until the command exits, `stop` is set, or no time is left. The time left may grow meanwhile.

        What a job may leave running is ended when `leftovers` closes.
        """
        _log.info("%s runs in %s: %s", job.label, job.cwd, job)
        chosen = self._idle.pop() if self._idle else await in_thread(self._start_one)
        if job.leave_running and leftovers:
            leftovers.callback(self._all.remove, chosen)
            leftovers.push_async_callback(in_thread, chosen.close)
        try:
            ended = await chosen.run(job, seconds_left, stop)
        except (EOFError, ConnectionError):
            raise StoppedEarlyError(await in_thread(lambda: self._how_it_ended(chosen))) from None
        if not job.leave_running:
            self._idle.append(chosen)
        return ended

    def _start_one(self) -> _Supervisor:
        self._all.append(started := _Supervisor(self._errors[1]))
        return started

    def _how_it_ended(self, lost: _Supervisor) -> str:
        code = lost.process.wait()
        self._read_errors()
        how = f"was killed by signal {-code}" if code < 0 else f"failed with exit status {code}"
        return f"The process that supervised a trial {how}. {self._last_error}".strip()

    def _read_errors(self) -> None:
        with suppress(BlockingIOError):
            text = os.read(self._errors[0], _PIPE_BYTES).decode(errors="replace").strip()
            _log.info("A supervisor printed: %s", text)
            self._last_error = text.rpartition("\n")[2]
