"""One start in a results folder: its record, resources, prices and budget."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from typing import Any

from paircost.meter.budget import Budget
from paircost.meter.call_log import LocalCallLog
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock
from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.library import first_list_price
from paircost.record.folder import ResultsFolder
from paircost.record.recording import trial_spend
from paircost.record.rows import Call, LatePrice, Start, Trial
from paircost.record.store import Store
from paircost.runner.preflight.locking import valid_measured_pairs
from paircost.runner.progress import Note
from paircost.runner.resources import open_resources
from paircost.runner.shared_cap import SharedCap
from paircost.trial.resources import TrialResources
from paircost.util.logs import logging_to

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PriceConfig:
    """All that decides a run's prices, in a form that can be sent to a worker."""

    locked: Mapping[str, PriceCard]
    late: Mapping[str, PriceCard]  # of models that the lock does not name, as earlier starts fixed them
    locked_on: date
    upstreams: list[str | None]

    def book(self, keep: Callable[[LatePrice], None]) -> PriceBook:
        def look_up(model: str) -> PriceCard | None:
            if model in self.late:
                return self.late[model]
            card = first_list_price(model, self.locked_on, self.upstreams)
            if card:
                keep(LatePrice(model=model, card=card))
            return card

        return PriceBook(self.locked, look_up)


@dataclass(frozen=True)
class RunState:
    """What is open while `run`, `grind` or `score` works in a results folder."""

    loaded: LoadedPlan
    lock: Lock
    folder: ResultsFolder
    store: Store
    resources: TrialResources
    price_config: PriceConfig
    prices: PriceBook
    budget: Budget
    call_log: LocalCallLog
    cap: SharedCap | None

    def show_notes(self, note: Note) -> None:
        """Say what this start leaves out of its trials, and what was spent before it in other folders."""
        if left_out := self.loaded.left_out:
            note(left_out)
        if self.cap:
            self.cap.show_earlier_spend(note)

    def record_start(self, sandbox: str | None = None, **facts: Any) -> Start:
        """Record this start. `sandbox` is that of the workers, if trials run elsewhere."""
        start = Start(
            version=version("paircost"),
            plan_path=os.path.relpath(self.loaded.path, self.folder.path.resolve()),
            lock_hash=self.lock.hash,
            lock=self.lock.model_dump(mode="json"),
            pairs_before=valid_measured_pairs(self.store),
            sandbox=sandbox or self.resources.sandbox.name,
            **facts,
        )
        self.store.save(start)
        _log.info(
            "Start %s: lock %s, sandbox %s, $%.4f spent", start.id, self.lock.hash, start.sandbox, self.budget.spent
        )
        if self.cap:
            self.cap.begin(start)
        return start


@asynccontextmanager
async def open_run_state(
    loaded: LoadedPlan, lock: Lock, folder: ResultsFolder, *, sandboxed: bool, cap: SharedCap | None = None
) -> AsyncIterator[RunState]:
    """Claim a results folder, and open its record and its log. Give `cap` if real money will be spent."""
    loaded.refuse_as_results(folder.path)
    async with open_resources(loaded, lock, folder.path, sandboxed=sandboxed) as resources:
        with cap.claim(folder) if cap else nullcontext(), folder.claim() as store, logging_to(folder.log):
            late = {row.model: row.card for row in store.rows(LatePrice)}
            upstreams = list(dict.fromkeys(None if arm.provider else arm.upstream for arm in loaded.plan.arms.values()))
            price_config = PriceConfig(lock.prices, late, lock.locked_at.date(), upstreams)
            budget = _budget_of(loaded, store)
            prices, call_log = price_config.book(store.save), LocalCallLog(budget, store.save)
            async with cap.charged_to(budget, store) if cap else nullcontext():
                yield RunState(loaded, lock, folder, store, resources, price_config, prices, budget, call_log, cap)


def _budget_of(loaded: LoadedPlan, store: Store) -> Budget:
    """Rebuild the budget from the spend that earlier starts recorded."""
    budget = Budget(loaded.plan.limits.cap_usd)
    for trial in store.rows(Trial):
        calls = list(store.rows(Call, trial_id=trial.id))
        budget.spent += trial_spend(calls).held
        budget.headroom = max(
            [budget.headroom, *(call.reserved_usd - call.held_usd for call in calls if call.held_usd)]
        )
    return budget
