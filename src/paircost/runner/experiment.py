"""A run from its first check to its last pair."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

from paircost.errors import StoppedEarlyError
from paircost.meter.budget import Budget
from paircost.plan.lock import Lock, make_lock
from paircost.plan.study import Study
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Attempt, Start, now
from paircost.record.store import Store
from paircost.runner.arms import routes_of
from paircost.runner.clients import check_arms, client_versions, find_program
from paircost.runner.forecast import Forecast, forecast, load_prior
from paircost.runner.lanes import Lane
from paircost.runner.locking import (
    checked_lock,
    lock_in_git,
    refuse_other_clients,
    refuse_other_experiment,
    require_lock_in_git,
    valid_measured_pairs,
)
from paircost.runner.progress import Watcher
from paircost.runner.schedule import chosen_workloads
from paircost.runner.scheduler import Scheduler, out_of_time
from paircost.runner.setup import budget_of, open_bench, open_rig, price_book, scratch_on_record
from paircost.runner.smoke import smoke


@dataclass(frozen=True)
class RunOptions:
    out: Path | None = None
    only: Sequence[str] = ()
    deadline_s: float | None = None
    smoke: bool = False
    prior_from: Sequence[Path] = ()
    rehearse: bool = False


class Experiment:
    """Making one checks everything that can be checked for free, and writes nothing."""

    def __init__(self, study: Study, options: RunOptions) -> None:
        self._deadline = None if options.deadline_s is None else time.monotonic() + options.deadline_s
        self._study = study
        self._options = options
        self._workloads = chosen_workloads(study, options.only)
        check_arms(study)
        for name in study.plan.arms:
            find_program(study, name)
        self._clients = client_versions(study)
        self._stored_lock = None if options.rehearse else checked_lock(study, self._clients)
        self._lock = self._stored_lock or make_lock(study, self._clients)
        self._routes = None if options.rehearse else {name: routes_of(study, name) for name in study.plan.arms}
        self._prior = load_prior(options.prior_from)
        rehearsals = study.rehearsals / f"{study.plan.name}-{now():%Y%m%d-%H%M%S-%f}"
        self.folder = ResultsFolder(options.out or (rehearsals if options.rehearse else study.default_results))
        study.refuse_inside_frozen(self.folder.path)

    async def run(self, watcher: Watcher, register: Callable[[Study, Lock], None]) -> None:
        """`register` writes the lock of a plan that has none."""
        study, lock, folder = self._study, self._lock, self.folder
        sandboxed = study.plan.design.sandbox == "auto"
        async with open_bench(study, lock, folder.path.resolve(), sandboxed=sandboxed) as bench:
            with folder.claim() as store, scratch_on_record(folder, bench.scratch):
                starts = list(store.rows(Start))
                refuse_other_experiment(starts, lock, self._options.rehearse, folder.path)
                if starts and starts[-1].lock_hash == lock.hash:
                    refuse_other_clients(starts[-1].clients, self._clients)
                prices, budget = price_book(study, lock, store), budget_of(study, store)
                forecasts = {name: forecast(study, name, self._prior, prices) for name in self._workloads}
                lanes = self._lanes(store, forecasts)
                _hold_forecast_to_cap(lanes, forecasts, budget, watcher)
                start = self._start(store, bench.sandbox.name, watcher, register)
                unfinished = [lane.workload for lane in lanes if lane.pending]
                async with open_rig(
                    study=study,
                    lock=lock,
                    start=start,
                    folder=folder,
                    store=store,
                    bench=bench,
                    prices=prices,
                    budget=budget,
                    routes=self._routes,
                    workloads=unfinished,
                    note=watcher.note,
                ) as rig:
                    try:
                        async with asyncio.timeout_at(self._deadline):
                            if self._options.smoke and unfinished:
                                await smoke(rig, unfinished[0])
                            await Scheduler(rig, lanes, watcher, self._deadline).run()
                    except TimeoutError:
                        raise out_of_time() from None

    def _lanes(self, store: Store, forecasts: Mapping[str, Forecast]) -> list[Lane]:
        lanes = [Lane(self._study, name, forecasts[name].usd_per_pair) for name in self._workloads]
        for lane in lanes:
            lane.resume(store, (each for each in store.rows(Attempt, workload=lane.workload) if each.role != "smoke"))
        return lanes

    def _start(self, store: Store, sandbox: str, watcher: Watcher, register: Callable[[Study, Lock], None]) -> Start:
        committed = pushed = False
        if not self._options.rehearse:
            if self._stored_lock is None:
                register(self._study, self._lock)
                watcher.note(f"Locked {self._study.path.name} as {self._lock.hash[:12]}.")
            committed, pushed = lock_in_git(self._study)
            require_lock_in_git(self._study, committed, pushed)
        start = Start(
            version=version("paircost"),
            rehearsal=self._options.rehearse,
            lock_hash=self._lock.hash,
            lock=self._lock.model_dump(mode="json"),
            pairs_before=valid_measured_pairs(store),
            lock_committed=committed,
            lock_pushed=pushed,
            clients=self._clients,
            sandbox=sandbox,
        )
        store.save(start)
        return start


def _hold_forecast_to_cap(
    lanes: Sequence[Lane], forecasts: Mapping[str, Forecast], budget: Budget, watcher: Watcher
) -> None:
    """Only a forecast from priors can refuse a start. A run's own pairs are weighed one at a time."""
    from_priors = Decimal(0)
    for lane in (lane for lane in lanes if lane.pending):
        pairs, prior = len(lane.pending), forecasts[lane.workload]
        if lane.finished and lane.usd_per_pair is not None:
            watcher.note(f"Forecast: {lane.workload} ${lane.usd_per_pair * pairs:.2f} for the {pairs} pairs left.")
        else:
            from_priors += prior.least_usd_per_pair * pairs
            watcher.note(prior.describe(lane.workload, pairs))
    if from_priors and from_priors > budget.left:
        raise StoppedEarlyError(
            f"Not started: the forecast is ${from_priors:.2f}, and ${budget.left:.2f} of the cap is left. "
            "Plan fewer pairs, choose workloads with --only, or raise `cap_usd`."
        )
