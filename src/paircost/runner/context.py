"""The services shared by all pairs of a run."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from paircost.errors import BadInputError
from paircost.meter.routes import Routes
from paircost.plan.loading import LoadedPlan
from paircost.record.rows import Start, Trial
from paircost.runner.backend import Backend
from paircost.runner.gateway.freeze import DeployedFreeze
from paircost.runner.gateway.hooks import Hooks
from paircost.runner.gateway.ledger import settle_unread_ledgers
from paircost.runner.gateway.tenants import Leases, Tenants
from paircost.runner.local.backend import LocalBackend
from paircost.runner.progress import Note
from paircost.runner.providers import ModelProvider, TrialKeys
from paircost.runner.requests import RunSettings
from paircost.runner.state import RunState

FIRST_WAIT_S = 5
GROWTH = 3
LONGEST_WAIT_S = 300


class Backoff:
    """How long each upstream is to be left alone. The wait grows with each refusal in a row."""

    def __init__(self) -> None:
        self._closed_until: dict[str, float] = {}
        self._refusals: Counter[str] = Counter()

    def limited(self, upstreams: Collection[str], retry_after_s: float | None) -> None:
        now = time.monotonic()
        for upstream in upstreams:
            closed_until = self._closed_until.get(upstream, 0)
            if closed_until <= now:  # trials that were refused together count once
                self._refusals[upstream] += 1
            own_wait_s = min(FIRST_WAIT_S * GROWTH ** (max(self._refusals[upstream], 1) - 1), LONGEST_WAIT_S)
            self._closed_until[upstream] = max(
                closed_until, now + (own_wait_s if retry_after_s is None else retry_after_s)
            )

    def succeeded(self, upstreams: Collection[str]) -> None:
        for upstream in upstreams:
            del self._refusals[upstream]

    def seconds_left(self, upstreams: Collection[str]) -> float:
        return max(0, *(self._closed_until.get(upstream, 0) - time.monotonic() for upstream in upstreams))

    async def wait(self, upstreams: Collection[str]) -> None:
        while seconds := self.seconds_left(upstreams):
            await asyncio.sleep(seconds)


@dataclass(frozen=True)
class RunContext(RunState):
    """A run's state, with the backend, routes, hooks and tenants that its pairs use."""

    start: Start
    backend: Backend
    routes: Mapping[str, Routes]  # by arm; with keys only if this machine has them
    trial_keys: TrialKeys
    hooks: Hooks | None  # None in a rehearsal that leaves them out
    leases: Leases
    deployed_freeze: DeployedFreeze | None
    backoff: Backoff
    answering_arms: set[str]  # those that have had a call answered, in any start
    note: Note

    def upstreams(self, workload: str, arm: str) -> set[str]:
        lease = self.leases.get((workload, arm))
        return {(lease and lease.upstream) or route.upstream for route in self.routes[arm].values()}


def open_backend(
    loaded: LoadedPlan,
    provider: ModelProvider,
    results: Path,
    cluster: str | None,
    frozen: Mapping[str, str],
    note: Note,
) -> AbstractAsyncContextManager[Backend]:
    """Open the cluster at an address, or else this machine. `frozen` holds the locked version of each client."""
    if cluster is None:
        return nullcontext(LocalBackend(loaded, provider, note))
    try:
        from paircost.runner.cluster.backend import open_cluster
    except ModuleNotFoundError as error:
        raise BadInputError(
            f"--cluster needs `{error.name}`. Install paircost with its extra, as in: pip install '.[cluster]'"
        ) from None
    return open_cluster(cluster, loaded, provider, results, frozen, note)


@asynccontextmanager
async def open_run_context(
    run_state: RunState, start: Start, provider: ModelProvider, backend: Backend, workloads: Sequence[str], note: Note
) -> AsyncIterator[RunContext]:
    loaded, plan, store = run_state.loaded, run_state.loaded.plan, run_state.store
    async with AsyncExitStack() as stack:
        provider, trial_keys = await stack.enter_async_context(provider.started(run_state.resources, plan))
        hooks = provider.hooks(loaded)
        leases: Leases = {}
        if hooks:
            tenants = Tenants(hooks, store, note, partial(settle_unread_ledgers, run_state, hooks))
            leases = await stack.enter_async_context(tenants.leased(workloads))
        provider.check_leases(leases)
        settings = RunSettings(
            workloads, run_state.lock.files, start.clients, leases, provider, plan.design.rate_limits
        )
        await stack.enter_async_context(backend.prepared(run_state, settings))
        yield RunContext(
            **vars(run_state),
            start=start,
            backend=backend,
            routes={arm: provider.routes(loaded, arm) for arm in plan.arms},
            hooks=hooks,
            leases=leases,
            deployed_freeze=DeployedFreeze(plan.freeze, hooks) if plan.freeze and hooks else None,
            trial_keys=trial_keys,
            backoff=Backoff(),
            answering_arms={arm for arm in plan.arms if any(each.turns for each in store.rows(Trial, arm=arm))},
            note=note,
        )
