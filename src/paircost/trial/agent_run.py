"""Running an agent on a task's prompts, behind the meter."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from paircost.agents import AGENTS
from paircost.agents.base import ClientLog, LaunchContext
from paircost.agents.environment import meter_variables
from paircost.agents.reserved import is_reserved
from paircost.meter.server import Meter
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.agent_watch import AgentWatch
from paircost.trial.arm_proxy import ArmProxy
from paircost.trial.process.commands import Command, Exit, countdown
from paircost.trial.process.ports import reserved_port
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import Confinement, SandboxSpec
from paircost.trial.services import ServiceError, Services
from paircost.trial.workspace.workspace import Workspace
from paircost.util import clock
from paircost.util.threads import in_thread

_LEAST_WAIT_FOR_CALLS_S = 30
_WAIT_WHEN_INTERRUPTED_S = 2


@dataclass(frozen=True)
class AgentRun:
    """How an agent's work on all of a task's prompts went."""

    ended: Exit
    duration_s: float
    log: ClientLog
    prompts_sent: int
    refused_hosts: list[str]
    long_pause_s: float | None
    proxy_fault: str | None = None
    service_fault: str | None = None


async def run_agent(
    resources: TrialResources,
    meter: Meter,
    launch_context: LaunchContext,
    workspace: Workspace,
    folder: TrialFolder,
    task: Task,
    extra_env: Mapping[str, str],
) -> AgentRun:
    """Run the agent on each prompt. On return its processes are gone, its key is dead, and its calls are settled."""
    session, resolved = launch_context.session, launch_context.resolved
    spec = agent_spec(meter, launch_context, workspace, task)
    services, proxy = Services(resources, task, workspace), None
    workspace.disk.results = folder.path
    meter.connect(session)
    try:
        async with AsyncExitStack() as stack:
            if resolved.proxy:
                proxy = ArmProxy(
                    resolved.proxy, stack.enter_context(reserved_port()), meter.url, session, folder.path / "proxy.txt"
                )
                spec = replace(spec, shared=True, ports=[proxy.port])
                launch_context = replace(launch_context, meter_url=proxy.url)  # the client never learns the meter's
            AGENTS[resolved.arm.agent].prepare(launch_context)
            confinement = await stack.enter_async_context(services.confined(spec))
            workspace.disk.may_be_full()  # notes the free space at the start
            env = workspace.environment() | confinement.env
            await services.start(confinement, env, lambda name: folder.path / f"service-{name}.txt")
            if proxy and resolved.arm.proxy:
                timeout_s = min(resolved.arm.proxy.ready_timeout_s, resources.limits.trial_timeout_s)
                env = workspace.environment() | resolved.arm.env | confinement.env
                await stack.enter_async_context(
                    proxy.running(confinement, resources.supervisors, workspace, env, timeout_s)
                )
            if proxy and proxy.fault:
                ran = _never_started(folder, proxy.fault)
            else:
                prompts = _Prompts(resources, launch_context, workspace, folder, confinement)
                of_services = {name: value for name, value in services.env.items() if not is_reserved(name)}
                ran = await prompts.send(task, of_services | dict(extra_env), proxy.failed if proxy else None)
            if proxy:
                await proxy.until_quiet()
            if workspace.disk.filled:
                await in_thread(partial(workspace.discard_work, folder))
            await meter.disconnect(session, max(_LEAST_WAIT_FOR_CALLS_S, resources.limits.trial_timeout_s))
    except ServiceError as error:
        return replace(_never_started(folder, str(error)), service_fault=str(error))
    finally:
        await meter.disconnect(session, _WAIT_WHEN_INTERRUPTED_S)
    if workspace.disk.filled and session.stop and session.stop.reason == "record":
        session.stop = None  # the record lacked the space that is now free again
    log = await in_thread(prompts.read_log) if ran.prompts_sent else ran.log
    if proxy and resolved.arm.proxy and not ran.ended.start_fault:
        proxy.judge(confinement.refused_hosts, resolved.arm.proxy.works_without)
    refused = sorted(confinement.refused_hosts)
    return replace(ran, log=log, refused_hosts=refused, proxy_fault=proxy.fault if proxy else None)


def agent_spec(meter: Meter, launch_context: LaunchContext, workspace: Workspace, task: Task) -> SandboxSpec:
    """Return what an arm's agent may touch."""
    resolved = launch_context.resolved
    upstreams = [route.upstream for route in launch_context.session.routes.values()]
    return SandboxSpec(workspace.root, [*resolved.readable, *task.dependencies], meter, upstreams)


def _never_started(folder: TrialFolder, cause: str) -> AgentRun:
    folder.answer.touch()
    return AgentRun(Exit(start_fault=cause), 0, ClientLog(), 0, [], None)


@dataclass
class _Prompts:
    """Gives a client a task's prompts, one after another."""

    resources: TrialResources
    context: LaunchContext
    workspace: Workspace
    folder: TrialFolder
    confinement: Confinement
    outputs: list[Path] = field(default_factory=list)

    async def send(self, task: Task, extra_env: dict[str, str], proxy_failed: asyncio.Event | None) -> AgentRun:
        """Run the client on each prompt, until one fails. The last one's output is left unread."""
        session, arm, workspace = self.context.session, self.context.resolved.arm, self.workspace
        agent, log, folder = AGENTS[arm.agent], ClientLog(), self.folder
        started, left = clock.now(), countdown(self.resources.limits.trial_timeout_s)
        watch = AgentWatch(workspace, session, left, proxy_failed)
        temporary = {name: value for name, value in self.confinement.env.items() if name == "TMPDIR"}
        for turn, prompt in enumerate(task.prompts, 1):
            launch = agent.launch(self.context, prompt, log.sessions[-1] if log.sessions else None)
            env = workspace.environment() | temporary | launch.env | arm.env | extra_env
            env |= {name: value for name, value in self.confinement.env.items() if name not in temporary}
            env |= meter_variables(self.context.meter_url, session)
            self.outputs.append(output := folder.stdout(turn))
            label = f"Trial {session.trial_id}: the agent, on prompt {turn},"
            job = Command(launch.argv, workspace.work, env, output, folder.stderr, label, task.prompts)
            if launch.stdin:
                job = replace(job, stdin=folder.stdin(turn))
                job.stdin.write_text(launch.stdin, encoding="utf-8")
            ended = await watch.run(self.confinement, self.resources.supervisors, job, agent.lingering(output))
            duration_s = max(0, clock.now() - started - session.waited_s - watch.idle_s)
            await workspace.check_disk()
            if ended.code != 0 or session.stop or workspace.disk.filled or turn == len(task.prompts):
                break
            log = await in_thread(self.read_log)
        return AgentRun(ended, duration_s, log, len(self.outputs), [], watch.long_pause_s)

    def read_log(self) -> ClientLog:
        self.outputs[-1].touch()  # a command that could not start may have left none
        log = AGENTS[self.context.resolved.arm.agent].read(self.context, self.outputs)
        self.folder.answer.write_bytes(log.answer.encode(errors="replace"))
        return log
