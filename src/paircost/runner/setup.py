"""Putting up what a run needs, and taking it down on every way out."""

import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from paircost.errors import BadInputError
from paircost.meter.accounts import Accounts
from paircost.meter.budget import Budget
from paircost.meter.proxy import Meter, running_meter
from paircost.meter.routes import Routes, is_local
from paircost.plan.lock import Lock
from paircost.plan.study import Study
from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.library import first_list_price
from paircost.record.folder import ResultsFolder
from paircost.record.recording import trial_spend
from paircost.record.rows import Call, LatePrice, Start, Trial
from paircost.record.store import Store
from paircost.rehearsal.provider import Provider, serving
from paircost.rehearsal.script import Script
from paircost.runner.arms import equip, provider_of
from paircost.runner.backoff import Backoff
from paircost.runner.freeze import DeployedFreeze, LocalFreeze
from paircost.runner.hooks import Hooks
from paircost.runner.proof import proof_for
from paircost.runner.rig import ReadyArm, Rig
from paircost.runner.stage import Stage
from paircost.runner.tenants import Leases, Tenants
from paircost.trial.bench import Bench
from paircost.trial.processes import Wardens
from paircost.trial.sandbox import working_sandbox
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.snapshots import Snapshots
from paircost.trial.trees import remove

_SCRATCH_PREFIX = "paircost-run-"


@asynccontextmanager
async def open_bench(study: Study, lock: Lock, results: Path, *, sandboxed: bool) -> AsyncIterator[Bench]:
    design = study.plan.design
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)).resolve()
    try:
        hidden = [study.folder, results, study.default_results, study.rehearsals, *study.hidden_paths]
        sandbox = await working_sandbox(hidden, design.allow_hosts, scratch) if sandboxed else Sandbox()
        snapshots = Snapshots(scratch / "inputs", {path: lock.files[study.shown(path)] for path in study.frozen_paths})
        with Wardens() as wardens:
            yield Bench(scratch, study.plan.limits, snapshots, wardens, sandbox)
    finally:
        remove(scratch)


@contextmanager
def scratch_on_record(folder: ResultsFolder, scratch: Path) -> Iterator[None]:
    """Remove what a killed runner left, and let the next start do the same for this one."""
    with suppress(OSError):
        if (left := Path(folder.scratch_note.read_text())).name.startswith(_SCRATCH_PREFIX):
            remove(left)
    folder.scratch_note.write_text(str(scratch))
    try:
        yield
    finally:
        folder.scratch_note.unlink(missing_ok=True)


def price_book(study: Study, lock: Lock, store: Store) -> PriceBook:
    recorded = {row.model: row.card for row in store.rows(LatePrice)}
    upstreams = dict.fromkeys(arm.upstream for arm in study.plan.arms.values())

    def look_up(model: str) -> PriceCard | None:
        if model in recorded:
            return recorded[model]
        card = first_list_price(model, lock.locked_at.date(), upstreams)
        if card:
            store.save(LatePrice(model=model, card=card))
        return card

    return PriceBook(lock.prices, look_up)


def budget_of(study: Study, store: Store) -> Budget:
    """As earlier starts left it."""
    budget = Budget(study.plan.limits.cap_usd)
    for trial in store.rows(Trial):
        calls = list(store.rows(Call, trial_id=trial.id))
        budget.spent += trial_spend(calls).held
        budget.headroom = max(
            [budget.headroom, *(call.reserved_usd - call.held_usd for call in calls if call.held_usd)]
        )
    return budget


@asynccontextmanager
async def open_rig(
    *,
    study: Study,
    lock: Lock,
    start: Start,
    folder: ResultsFolder,
    store: Store,
    bench: Bench,
    prices: PriceBook,
    budget: Budget,
    routes: Mapping[str, Routes] | None,
    workloads: Sequence[str],
    note: Callable[[str], None],
) -> AsyncIterator[Rig]:
    """With no `routes`, a rehearsal."""
    plan = study.plan
    async with AsyncExitStack() as stack:
        stage = None
        hooks: Hooks | None
        if routes is None:
            provider = await stack.enter_async_context(serving(Provider(Script())))
            stage = Stage(provider, bench, plan.design.seed)
            routes = dict.fromkeys(plan.arms, stage.routes())
            hooks = Hooks(study, env={"PAIRCOST_REHEARSAL_URL": provider.url}) if plan.rehearsal.hooks else None
        else:
            hooks = Hooks(study, {route.key for arm in routes.values() for route in arm.values() if route.key})
        equipment = {name: equip(study, name, bench.snapshots) for name in plan.arms}
        arms = {
            name: ReadyArm(each, routes[name], proof_for(each, equipment.values())) for name, each in equipment.items()
        }
        meter = await stack.enter_async_context(running_meter(Accounts(prices, budget, store.save)))
        leases = await stack.enter_async_context(Tenants(hooks, store, note).leased(workloads)) if hooks else {}
        await _preflight(meter, arms, leases, start.rehearsal)
        clients = [Path(equipment[name].program[0]) for name in start.clients]
        yield Rig(
            study=study,
            start=start,
            folder=folder,
            store=store,
            prices=prices,
            budget=budget,
            meter=meter,
            bench=bench,
            arms=arms,
            hooks=hooks,
            leases=leases,
            deployed_freeze=DeployedFreeze(plan.freeze, hooks) if plan.freeze and hooks else None,
            local_freeze=LocalFreeze(study, lock, start.clients, clients),
            stage=stage,
            backoff=Backoff(),
            note=note,
        )


async def _preflight(meter: Meter, arms: Mapping[str, ReadyArm], leases: Leases, rehearsal: bool) -> None:
    for (_workload, name), lease in leases.items():
        api = provider_of(arms[name].equipment.arm) or "anthropic"
        route = lease.applied_to(arms[name].routes)[api]
        if rehearsal and not is_local(route.upstream):
            raise BadInputError(f"arms.{name}.setup gave the upstream {route.upstream}. A rehearsal stays on loopback.")
        if route.key and (fault := await meter.knock(route, api)):
            raise BadInputError(f"arms.{name}: the tenant {lease.tenant} failed its preflight. {fault}")
