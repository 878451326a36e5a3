"""One bubblewrap sandbox that lasts for several commands."""

import asyncio
import logging
import marshal
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from paircost.trial.process.commands import Command, Exit, Supervisors, no_time_limit, wait_for_answer
from paircost.trial.sandbox.base import Confinement, SecondsLeft

_log = logging.getLogger(__name__)


class _Launchable(Protocol):
    folder: Path

    async def launch(
        self, job: Command, execute: Callable[[Command], Awaitable[Exit]], on_ready: Callable[[socket.socket], None]
    ) -> Exit: ...


@dataclass
class SharedNamespaces(Confinement):
    """Starts `inner` once, with the first command, and has its launcher run every command."""

    inner: _Launchable
    _launcher: asyncio.Future[socket.socket] = field(default_factory=asyncio.Future)
    _sandbox: asyncio.Task[Exit] | None = None
    _ancestors: list[int] = field(default_factory=list)

    async def _run(
        self, supervisors: Supervisors, job: Command, seconds_left: SecondsLeft, stop: asyncio.Event | None
    ) -> Exit:
        if self._sandbox is None:
            self._sandbox = self._start(supervisors)
        either: list[asyncio.Future[Any]] = [self._launcher, self._sandbox]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._sandbox.done():
            return Exit(start_fault=self._sandbox.result().start_fault or "The sandbox has ended.")
        _log.info("%s runs in %s: %s", job.label, job.cwd, job)
        try:
            channel = _send(self._launcher.result(), job)
        except OSError as error:
            return Exit(start_fault=str(error))

        def ask_to_stop() -> None:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_WR)

        with channel:
            if job.on_start:
                job.on_start(self._ancestors[0])
            timed_out, report = await wait_for_answer(channel.fileno(), ask_to_stop, seconds_left, stop), ""
            with suppress(OSError):
                report = channel.recv(4096).decode(errors="replace")
        return reported_exit(report, timed_out) or Exit(-signal.SIGKILL, timed_out)  # with the whole sandbox

    def _start(self, supervisors: Supervisors) -> asyncio.Task[Exit]:
        stop, errors = asyncio.Event(), self.inner.folder / "stderr"
        job = Command([], Path("/"), {}, errors, errors, "A shared sandbox", on_start=self._ancestors.append)

        async def run() -> Exit:
            errors.unlink(missing_ok=True)
            return await self.inner.launch(
                job, lambda confined: supervisors.run(confined, no_time_limit, stop), self._launcher.set_result
            )

        async def end() -> None:
            stop.set()
            await running

        running = asyncio.create_task(run())
        self.leftovers.push_async_callback(end)
        return running


def reported_exit(report: str, timed_out: bool) -> Exit | None:
    """Read a launcher's `exit STATUS` or `fault TEXT`."""
    kind, _, detail = report.partition(" ")
    if kind == "exit" and detail.removeprefix("-").isdecimal():
        return Exit(int(detail), timed_out)
    return Exit(start_fault=detail) if kind == "fault" else None


def _send(launcher: socket.socket, job: Command) -> socket.socket:
    """Give the launcher a command, and return the connection on which it will say how that ended."""
    with ExitStack() as stack:
        request = stack.enter_context(os.fdopen(os.memfd_create("command"), "w+b"))
        marshal.dump((list(job.argv), dict(job.env), str(job.cwd), job.leave_running), request)
        request.seek(0)
        streams = [
            stack.enter_context(path.open(mode))
            for path, mode in ((job.stdin, "rb"), (job.stdout, "ab"), (job.stderr, "ab"))
        ]
        channel, far_end = socket.socketpair()
        stack.enter_context(far_end)
        with ExitStack() as on_failure:
            on_failure.enter_context(channel)
            socket.send_fds(
                launcher, [b"C"], [far_end.fileno(), request.fileno(), *(each.fileno() for each in streams)]
            )
            on_failure.pop_all()
        return channel
