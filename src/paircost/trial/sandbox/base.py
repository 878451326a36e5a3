"""What a trial asks of a sandbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from paircost.meter.server import Meter
from paircost.trial.process.commands import Command, Exit, Supervisors, no_time_limit
from paircost.trial.sandbox.temporary import temporary_folder
from paircost.util import clock

_log = logging.getLogger(__name__)
SecondsLeft = Callable[[], float]


@dataclass(frozen=True)
class SandboxSpec:
    """What one agent, or one chain of gates, may touch, besides the system's programs."""

    writable: Path
    readable: Sequence[Path] = ()  # programs, scripts and whatever the arm exposes
    meter: Meter | None = None
    upstreams: Sequence[str] = ()  # where the meter sends calls; from now on no sandbox reaches these directly
    shared: bool = False  # whether its commands may run at once, and see each other's ports and processes
    ports: Sequence[int] = ()  # those that its programs listen on, where it has no network of its own
    unprivileged: bool = False  # whether root's commands are to see themselves as an ordinary user


@dataclass(kw_only=True)
class Confinement:
    """Runs commands within one `SandboxSpec`. With its defaults, it confines nothing."""

    env: dict[str, str] = field(default_factory=dict)
    refused_hosts: set[str] = field(default_factory=set)  # each as `allow_hosts` would name it
    prefix: Sequence[str] = ()  # goes before each command's arguments
    leave_running: bool = False  # as if every command had it
    leftovers: AsyncExitStack = field(default_factory=AsyncExitStack)  # closing it ends all that still runs

    async def run(
        self, supervisors: Supervisors, job: Command, seconds_left: SecondsLeft, stop: asyncio.Event | None = None
    ) -> Exit:
        """Run a command as `Supervisors.run` does, and log how it ended. Its environment must include `env`."""
        started = clock.now()
        job = replace(job, leave_running=True) if self.leave_running else job
        ended = await self._run(supervisors, job, seconds_left, stop)
        _log.info("%s %s after %.2f s", job.label, ended, clock.now() - started)
        return ended

    @asynccontextmanager
    async def background(self, supervisors: Supervisors, job: Command) -> AsyncIterator[asyncio.Task[Exit]]:
        """Run a command beside others until the block ends, and yield its task. The spec must be `shared`."""
        stop = asyncio.Event()
        running = asyncio.create_task(self.run(supervisors, replace(job, leave_running=True), no_time_limit, stop))
        try:
            yield running
        finally:
            stop.set()
            await running

    async def _run(
        self, supervisors: Supervisors, job: Command, seconds_left: SecondsLeft, stop: asyncio.Event | None
    ) -> Exit:
        return await supervisors.run(replace(job, argv=[*self.prefix, *job.argv]), seconds_left, stop, self.leftovers)


class Sandbox:
    """No sandbox at all. The real ones override `confine`."""

    name = "none"
    confines = False
    ends_all_processes = False  # whether nothing that a command started can outlive it

    @asynccontextmanager
    async def confine(self, spec: SandboxSpec) -> AsyncIterator[Confinement]:
        """Yield a confinement, in which any number of commands may run. None of their processes outlives it."""
        async with temporary_folder(spec.writable) as folder, AsyncExitStack() as leftovers:
            yield Confinement(env={"TMPDIR": str(folder)}, leftovers=leftovers)
