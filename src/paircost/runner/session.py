"""One start in a results folder: its record, bench, prices and budget, taken down on every way out."""

import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from paircost.meter.budget import Budget
from paircost.plan.lock import Lock
from paircost.plan.study import Study
from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.library import first_list_price
from paircost.record.folder import ResultsFolder
from paircost.record.recording import trial_spend
from paircost.record.rows import Call, LatePrice, Start, Trial
from paircost.record.store import Store
from paircost.runner.locking import valid_measured_pairs
from paircost.trial.bench import Bench
from paircost.trial.processes import Wardens
from paircost.trial.sandbox import is_installed, working_sandbox
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.snapshots import Snapshots
from paircost.trial.trees import remove

_SCRATCH_PREFIX = "paircost-run-"


@dataclass(frozen=True)
class Session:
    study: Study
    lock: Lock
    folder: ResultsFolder
    store: Store
    bench: Bench
    prices: PriceBook
    budget: Budget

    def record_start(self, **facts: Any) -> Start:
        start = Start(
            version=version("paircost"),
            plan_path=os.path.relpath(self.study.path, self.folder.path.resolve()),
            lock_hash=self.lock.hash,
            lock=self.lock.model_dump(mode="json"),
            pairs_before=valid_measured_pairs(self.store),
            sandbox=self.bench.sandbox.name,
            **facts,
        )
        self.store.save(start)
        return start


@asynccontextmanager
async def open_session(
    study: Study, lock: Lock, folder: ResultsFolder, *, rehearsal: bool = False
) -> AsyncIterator[Session]:
    study.refuse_as_results(folder.path)
    # In a rehearsal the built-in agent runs only the script's own commands, so it can do without.
    harmless = rehearsal and all(arm.agent == "shell" for arm in study.plan.arms.values())
    sandboxed = study.plan.design.sandbox == "auto" and (is_installed() or not harmless)
    async with open_bench(study, lock, folder.path.resolve(), sandboxed=sandboxed) as bench:
        with folder.claim() as store, _scratch_on_record(folder, bench.scratch):
            yield Session(study, lock, folder, store, bench, _price_book(study, lock, store), _budget_of(study, store))


@asynccontextmanager
async def open_bench(study: Study, lock: Lock, results: Path, *, sandboxed: bool) -> AsyncIterator[Bench]:
    design = study.plan.design
    upstreams = [arm.upstream for arm in study.plan.arms.values() if arm.upstream]
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)).resolve()
    try:
        hidden = [study.folder, results, study.default_results.parent, study.rehearsals, *study.private_paths]
        hidden += [study.path, study.lock_path, study.registration_path]
        sandbox = await working_sandbox(hidden, design.allow_hosts, scratch, upstreams) if sandboxed else Sandbox()
        snapshots = Snapshots(scratch / "inputs", {path: lock.files[study.shown(path)] for path in study.frozen_paths})
        with Wardens() as wardens:
            yield Bench(scratch, study.plan.limits, snapshots, wardens, sandbox)
    finally:
        remove(scratch)


@contextmanager
def _scratch_on_record(folder: ResultsFolder, scratch: Path) -> Iterator[None]:
    """Remove what a killed runner left, and let the next start do the same for this one."""
    with suppress(OSError):
        if (left := Path(folder.scratch_note.read_text())).name.startswith(_SCRATCH_PREFIX):
            remove(left)
    folder.scratch_note.write_text(str(scratch))
    try:
        yield
    finally:
        folder.scratch_note.unlink(missing_ok=True)


def _price_book(study: Study, lock: Lock, store: Store) -> PriceBook:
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


def _budget_of(study: Study, store: Store) -> Budget:
    """As earlier starts left it."""
    budget = Budget(study.plan.limits.cap_usd)
    for trial in store.rows(Trial):
        calls = list(store.rows(Call, trial_id=trial.id))
        budget.spent += trial_spend(calls).held
        budget.headroom = max(
            [budget.headroom, *(call.reserved_usd - call.held_usd for call in calls if call.held_usd)]
        )
    return budget
