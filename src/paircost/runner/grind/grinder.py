"""The grind's schedule: the lowest rung first, across the whole pool."""

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from itertools import count

from paircost.errors import StoppedEarlyError
from paircost.plan.ladder import Ladder
from paircost.plan.tasks import Task
from paircost.record.rows import Attempt, Call, Draft, Requeue, Score, Trial
from paircost.runner.grind.banking import Banker
from paircost.runner.grind.climb import climbs_of
from paircost.runner.grind.daily_cap import DailyCap
from paircost.runner.grind.handover import with_draft
from paircost.runner.one_pair import until_valid
from paircost.runner.progress import Progress, Watcher
from paircost.runner.rig import Rig
from paircost.runner.room import no_room, spendable
from paircost.runner.rules import CapReachedError
from paircost.runner.schedule import Pair, Solo
from paircost.runner.workers import Job, Workers
from paircost.trial.processes import in_thread

POLL_S = 1
_MOST_BROKEN_GATES_RUNNING = 5


class Grinder:
    def __init__(self, rig: Rig, workload: str, ladder: Ladder, banker: Banker, watcher: Watcher) -> None:
        self._rig = rig
        self._workload = workload
        self._ladder = ladder
        self._banker = banker
        self._watcher = watcher
        self._tasks: Mapping[str, Task] = {task.id: task for task in rig.study.tasks[workload]}
        self._order = {task: place for place, task in enumerate(self._tasks)}
        features = {task.id: task.features for task in self._tasks.values()}
        self._climbs = climbs_of(features, [*rig.store.rows(Draft), *rig.store.rows(Requeue)])
        self._numbers = count(1 + max((attempt.pair for attempt in rig.store.rows(Attempt)), default=0))
        grind = rig.study.plan.grind
        self._daily = DailyCap(rig.budget, grind.daily_cap_usd if grind else None, rig.store.rows(Call))
        self._queue: list[tuple[int, int, str]] = []  # the rung, the place in the pool, and the task
        self._running: Counter[str] = Counter()
        self._usd_by_arm: defaultdict[str, Decimal] = defaultdict(Decimal)
        self._tries_by_arm: Counter[str] = Counter()
        self._broken_gates_running = 0
        self._banked = 0

    async def run(self, pool_changed: Callable[[], bool], *, watch: bool) -> bool:
        """Returns whether it stopped because the pool has changed."""
        await self._resume()
        while True:
            workers = Workers(self._rig.study.plan.design.concurrency)
            try:
                await workers.keep_busy(lambda: None if pool_changed() else self._next_job(), self._show)
                if self._queue and not pool_changed():
                    raise CapReachedError(self._no_room())
            except CapReachedError as error:
                await self._wait_for_tomorrow(error)
                continue
            while watch and not pool_changed():
                await asyncio.sleep(POLL_S)
            return pool_changed()

    async def _resume(self) -> None:
        """A try that was paid for and scored, but not yet settled when the runner stopped, is settled now."""
        store = self._rig.store
        settled = {draft.trial_id for draft in store.rows(Draft)}
        for attempt in [each for each in store.rows(Attempt) if each.invalid_reason is None]:
            (trial,) = store.rows(Trial, attempt_id=attempt.id)
            self._count_cost(trial)
            if trial.id not in settled and attempt.task in self._tasks and not self._climbs[attempt.task].banked:
                await self._settle(attempt, trial)
        self._banked = sum(climb.banked for climb in self._climbs.values())
        for task in self._tasks:
            self._enqueue(task)

    def _enqueue(self, task: str) -> None:
        rung = self._climbs[task].next_rung(self._ladder, self._rig.study.plan.limits.reruns)
        if rung is not None:
            heapq.heappush(self._queue, (rung, self._order[task], task))

    def _next_job(self) -> Job | None:
        self._daily.refresh()
        if not self._queue:
            return None
        arm, budget = self._next_arm(), self._rig.budget
        promised = sum(self._expected(each) * number for each, number in self._running.items())
        if self._expected(arm) and self._expected(arm) > spendable(budget) - promised:
            return None
        if self._running[arm] and not self._tries_by_arm[arm]:  # the first try says what the others will cost
            return None
        rung, _place, task = heapq.heappop(self._queue)
        self._running[arm] += 1
        return self._try(self._tasks[task], rung)

    async def _try(self, task: Task, place: int) -> None:
        rung, climb = self._ladder.rungs[place], self._climbs[task.id]
        try:
            async with self._banker.current.held() as tree:
                given, hand_over = task, None
                if rung.draft and (best := climb.best):
                    kept = self._rig.folder.trial(best.trial_id)
                    given, hand_over = await in_thread(
                        partial(with_draft, task, best, kept, self._banker.bank, tree.state)
                    )
                solo = Solo(rung.arm, tree.path, tree.state, hand_over)
                repeat = 1 + sum(draft.arm == rung.arm for draft in climb.drafts)
                result = await until_valid(
                    self._rig, Pair(self._workload, next(self._numbers), given, repeat=repeat, solo=solo), 0
                )
            self._count_cost(result.trials[0].trial)
            await self._settle(result.attempt, result.trials[0].trial)
        finally:
            self._running[rung.arm] -= 1
            self._enqueue(task.id)
        if self._broken_gates_running >= _MOST_BROKEN_GATES_RUNNING:
            raise StoppedEarlyError(
                f"The gates broke on {_MOST_BROKEN_GATES_RUNNING} tries running. Mend them, then use --retry."
            )

    async def _settle(self, attempt: Attempt, trial: Trial) -> None:
        (score,) = self._rig.store.rows(Score, trial_id=trial.id)
        assert attempt.base_commit
        draft = await self._banker.settle(self._tasks[attempt.task], trial, score, attempt.base_commit)
        self._climbs[draft.task].add(draft)
        self._banked += draft.outcome == "banked"
        self._broken_gates_running = self._broken_gates_running + 1 if draft.outcome == "unscored" else 0

    async def _wait_for_tomorrow(self, error: CapReachedError) -> None:
        if not self._daily.tomorrow_helps:
            binding = "`cap_usd`" if self._rig.budget.cap == self._daily.whole_cap else "`daily_cap_usd`"
            raise StoppedEarlyError(f"{error} To go on, raise {binding} and run the same command.")
        self._watcher.note(f"Today's ${self._daily.usd} leaves no room for another try. Waiting for tomorrow.")
        while not self._daily.refresh():
            await asyncio.sleep(POLL_S)

    def _next_arm(self) -> str:
        return self._ladder.rungs[self._queue[0][0]].arm

    def _count_cost(self, trial: Trial) -> None:
        self._usd_by_arm[trial.arm] += trial.cost_usd or 0
        self._tries_by_arm[trial.arm] += 1

    def _expected(self, arm: str) -> Decimal:
        return self._usd_by_arm[arm] / (self._tries_by_arm[arm] or 1)

    def _no_room(self) -> str:
        return no_room(self._rig.budget, f"a try of {self._next_arm()}", self._expected(self._next_arm()))

    def _show(self) -> None:
        self._daily.refresh()
        unit = f"tasks, {self._banked} banked"
        done = len(self._tasks) - len(self._queue) - self._running.total()
        self._watcher.show(Progress(done, len(self._tasks), self._rig.budget.spent, self._daily.whole_cap, None, unit))
