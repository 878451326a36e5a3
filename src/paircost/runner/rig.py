"""Everything that stands ready while a run goes on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from paircost.agents.base import Equipment
from paircost.meter.budget import Budget
from paircost.meter.proxy import Meter
from paircost.meter.routes import Routes
from paircost.plan.study import Study
from paircost.pricing.book import PriceBook
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Start
from paircost.record.store import Store
from paircost.runner.backoff import Backoff
from paircost.runner.freeze import DeployedFreeze, LocalFreeze
from paircost.runner.hooks import Hooks
from paircost.runner.proof import ArmProof
from paircost.runner.stage import Stage
from paircost.runner.tenants import Leases
from paircost.trial.bench import Bench


@dataclass(frozen=True)
class ReadyArm:
    equipment: Equipment
    routes: Routes
    proof: ArmProof


@dataclass(frozen=True)
class Rig:
    study: Study
    start: Start
    folder: ResultsFolder
    store: Store
    prices: PriceBook
    budget: Budget
    meter: Meter
    bench: Bench
    arms: Mapping[str, ReadyArm]
    hooks: Hooks | None  # None in a rehearsal that leaves them out
    leases: Leases
    deployed_freeze: DeployedFreeze | None
    local_freeze: LocalFreeze
    stage: Stage | None
    backoff: Backoff
    note: Callable[[str], None]
