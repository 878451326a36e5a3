"""Everything about a plan that can be tried free of charge."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from paircost.errors import PaircostError
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock, make_lock
from paircost.plan.starter import PLACEHOLDER_MODELS
from paircost.plan.tasks import Task
from paircost.pricing.book import PriceBook
from paircost.runner.client_check import ClientStart, start_clients
from paircost.runner.preflight.arms import checked_routes, resolve_arm
from paircost.runner.preflight.clients import client_versions, missing_tools
from paircost.runner.preflight.gate_proof import Proof, gate_fault
from paircost.runner.preflight.locking import checked_lock, refuse_other_clients
from paircost.runner.preflight.prover import describe_fault
from paircost.runner.preflight.screening import screen
from paircost.runner.preflight.upstreams import refuse_unreachable
from paircost.runner.progress import Note, logged
from paircost.runner.resources import open_resources
from paircost.runner.scheduling.forecast import Forecast, forecast
from paircost.sources.frame import TrialFrame
from paircost.trial.resources import TrialResources
from paircost.util.jobs import for_each


@dataclass
class CheckResult:
    """What `paircost check` found."""

    passed: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    starts: list[ClientStart] = field(default_factory=list)

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Record an error as a fault and carry on, so that it does not hide the next."""
        try:
            yield
        except PaircostError as error:
            self.faults.append(str(error))


async def check_plan(loaded: LoadedPlan, prior: TrialFrame | None, note: Note) -> CheckResult:
    screen(loaded)
    locked = checked_lock(loaded, {})
    lock = locked or make_lock(loaded, {})
    result = CheckResult(passed=[f"The plan is valid, and {'matches its lock' if locked else 'not yet locked'}."])
    versions = dict[str, str]()
    with result.trying():
        versions = client_versions(loaded)
        refuse_other_clients(lock.clients, versions)
        result.passed += [f"{arm} has its client, version {version}." for arm, version in versions.items()]
    async with AsyncExitStack() as stack:
        resources = None
        if loaded.plan.design.sandbox == "auto":
            with result.trying():
                resources = await stack.enter_async_context(
                    open_resources(loaded, lock, loaded.default_results, sandboxed=True)
                )
                result.passed.append(f"The sandbox, {resources.sandbox.name}, passed its self-test.")
        resources = resources or await stack.enter_async_context(
            open_resources(loaded, lock, loaded.default_results, sandboxed=False)
        )
        for name in loaded.plan.arms:
            with result.trying():
                resolve_arm(loaded, name, resources.snapshots)
        if not result.faults:
            with result.trying():
                logged(note)("Starting each arm's client.")
                result.starts = await start_clients(loaded, lock, resources, versions)
            result.faults += [f"arms.{start.trial.arm}: {start.fault}" for start in result.starts if start.fault]
        for name, arm in loaded.plan.arms.items():
            with result.trying():
                checked_routes(loaded, name)
            if arm.model in PLACEHOLDER_MODELS:
                result.passed.append(f"{name} is a placeholder, which can only rehearse.")
                continue
            with result.trying():
                await refuse_unreachable(name, arm)
        for workload in loaded.tasks:
            if missing := missing_tools(loaded, workload):
                result.faults += missing
                continue
            logged(note)(f"Proving the gates of {workload}.")
            await _prove_gates(result, resources, loaded, workload)
    _forecast(result, loaded, lock, prior)
    result.faults = list(dict.fromkeys(result.faults))
    return result


async def _prove_gates(result: CheckResult, resources: TrialResources, loaded: LoadedPlan, workload: str) -> None:
    faults_before, tasks = len(result.faults), loaded.tasks[workload]

    async def prove(task: Task) -> None:
        if fault := await gate_fault(resources, Proof(task)):
            result.faults.append(describe_fault(loaded, workload, task, fault))

    await for_each(tasks, prove, loaded.plan.design.concurrency)
    if len(result.faults) == faults_before:
        untouched = "may pass" if any(task.passes_untouched for task in tasks) else "fail"
        solved = "pass on the solution" if tasks[0].solution else "cannot be proved to pass, with no `solution`"
        result.passed.append(
            f"{workload}: the gates {untouched} on the untouched fixture, answer the same twice, and {solved}."
        )


def _forecast(result: CheckResult, loaded: LoadedPlan, lock: Lock, prior: TrialFrame | None) -> None:
    prices, cap = PriceBook(lock.prices), loaded.plan.limits.cap_usd
    result.forecasts = {name: forecast(loaded, name, prior, prices) for name in loaded.tasks}
    total = Decimal(0)
    for name, each in result.forecasts.items():
        pairs = loaded.pairs(name) + loaded.plan.design.warmup
        total += each.least_usd_per_pair * (1 if loaded.plan.design.stopping == "race" else pairs)
        result.passed.append(each.describe(name, pairs))
    if total > cap:
        result.faults.append(f"The forecast, ${total:.2f}, is over the cap of ${cap:.2f}, so `run` would not start.")
