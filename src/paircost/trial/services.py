"""Starting a task's services in a confinement, for an agent, a solution or a chain of gates."""

import asyncio
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from paircost.plan.background import OWN_VARIABLE, SERVICE_PORT, TaskService
from paircost.plan.commands import Invocation
from paircost.plan.tasks import Task
from paircost.trial.process.commands import Command, Exit, countdown
from paircost.trial.process.output import quoted_ending
from paircost.trial.process.ports import reserved_port
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import Confinement, SandboxSpec
from paircost.trial.service_files import ServiceFiles
from paircost.trial.workspace.workspace import Workspace
from paircost.util.threads import in_thread

_POLL_S = 0.05
_FIRST_PROBE_S = 2
_CHECKS_NOTHING = {"true", "sleep"}


class ServiceError(Exception):
    """A service did not become ready."""


class Services:
    """A task's services for one confinement. Open that with `confined`, and `start` them inside."""

    def __init__(self, resources: TrialResources, task: Task, workspace: Workspace) -> None:
        self._resources, self._task, self._workspace = resources, task, workspace
        self._in_namespaces = resources.sandbox.confines and sys.platform == "linux"  # with ports of its own
        self._stack = AsyncExitStack()
        self._files = ServiceFiles(workspace.work)
        self._ports: dict[str, int] = {}
        self._running: dict[str, asyncio.Task[Exit]] = {}
        self.env: dict[str, str] = {}  # what tells the agent and the gates where the services are

    @asynccontextmanager
    async def confined(self, spec: SandboxSpec) -> AsyncIterator[Confinement]:
        """Yield a confinement that has room for the services. They end with it, and their files go."""
        sandbox = self._resources.sandbox
        async with self._stack as stack:
            if services := self._task.services:
                stack.push_async_callback(in_thread, self._files.remove)
                if not self._in_namespaces and not all(each.takes_any_port for each in services):
                    await stack.enter_async_context(_turn_at_fixed_ports())
                self._ports = {each.name: stack.enter_context(reserved_port()) for each in services}
                commands = [command for each in services for command in (each.run, each.ready)]
                needed = (each.scripts if self._task.image else needed_files(each) for each in commands)
                readable = [*spec.readable, *(path for paths in needed for path in paths)]
                ports = [*spec.ports, *self._ports.values()]
                spec = replace(spec, readable=readable, ports=ports, shared=True, unprivileged=True)
            yield await stack.enter_async_context(sandbox.confine(spec))

    async def start(self, confinement: Confinement, env: Mapping[str, str], log_of: Callable[[str], Path]) -> None:
        """Start each service in turn, and wait until it is ready. Raise `ServiceError` if one does not get there."""
        if not self._task.services:
            return
        await in_thread(self._files.mark)
        for service in self._task.services:
            port = {SERVICE_PORT: str(self._ports[service.name])}
            self.env |= {name: _expanded(value, port) for name, value in service.env.items()}
            await self._start(service, confinement, {**env, **self.env, **port}, log_of(service.name))
        await in_thread(self._files.claim)
        self._stack.push_async_callback(in_thread, self._files.mark)  # Redis, for one, saves its data as it ends

    def crashes(self) -> list[str]:
        """Describe each service that has ended with an error."""
        ended = {name: running.result() for name, running in self._running.items() if running.done()}
        return [f"the service {name} {how}" for name, how in ended.items() if how.code != 0]

    async def _start(self, service: TaskService, confinement: Confinement, env: dict[str, str], log: Path) -> None:
        supervisors, probe_log = self._resources.supervisors, log.with_suffix(".ready.txt")

        def job(command: Invocation, output: Path, label: str) -> Command:
            return Command(command.argv, self._workspace.work, env | command.env, output, output, label)

        async def is_ready(seconds: float) -> bool:
            probe_log.unlink(missing_ok=True)
            probe = job(service.ready, probe_log, f"`ready` of the service {service.name}")
            # Its end must not take a daemon with it that the service has just started.
            probe = replace(probe, leave_running=self._in_namespaces)
            return (await confinement.run(supervisors, probe, countdown(seconds), crashed)).code == 0

        def failure(what: str) -> ServiceError:
            said = quoted_ending("It said", log) + quoted_ending("`ready` said", probe_log, 200)
            return ServiceError(f"The service {service.name} {what}.{said}")

        crashed = asyncio.Event()
        if {*service.ready.programs} - _CHECKS_NOTHING and await is_ready(_FIRST_PROBE_S):
            raise failure("was not started, because its `ready` passes without it. Another server may be in its place")
        starting = confinement.background(supervisors, job(service.run, log, f"The service {service.name}"))
        running = self._running[service.name] = await self._stack.enter_async_context(starting)
        running.add_done_callback(lambda task: None if _went_to_background(task) else crashed.set())
        left = countdown(service.ready_timeout_s)
        while not await is_ready(max(left(), _FIRST_PROBE_S)) and not crashed.is_set():
            if left() <= 0:
                raise failure(f"was not ready in {service.ready_timeout_s:g} s")
            await asyncio.sleep(_POLL_S)
        if crashed.is_set():
            raise failure(str(running.result()))
        probe_log.unlink(missing_ok=True)


def needed_files(command: Invocation) -> list[Path]:
    """Return what a sandbox must show for a command to start."""
    installed = (shutil.which(word) for word in command.programs if word.startswith("/") or "/" not in word)
    return [*command.scripts, *command.files, *(Path(path).absolute() for path in installed if path)]


def _went_to_background(running: asyncio.Task[Exit]) -> bool:
    return not running.cancelled() and not running.exception() and running.result().code == 0


def _expanded(text: str, values: Mapping[str, str]) -> str:
    return OWN_VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), text)


@asynccontextmanager
async def _turn_at_fixed_ports() -> AsyncIterator[None]:
    """Wait until no other trial of this user's has services on this machine's own ports."""
    path = Path(tempfile.gettempdir(), f"paircost-services-{os.getuid()}.lock")
    with os.fdopen(os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)) as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_POLL_S)
        yield
