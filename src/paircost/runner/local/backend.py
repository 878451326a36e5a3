"""Making this machine ready for trials, whether it runs them all or is one worker of many."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from paircost.errors import BadInputError
from paircost.meter.pricer import CallPricer
from paircost.meter.server import Meter, running_meter
from paircost.plan.loading import LoadedPlan
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Trial
from paircost.runner.gateway.tenants import Leases
from paircost.runner.local.arm_proof import proof_for
from paircost.runner.local.executor import LocalExecutor, ReadyArm
from paircost.runner.local.freeze import LocalFreeze
from paircost.runner.preflight.arms import resolve_arm, vendor_of
from paircost.runner.preflight.clients import find_program, ready_clients
from paircost.runner.preflight.gate_proof import GateFault, Proof, gate_fault
from paircost.runner.progress import Note
from paircost.runner.providers import ModelProvider
from paircost.runner.requests import RunSettings
from paircost.runner.state import RunState
from paircost.trial.process.open_files import most_trials_at_once
from paircost.trial.resources import TrialResources
from paircost.util.jobs import for_each


class LocalBackend:
    """Runs every trial on this machine."""

    sandbox = None
    _executor: LocalExecutor

    def __init__(self, loaded: LoadedPlan, provider: ModelProvider, note: Note) -> None:
        design = loaded.plan.design
        self._concurrency = min(design.concurrency, most_trials_at_once(sandboxed=design.sandbox == "auto"))
        if self._concurrency < design.concurrency:
            note(f"The limit on open files allows {self._concurrency} pairs at once. To raise it, see `ulimit -Hn`.")
        self.clients = ready_clients(loaded)
        for name in loaded.plan.arms:
            find_program(loaded, name)
        provider.require_keys(loaded)

    def concurrency(self) -> int:
        return self._concurrency

    async def gate_fault(self, run_state: RunState, proof: Proof) -> GateFault | None:
        return await gate_fault(run_state.resources, proof)

    @asynccontextmanager
    async def prepared(self, run_state: RunState, settings: RunSettings) -> AsyncIterator[None]:
        pricer = CallPricer(run_state.prices, run_state.call_log)
        resources, folder = run_state.resources, run_state.folder
        async with open_executor(
            run_state.loaded, resources, settings, pricer, folder, run_state.store.save
        ) as executor:
            self._executor = executor
            yield

    def acquire(self) -> AbstractAsyncContextManager[LocalExecutor]:
        return nullcontext(self._executor)


@asynccontextmanager
async def open_executor(
    loaded: LoadedPlan,
    resources: TrialResources,
    settings: RunSettings,
    pricer: CallPricer,
    folder: ResultsFolder,
    save: Callable[[Trial], None],
) -> AsyncIterator[LocalExecutor]:
    routes = settings.provider.routes
    resolved = {name: resolve_arm(loaded, name, resources.snapshots) for name in loaded.plan.arms}
    arms = {
        name: ReadyArm(each, routes(loaded, name), proof_for(each, resolved.values()))
        for name, each in resolved.items()
    }
    freeze = LocalFreeze(loaded, settings.files, settings.clients)
    async with running_meter(pricer) as meter:
        await _try_tenants(meter, arms, settings.leases)
        executor = LocalExecutor(resources, meter, arms, settings, freeze, folder, save)
        tasks = {task.image.name: task for tasks in loaded.tasks.values() for task in tasks if task.image}
        here = [tasks[name] for name in resources.images.digests]
        await for_each(here, executor.clients_in_images.prove, loaded.plan.design.concurrency)
        yield executor


async def _try_tenants(meter: Meter, arms: Mapping[str, ReadyArm], leases: Leases) -> None:
    for (_workload, name), lease in leases.items():
        api = vendor_of(arms[name].resolved.arm) or "anthropic"
        route = lease.applied_to(arms[name].routes)[api]
        if route.key and (fault := await meter.check_route(route, api)):
            raise BadInputError(f"arms.{name}: the tenant {lease.tenant} failed its preflight. {fault}")
