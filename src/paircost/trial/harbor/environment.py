"""One run of a Harbor task: a single layer that lasts from the agent's start to the end of the tests."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.harbor import HarborTask, Healthcheck, Phase
from paircost.plan.harbor_pool import TEST_SCRIPT
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.harbor.hosts import TaskHosts
from paircost.trial.harbor.saved_layer import save_layer
from paircost.trial.harbor.work_folder import WorkFolder
from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, Exit, countdown
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import Sandbox, SandboxSpec
from paircost.trial.sandbox.host_files import ASIDE
from paircost.trial.sandbox.image import ImageConfinement, ImageSandbox, LayerError
from paircost.trial.sandbox.layer_changes import LayerChanges
from paircost.trial.workspace.workspace import Workspace
from paircost.util import clock
from paircost.util.threads import in_thread

_IDLE = "sleep infinity"
_LOG_FOLDERS = ("/logs/agent", "/logs/artifacts", "/logs/verifier")


@dataclass
class HarborEnvironment(Sandbox):
    """A sandbox whose one confinement stays open, with all that runs in it, until `stack` closes."""

    resources: TrialResources
    task: Task
    harbor: HarborTask
    sandbox: ImageSandbox
    workspace: Workspace
    stack: AsyncExitStack
    _open: ImageConfinement | None = None

    name = "bubblewrap"
    confines = True

    @property
    def workdir(self) -> str:
        return self.harbor.workdir or self.sandbox.image.workdir

    @cached_property
    def work_folder(self) -> WorkFolder:
        return WorkFolder(self.sandbox.image, self.workdir, self.workspace.work)

    @asynccontextmanager
    async def confine(self, spec: SandboxSpec) -> AsyncIterator[ImageConfinement]:
        yield await self.started(spec)

    async def started(self, spec: SandboxSpec | None = None) -> ImageConfinement:
        """Return the confinement. The first call starts it as the agent is to find it."""
        if self._open:
            return self._open
        changes = LayerChanges()
        changes.make_folders(_LOG_FOLDERS)
        await in_thread(partial(self.work_folder.add_changes, changes))
        await self._start_entrypoint(confinement := await self._start(spec, changes))
        return confinement

    async def restore(self, layer: Path) -> None:
        """Start from a saved layer alone. It has what the start added, but for what the agent deleted of that."""
        await (await self._start(None, LayerChanges())).unpack(layer)

    async def _start(self, spec: SandboxSpec | None, changes: LayerChanges) -> ImageConfinement:
        confined = self.sandbox.confine(spec or SandboxSpec(self.workspace.root), changes)
        self._open = confinement = await self.stack.enter_async_context(confined)
        confinement.leave_running, confinement.aliases = True, {str(self.workspace.work): self.workdir}
        self._enter(confinement, self.harbor.agent)
        return confinement

    async def run_solution(self, solution: Path, folder: TrialFolder) -> Exit:
        changes = LayerChanges()
        changes.copy(await in_thread(lambda: self.resources.snapshots.of(solution)), "/solution")
        await (await self.started()).change(changes)
        env = {"DEBIAN_FRONTEND": "noninteractive"} | self.harbor.agent.env | self.harbor.solution_env
        seconds = self.resources.limits.trial_timeout_s
        return await self._shell("The solution", "/solution/solve.sh", env, folder.stderr, folder.stderr, seconds)

    async def save(self, folder: TrialFolder) -> None:
        """Keep what has changed since the image, before the tests change more."""
        confinement = await self.started()
        left_running = True
        with suppress(LayerError):  # the sandbox has died, and the tests will say so
            left_running = bool(await confinement.processes() - {_IDLE, f"sh -c {_IDLE}"})
        files = confinement.inner.files
        mounted = {
            ASIDE,
            "/dev",
            "/proc",
            "/sys",
            str(self.workspace.root),
            *files.mounts,
            *files.links,
            *self.sandbox.removed_skills,
        }
        await in_thread(partial(save_layer, confinement.inner.upper, mounted, folder, left_running=left_running))

    async def run_tests(self, output: Path, errors: Path, closed_hosts: Collection[str] = ()) -> Exit:
        """Add the tests, and the skills that they may import, and run them. The reward is in `verifier_folder`."""
        confinement, changes = await self.started(), LayerChanges()
        tests = await in_thread(lambda: self.resources.snapshots.of(Path(str(self.task.oracle)), check_again=True))
        planted = [] if self.sandbox.image.locate("/tests").exists() else ["/tests"]
        changes.delete(planted)
        changes.make_folders(["/logs/verifier"])
        for skill in self.sandbox.removed_skills:
            changes.copy(self.sandbox.image.locate(skill), skill)
        changes.copy(tests, "/tests")
        await confinement.change(changes)
        self._enter(confinement, self.harbor.tests, closed_hosts)
        confinement.action = "judge"
        seconds = self.resources.limits.gate_timeout_s
        return await self._shell("The tests", TEST_SCRIPT, self.harbor.tests.env, output, errors, seconds)

    def _enter(self, confinement: ImageConfinement, phase: Phase, closed_hosts: Collection[str] = ()) -> None:
        """Give later commands a phase's user and network."""
        egress, plan = confinement.egress, self.sandbox.host.hosts
        confinement.user = phase.user or self.sandbox.image.user
        egress.rules = TaskHosts(plan, phase.hosts, closed_hosts, beyond_the_plan=phase.beyond_the_plan)
        egress.refused.clear()
        egress.unreachable.clear()

    async def _start_entrypoint(self, confinement: ImageConfinement) -> None:
        """Start the image's entrypoint as Harbor does, and wait for the task's healthcheck."""
        image, output, agent = self.sandbox.image, confinement.inner.folder / "startup", confinement.user
        confinement.user = image.user
        if image.entrypoint:
            command = shlex.join([*image.entrypoint, "sh", "-c", _IDLE]) + " &"
            await self._shell("The entrypoint", command, self.harbor.agent.env, output, output, 60)
        if (check := self.harbor.healthcheck) and not await self._becomes_healthy(check, output):
            raise BadInputError(f"The healthcheck of {self.task.id} did not pass. {tail_of(output, 300)}".strip())
        confinement.user = agent

    async def _becomes_healthy(self, check: Healthcheck, output: Path) -> bool:
        """Try the check often, for as long as Harbor's slower tries would last."""
        deadline = clock.now() + check.start_period_sec + check.interval_sec * max(0, check.retries - 1)
        while True:
            is_last = clock.now() >= deadline
            env = self.harbor.agent.env
            ended = await self._shell("The healthcheck", check.command, env, output, output, check.timeout_sec)
            if ended.code == 0 or is_last:
                return ended.code == 0
            await asyncio.sleep(min(check.interval_sec, 0.25))

    async def _shell(
        self, label: str, command: str, env: Mapping[str, str], output: Path, errors: Path, seconds: float
    ) -> Exit:
        confinement, image = await self.started(), self.sandbox.image
        argv = ["bash" if image.has_program("bash") else "sh", "-c", command]
        job = Command(argv, Path(self.workdir), {**image.env, **env, **confinement.env}, output, errors, label)
        return await confinement.run(self.resources.supervisors, job, countdown(seconds))


@asynccontextmanager
async def harbor_environment(
    resources: TrialResources, task: Task, workspace: Workspace
) -> AsyncIterator[HarborEnvironment]:
    resources = resources.for_task(task)
    assert task.harbor
    assert isinstance(resources.sandbox, ImageSandbox)
    async with AsyncExitStack() as stack:
        yield HarborEnvironment(resources, task, task.harbor, resources.sandbox, workspace, stack)
