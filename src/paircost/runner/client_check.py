"""Starting each arm's client against the rehearsal provider, to see what it loads and sends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from paircost.agents import AGENTS
from paircost.agents.project import settings_in
from paircost.meter.budget import Budget
from paircost.meter.call_log import LocalCallLog
from paircost.meter.pricer import CallPricer
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock
from paircost.plan.tasks import Task
from paircost.pricing.card import PriceCard
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Trial
from paircost.rehearsal.provider import Provider, serving
from paircost.rehearsal.script import Script
from paircost.runner.local.backend import open_executor
from paircost.runner.providers import ScriptedProvider
from paircost.runner.requests import RunSettings, TrialOutput, TrialRequest
from paircost.runner.state import PriceConfig
from paircost.trial.resources import TrialResources
from paircost.util.jobs import for_each

_LONGEST_S = 300


@dataclass
class ClientStart:
    """One short session of an arm's client, in one workload's fixture."""

    workload: str
    trial: Trial
    fault: str | None
    first_request_tokens: int | None  # by the rehearsal provider's count
    card: PriceCard | None


async def start_clients(
    loaded: LoadedPlan, lock: Lock, resources: TrialResources, clients: Mapping[str, str]
) -> list[ClientStart]:
    """Start each client in each of the user's own fixtures. A `command` is left out: it may never take an answer."""
    arms = [name for name in loaded.plan.arm_order if loaded.plan.arms[name].agent != "command"]
    jobs = [(workload, arm) for workload in _workloads_to_try(loaded) for arm in arms]
    if not jobs:
        return []
    limits = {"trial_timeout_s": min(resources.limits.trial_timeout_s, _LONGEST_S), "trial_cap_usd": None}
    resources = replace(resources, limits=resources.limits.model_copy(update=limits))
    upstreams = [arm.upstream for arm in loaded.plan.arms.values()]
    prices = PriceConfig(lock.prices, {}, lock.locked_at.date(), upstreams).book(_forget)
    pricer = CallPricer(prices, LocalCallLog(Budget(None, Decimal(0)), _forget))
    folder, outputs = ResultsFolder(resources.scratch / "check"), dict[tuple[str, str], TrialOutput]()
    async with serving(Provider(Script())) as server:
        settings = RunSettings(
            [], lock.files, clients, {}, ScriptedProvider(server.url), loaded.plan.design.rate_limits
        )
        async with open_executor(loaded, resources, settings, pricer, folder, _forget) as executor:

            async def start(job: tuple[str, str]) -> None:
                workload, name = job
                arm, task = loaded.plan.arms[name], _without_gates(loaded.tasks[workload][0])
                trial = Trial(attempt_id="", arm=name, position=0, model=arm.model)
                with server.playing(Script(AGENTS[arm.agent].sample_steps)) as key:
                    request = partial(TrialRequest, tree=None, handover=None, key=key, arm_has_answered=False)
                    outputs[job] = await executor.run(request(trial, workload, task))

            await for_each(jobs, start, loaded.plan.design.concurrency)
    starts = []
    for workload, name in jobs:
        output = outputs[workload, name]
        usages = [usage for call in output.calls if not call.subagent for usage in call.usage]
        # A proxy may make a small call of its own first.
        first = next((usage for usage in usages if 2 * usage.tokens.prompt > usages[-1].tokens.prompt), None)
        first = first if loaded.plan.arms[name].proxy else next(iter(usages), None)
        tokens, card = (first.tokens.prompt, prices.card(first.model)) if first else (None, None)
        starts.append(ClientStart(workload, output.trial, _fault_in(loaded, output), tokens, card))
    return starts


def _workloads_to_try(loaded: LoadedPlan) -> list[str]:
    own = {
        tasks[0].fixture: name
        for name, tasks in reversed(loaded.tasks.items())
        if not loaded.plan.workloads[name].builtin
    }
    return [name for name in loaded.tasks if name in own.values()] or [*loaded.tasks][:1]


def _without_gates(task: Task) -> Task:
    return replace(task, prompts=task.prompts[:1], oracle=None, solution=None, gates={})


def _fault_in(loaded: LoadedPlan, output: TrialOutput) -> str | None:
    if output.faults:
        return " ".join(fault.detail.removeprefix("This was not the declared arm: ") for fault in output.faults)
    if output.trial.ending == "timeout":
        return "its client did not finish a session of a few steps in time."
    # Such a plugin may start all the same, with some of its tools broken.
    for name in loaded.plan.arms[output.trial.arm].plugins if output.trial.refused_hosts else ():
        plugin = loaded.locate(name)
        if settings_in(plugin / "package.json").get("dependencies") and not (plugin / "node_modules").exists():
            return f"the plugin {name} lacks its packages, and no trial can download them. Give the arm an `install`."
    return None


def _forget(_row: object) -> None:
    """Keep no record."""
