"""Everything that stands ready while a run goes on."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from paircost.agents.base import Equipment
from paircost.errors import BadInputError
from paircost.meter.accounts import Accounts
from paircost.meter.proxy import Meter, running_meter
from paircost.meter.routes import Routes, is_local
from paircost.record.rows import Start
from paircost.rehearsal.provider import Provider, serving
from paircost.rehearsal.script import Script
from paircost.runner.arms import equip, provider_of
from paircost.runner.backoff import Backoff
from paircost.runner.freeze import DeployedFreeze, LocalFreeze
from paircost.runner.hooks import Hooks
from paircost.runner.ledger import settle_unread_ledgers
from paircost.runner.proof import ArmProof, proof_for
from paircost.runner.session import Session
from paircost.runner.stage import Stage
from paircost.runner.tenants import Leases, Tenants


@dataclass(frozen=True)
class ReadyArm:
    equipment: Equipment
    routes: Routes
    proof: ArmProof


@dataclass(frozen=True)
class Rig(Session):
    start: Start
    meter: Meter
    arms: Mapping[str, ReadyArm]
    hooks: Hooks | None  # None in a rehearsal that leaves them out
    leases: Leases
    deployed_freeze: DeployedFreeze | None
    local_freeze: LocalFreeze
    stage: Stage | None
    backoff: Backoff
    note: Callable[[str], None]


@asynccontextmanager
async def open_rig(
    session: Session,
    start: Start,
    routes: Mapping[str, Routes] | None,
    workloads: Sequence[str],
    note: Callable[[str], None],
) -> AsyncIterator[Rig]:
    """With no `routes`, a rehearsal."""
    study, store, bench = session.study, session.store, session.bench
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
        meter = await stack.enter_async_context(running_meter(Accounts(session.prices, session.budget, store.save)))
        leases: Leases = {}
        if hooks:
            catch_up = partial(settle_unread_ledgers, session, hooks, equipment)
            leases = await stack.enter_async_context(Tenants(hooks, store, note, catch_up).leased(workloads))
        await _preflight(meter, arms, leases, start.rehearsal)
        clients = [Path(equipment[name].program[0]) for name in start.clients]
        yield Rig(
            **vars(session),
            start=start,
            meter=meter,
            arms=arms,
            hooks=hooks,
            leases=leases,
            deployed_freeze=DeployedFreeze(plan.freeze, hooks) if plan.freeze and hooks else None,
            local_freeze=LocalFreeze(study, session.lock, start.clients, clients),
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
