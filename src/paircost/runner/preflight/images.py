"""Proving that each arm's client starts in a task's image, whose libraries it runs on."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from paircost.agents import AGENTS
from paircost.agents.base import ResolvedArm
from paircost.errors import BadInputError
from paircost.meter.server import Meter
from paircost.plan.tasks import Task
from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, countdown
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import SandboxSpec

_TIMEOUT_S = 120


@dataclass
class ClientsInImages:
    """Asks each client for its version, once in each image."""

    resources: TrialResources
    meter: Meter
    arms: Mapping[str, ResolvedArm]
    _started: set[tuple[str, ...]] = field(default_factory=set)  # each an image's digest and a command

    async def prove(self, task: Task) -> None:
        if task.image is None:
            return
        digest = self.resources.images.digests[task.image.name]
        for name, arm in self.arms.items():
            if AGENTS[arm.arm.agent].program and (key := (digest, *arm.program)) not in self._started:
                if fault := await self._fault(task, arm):
                    raise BadInputError(
                        f"arms.{name}: its client does not start in the image {task.image.name}. It runs on the "
                        f"image's C library, which must be of the kind that it was built for. {fault}"
                    )
                self._started.add(key)

    async def _fault(self, task: Task, arm: ResolvedArm) -> str | None:
        resources = self.resources.for_task(task)
        async with (
            resources.workspace(secrets.token_hex(8), task) as workspace,
            resources.sandbox.confine(SandboxSpec(workspace.root, arm.readable, self.meter)) as confinement,
        ):
            output, env = workspace.root / "version.txt", workspace.environment() | confinement.env
            job = Command([*arm.program, "--version"], workspace.work, env, output, output, "A client")
            ended = await confinement.run(resources.supervisors, job, countdown(_TIMEOUT_S))
            return None if ended.code == 0 else f"It {ended}. {tail_of(output, 300)}".strip()
