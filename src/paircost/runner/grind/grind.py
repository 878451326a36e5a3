"""A grind from its first check to its last try. It is registered nowhere, so its plan may change between starts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paircost.errors import BadInputError, PaircostError, some, suggest
from paircost.plan.ladder import Ladder, Rung, read_ladder
from paircost.plan.lock import Lock, make_lock
from paircost.plan.study import Study, load_study
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Draft, Start
from paircost.runner.arms import routes_of
from paircost.runner.clients import ready_clients
from paircost.runner.grind.bank import Bank, branch_of, private_excludes
from paircost.runner.grind.banking import Banker
from paircost.runner.grind.grinder import Grinder
from paircost.runner.grind.pace import POLL_S
from paircost.runner.grind.trees import Tree
from paircost.runner.interrupts import deadline_after, until
from paircost.runner.locking import last_start, refuse_other_kind
from paircost.runner.progress import Watcher
from paircost.runner.rig import open_rig
from paircost.runner.screening import screen
from paircost.runner.session import Session, open_session


@dataclass(frozen=True)
class GrindOptions:
    ladder: Path | None = None
    deadline_s: float | None = None
    rehearse: bool = False
    watch: bool = False
    retry: Sequence[str] | None = None  # tasks of the backlog to feed back in; empty for all of them


def pool_of(study: Study) -> str:
    pools = [name for name, workload in study.plan.workloads.items() if workload.tasks]
    chosen = study.plan.grind and study.plan.grind.workload
    if not pools:
        raise BadInputError("workloads: a grind needs a pool, a workload with `tasks`.")
    if chosen and chosen not in pools:
        raise BadInputError(f"grind.workload: `{chosen}` is not a pool. {suggest(chosen, pools)}")
    if not chosen and len(pools) > 1:
        raise BadInputError(f"grind.workload: say which pool to grind: {some(pools)}.")
    pool = chosen or pools[0]
    if len({task.fixture for task in study.tasks[pool]}) > 1:
        raise BadInputError(f"workloads.{pool}.fixture: a grind banks into one tree, so its tasks share one fixture.")
    return pool


def ladder_of(study: Study, pool: str, path: Path | None) -> Ladder:
    """With no ladder file, the arms in the order that the plan lists them."""
    named = study.plan.grind and study.plan.grind.ladder
    path = path or (study.locate(named, "grind.ladder") if named else None)
    if path is None:
        return Ladder(rungs=[Rung(arm=name, draft=arm.free) for name, arm in study.plan.arms.items()])
    ladder, features = read_ladder(path), study.tasks[pool][0].features
    for rung in ladder.rungs:
        if rung.arm not in study.plan.arms:
            raise BadInputError(f"{path}: the plan has no arm `{rung.arm}`. {suggest(rung.arm, study.plan.arms)}")
    for rule in ladder.start:
        if rule.feature.lower() not in features:
            raise BadInputError(f"{path}: the pool has no column `{rule.feature}`. {suggest(rule.feature, features)}")
    return ladder


async def grind(study: Study, folder: ResultsFolder, options: GrindOptions, watcher: Watcher) -> None:
    """When the pool changes, tries under way finish, and the grind starts afresh from the plan as it then is."""
    retry, fresh = _to_retry(study, options.retry), study
    async with until(deadline_after(options.deadline_s)):
        while True:
            study, pool = fresh, pool_of(fresh)
            watch = _PoolWatch(study, pool, watcher)
            screen(study)
            ladder, clients = ladder_of(study, pool, options.ladder), ready_clients(study)
            routes = None if options.rehearse else {name: routes_of(study, name) for name in study.plan.arms}
            lock = make_lock(study, clients, _earlier_lock(folder, options.rehearse, pool))
            async with open_session(study, lock, folder) as session:
                start = session.record_start(
                    rehearsal=options.rehearse, clients=clients, ladder=ladder.model_dump(), pool=pool
                )
                banker = await _open_bank(session, pool, start)
                async with open_rig(session, start, routes, [pool], watcher.note) as rig:
                    grinder = Grinder(rig, pool, ladder, banker, watcher)
                    if not await grinder.run(watch.changed, retry, watch=options.watch):
                        return
            assert watch.fresh
            retry, fresh = [], watch.fresh


def _earlier_lock(folder: ResultsFolder, rehearsal: bool, pool: str) -> Lock | None:
    """Its list prices hold for the whole grind."""
    if not folder.record.exists():
        return None
    with folder.claim() as store:
        last = last_start(store)
    if last is None:
        return None
    refuse_other_kind(last, folder.path, rehearsal=rehearsal, grind=True)
    if last.pool != pool:
        raise BadInputError(f"{folder.path} holds a grind of {last.pool}. Choose another folder with --out.")
    return Lock.model_validate(last.lock)


def _to_retry(study: Study, named: Sequence[str] | None) -> list[str]:
    tasks = [task.id for task in study.tasks[pool_of(study)]]
    if unknown := sorted(set(named or ()).difference(tasks)):
        raise BadInputError(f"--retry: the pool has no task `{unknown[0]}`. {suggest(unknown[0], tasks)}")
    return [] if named is None else list(dict.fromkeys(named or tasks))


async def _open_bank(session: Session, pool: str, start: Start) -> Banker:
    tasks, scratch = {task.id: task for task in session.study.tasks[pool]}, session.bench.scratch
    original = session.study.tasks[pool][0].fixture
    fixture = session.bench.snapshots.of(original) if original else scratch / "empty"
    fixture.mkdir(exist_ok=True)
    banked = [draft for draft in session.store.rows(Draft) if draft.commit]
    if banked and not session.folder.bank.exists():
        raise BadInputError(
            f"{session.folder.bank} is gone, and with it the banked work. Restore it, or use a new --out."
        )
    bank = Bank(session.folder.bank, scratch)
    excludes = private_excludes(original or fixture)
    bank.open(fixture, branch_of(session.study.plan.name), banked[-1].commit if banked else None, excludes)
    intake = bank.intake(fixture)
    banker = Banker(session, bank, tasks, await Tree(intake.fixture, fixture).derive(bank, bank.head), start.rehearsal)
    for draft in banked:
        banker.judge.remember(draft)
    await banker.take_in_fixture(intake)
    return banker


class _PoolWatch:
    def __init__(self, study: Study, pool: str, watcher: Watcher) -> None:
        self.fresh: Study | None = None
        self._study = study
        self._pool = pool
        self._watcher = watcher
        self._file = study.locate(str(study.plan.workloads[pool].tasks))
        self._seen: int | None = None  # so that a change since the study was read is found too

    def changed(self) -> bool:
        if self.fresh:
            return True
        try:
            status = self._file.stat()
        except FileNotFoundError:  # an editor may save by removing it first
            return False
        # A file that was written within the last second may be half done.
        if status.st_ctime_ns != self._seen and abs(time.time() - status.st_ctime) >= POLL_S:
            self._seen = status.st_ctime_ns
            try:
                fresh = load_study(self._study.path)
                if fresh.tasks.get(self._pool) != self._study.tasks[self._pool]:
                    self._watcher.note(
                        f"{self._file.name} has changed, and now has {len(fresh.tasks[pool_of(fresh)])} tasks."
                    )
                    self.fresh = fresh
            except (PaircostError, OSError) as error:
                self._watcher.note(f"The changed pool is not taken up. {error}")
        return self.fresh is not None
