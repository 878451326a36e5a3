"""The grind's schedule: the lowest rung first, across the whole pool."""

import asyncio
import heapq
import logging
import secrets
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import count

from paircost.errors import BadInputError, StoppedEarlyError
from paircost.grind.admission import POLL_S, DailyCap, GrindAdmission
from paircost.grind.bank import Tree
from paircost.grind.banking import Banker, with_draft
from paircost.plan.climb import climbs_of
from paircost.plan.ladder import Ladder, Rung
from paircost.plan.tasks import Task
from paircost.record.rows import AlreadyPassing, Attempt, Call, Draft, Requeue, Score, Trial
from paircost.runner.context import RunContext
from paircost.runner.pair import AttemptResult, until_valid
from paircost.runner.pairs import GrindTry, Pair
from paircost.runner.progress import Progress, Watcher
from paircost.runner.validity import EFFECTS, CapReachedError
from paircost.trial.delivery.decision import delivery
from paircost.trial.gates import gate_summary
from paircost.util.file_trees import remove
from paircost.util.jobs import Job, JobPool
from paircost.util.threads import in_thread
from paircost.util.wording import bulleted, join_truncated

_log = logging.getLogger(__name__)
_MOST_BROKEN_GATES_IN_A_ROW = 5


class GrindScheduler:
    """Starts each try when the caps allow, and moves a task up the ladder when its draft is not banked."""

    def __init__(self, context: RunContext, workload: str, ladder: Ladder, banker: Banker, watcher: Watcher) -> None:
        self._context = context
        self._workload = workload
        self._ladder = ladder
        self._banker = banker
        self._watcher = watcher
        self._reruns = context.loaded.plan.limits.reruns
        self._tasks: Mapping[str, Task] = banker.tasks
        self._order = {task: place for place, task in enumerate(self._tasks)}
        features = {task.id: task.features for task in self._tasks.values()}
        self._climbs = climbs_of(features, [*context.store.rows(Draft), *context.store.rows(Requeue)])
        latest = {attempt.task: attempt for attempt in context.store.rows(Attempt)}
        self._numbers = count(1 + max((attempt.pair for attempt in latest.values()), default=0))
        self._put_last = {task for task, attempt in latest.items() if self._used_up_reruns(attempt)}
        grind = context.loaded.plan.grind
        daily = DailyCap(context.budget, grind.daily_cap_usd if grind else None, context.store.rows(Call))
        self._admission = GrindAdmission(context.budget, daily, context.loaded.plan.arms)
        self._queue: list[tuple[bool, int, int, str]] = []  # put last, the rung, the place in the pool, the task
        self._last_try_was_void = False
        self._broken_gates_in_a_row = 0
        self._banked = 0
        self._passing_at = {row.task: row.commit for row in context.store.rows(AlreadyPassing)}
        self._unjudgeable: dict[str, str] = {}  # by task, what its gates said
        self._has_explained_own_path = self._has_explained_withheld = False

    async def run(self, pool_changed: Callable[[], bool], retry: Collection[str], *, watch: bool) -> bool:
        """Work until no task is left, and return whether it stopped because the pool changed."""
        await self._resume()
        backlog = [task for task in retry if self._in_backlog(task)]
        if retry:
            self._context.note(f"Tasks of the backlog to feed back in: {len(backlog):,}.")
        for task in backlog:
            await self._requeue(task)
        self._banked = sum(climb.banked for climb in self._climbs.values())
        for task in self._tasks:
            self._enqueue(task)
        while True:
            self._admission.begin()
            jobs = JobPool(self._context.backend.concurrency)
            try:
                await jobs.keep_busy(lambda: None if pool_changed() else self._next_job(), self._show)
                if self._queue and not pool_changed():
                    raise self._admission.no_room_for(self._next_rung().arm)
            except CapReachedError as error:
                self._record_cap("daily_cap_usd" if self._admission.daily.binds else "cap_usd")
                await self._admission.wait_for_room(error, self._context.note)
                self._record_cap(None)
                continue
            if not pool_changed() and self._look_again_at_passing():
                continue
            if self._unjudgeable and not (watch or pool_changed()):
                lines = [f"{task}: {said}" for task, said in self._unjudgeable.items()]
                raise BadInputError(
                    bulleted("Nothing was spent on these tasks, which the gates cannot judge:", lines, 20)
                )
            while watch and not pool_changed():
                await asyncio.sleep(POLL_S)
            return pool_changed()

    def _record_cap(self, key: str | None) -> None:
        self._context.store.save(self._context.start.model_copy(update={"at_cap": key}))

    async def _resume(self) -> None:
        """Count earlier tries, and settle any that was scored but not yet settled when the grind stopped."""
        store = self._context.store
        settled = {draft.trial_id for draft in store.rows(Draft)}
        for attempt in [each for each in store.rows(Attempt) if each.invalid_reason is None]:
            (trial,) = store.rows(Trial, attempt_id=attempt.id)
            self._admission.count(trial)
            if trial.id not in settled and attempt.task in self._tasks and not self._climbs[attempt.task].banked:
                assert attempt.base_commit
                base = await self._banker.current.derive(self._banker.bank, attempt.base_commit)
                await self._settle(attempt, trial, base, self._banker.tree_lock)
                await base.release()

    def _look_again_at_passing(self) -> bool:
        """Queue the tasks that passed on an earlier tree, as later work may have undone that. Say if there are any."""
        for task, commit in list(self._passing_at.items()):
            if task in self._tasks and commit not in (None, self._banker.current.state):
                self._enqueue(task)
        return bool(self._queue)

    async def _needs_a_try(self, task: Task, tree: Tree) -> bool:
        if not task.guards_tests:  # a grind that was started before there was a proof
            return True
        success, said = await self._banker.checks.untouched(task, tree)
        commit, before = tree.state if success and not task.passes_untouched else None, self._passing_at.get(task.id)
        if commit != before:
            self._context.store.save(AlreadyPassing(task=task.id, commit=commit))
            self._passing_at[task.id] = commit
        if commit and not before:
            self._context.note(f"{task.id} already passes its gates, and gets no try.")
        if success is None:
            self._unjudgeable[task.id] = said
            self._context.note(f"{task.id} gets no try, as its gates cannot judge. {said}")
        return success is not None and not commit

    def _in_backlog(self, task: str) -> bool:
        climb = self._climbs[task]
        return not climb.banked and climb.next_rung(self._ladder, self._reruns) is None

    async def _requeue(self, task: str) -> None:
        """Put a task back on the ladder, unless a draft that a broken gate or the tree kept out can be banked now."""
        climb = self._climbs[task]
        if (kept := climb.unjudged or climb.best) and (kept.at_banking or kept.outcome == "unscored"):
            draft = await self._banker.bank_again(self._tasks[task], kept)
            if draft.outcome == "banked":
                _log.info("Task %s: the earlier draft of trial %s is banked", task, draft.trial_id)
                climb.add(draft)
                return
            if draft.outcome == "unscored":
                self._context.note(f"{task} stays in the backlog. {self._last_words(draft)}")
                return
        self._context.store.save(requeue := Requeue(task=task))
        climb.add(requeue)

    def _enqueue(self, task: str) -> None:
        rung = self._climbs[task].next_rung(self._ladder, self._reruns)
        if rung is None:
            self._passing_at.pop(task, None)
        else:
            heapq.heappush(self._queue, (task in self._put_last, rung, self._order[task], task))

    def _next_rung(self) -> Rung:
        return self._ladder.rungs[self._queue[0][1]]

    def _next_job(self) -> Job | None:
        if not self._queue or not self._admission.has_room_for((rung := self._next_rung()).arm):
            return None
        self._admission.costs[rung.arm].running += 1
        return self._try(self._tasks[heapq.heappop(self._queue)[-1]], rung)

    async def _try(self, task: Task, rung: Rung) -> None:
        drafts, tree_lock = self._climbs[task.id].drafts, self._banker.tree_lock
        # After a conflict the tree is held still, or a task could pay again and again for losing the race.
        conflicted = bool(drafts) and drafts[-1].outcome == "conflict"
        waits = True
        try:
            async with tree_lock if conflicted else nullcontext(), self._banker.current.held() as tree:
                if not (waits := await self._needs_a_try(task, tree)):
                    return
                result = await self._run_agent(task, rung, tree)
                trial = result.trials[0].trial
                self._admission.count(trial)
                draft = await self._settle(result.attempt, trial, tree, nullcontext() if conflicted else tree_lock)
                if draft.score.success is False and not self._has_explained_withheld:
                    await self._explain_withheld(task, tree, trial)
        except StoppedEarlyError as error:
            self._put_last_or_stop(task.id, error)
            return
        finally:
            self._admission.costs[rung.arm].running -= 1
            if waits:
                self._enqueue(task.id)
        self._last_try_was_void = False
        self._explain(draft)
        self._broken_gates_in_a_row = self._broken_gates_in_a_row + 1 if draft.outcome == "unscored" else 0
        if self._broken_gates_in_a_row >= _MOST_BROKEN_GATES_IN_A_ROW:
            raise StoppedEarlyError(
                f"The gates broke on {_MOST_BROKEN_GATES_IN_A_ROW} tries in a row. Fix them, then use --retry-all. "
                + self._last_words(draft)
            )

    def _explain(self, draft: Draft) -> None:
        """Say why a good draft was kept out, where the plan is the cause."""
        if draft.trial_id in self._banker.checks.needing_oracle:
            raise StoppedEarlyError(
                f"The draft of {draft.task} is not banked, as the branch would fail `check`. Leave the tests that "
                "oracles update out of `check`, or name them in `deliver` and ask for them in the prompt. "
                f"Then use --retry-all. {self._last_words(draft)}"
            )
        if draft.trial_id in self._banker.holding_own_path and not self._has_explained_own_path:
            self._has_explained_own_path = True
            note = draft.score.gates[-1].note
            self._context.note(
                f"{draft.task} goes to the backlog: {note}. Ask for relative paths in the prompt, then use --retry-all."
            )

    async def _explain_withheld(self, task: Task, tree: Tree, trial: Trial) -> None:
        """Say, once, that a try failed without its changes to tests, which may be the very work."""
        folder = self._context.folder.trial(trial.id)
        withheld = (await in_thread(delivery, task, tree.path, folder)).withheld
        if withheld and not self._has_explained_withheld:
            self._has_explained_withheld = True
            self._context.note(
                f"A try at {task.id} failed without its changes to {join_truncated(withheld)}, as tests and what "
                "starts them reach the gates unchanged. If they are the work, name them in `deliver`, then use "
                "--retry-all."
            )

    async def _run_agent(self, task: Task, rung: Rung, tree: Tree) -> AttemptResult:
        climb, handover = self._climbs[task.id], None
        folder = self._context.resources.scratch / f"handover-{secrets.token_hex(8)}"
        try:
            if rung.draft and (best := climb.best):
                kept, bank = self._context.folder.trial(best.trial_id), self._banker.bank
                task, handover = await in_thread(with_draft, task, best, kept, bank, tree.state, folder)
            grind_try = GrindTry(rung.arm, tree.path, tree.state, handover)
            repeat = 1 + sum(draft.arm == rung.arm for draft in climb.drafts)
            pair = Pair(self._workload, next(self._numbers), task, repeat=repeat, grind_try=grind_try)
            return await until_valid(self._context, pair, 0)
        finally:
            remove(folder)

    async def _settle(
        self, attempt: Attempt, trial: Trial, base: Tree, tree_lock: AbstractAsyncContextManager[None]
    ) -> Draft:
        (score,) = self._context.store.rows(Score, trial_id=trial.id)
        draft = await self._banker.settle(self._tasks[attempt.task], trial, score, base, tree_lock)
        (climb := self._climbs[draft.task]).add(draft)
        rung = climb.next_rung(self._ladder, self._reruns)
        goes_to = "the bank" if climb.banked else "the backlog" if rung is None else self._ladder.rungs[rung].arm
        _log.info("Task %s, trial %s of %s: %s. Goes to %s", draft.task, trial.id, trial.arm, draft.outcome, goes_to)
        self._banked += draft.outcome == "banked"
        return draft

    def _put_last_or_stop(self, task: str, error: StoppedEarlyError) -> None:
        """Move a task with no reruns left to the end of the queue. Raise at the second such task in a row."""
        attempts = list(self._context.store.rows(Attempt, task=task))
        others_wait = bool(self._queue) and not self._queue[0][0]
        if self._last_try_was_void or not (others_wait and attempts and self._used_up_reruns(attempts[-1])):
            raise error
        self._last_try_was_void = True
        self._put_last.add(task)
        self._context.note(f"{task} goes to the end of the queue. {error}")

    def _used_up_reruns(self, attempt: Attempt) -> bool:
        return attempt.number > self._reruns and bool(attempt.invalid_reason and not EFFECTS[attempt.invalid_reason])

    def _last_words(self, draft: Draft) -> str:
        return gate_summary(self._context.folder.trial(draft.trial_id), draft.score)

    def _show(self) -> None:
        self._admission.daily.refresh()
        unit = f"tasks, {self._banked} banked"
        done = len(self._tasks) - len(self._queue) - sum(cost.running for cost in self._admission.costs.values())
        cap = self._admission.daily.whole_cap
        self._watcher.show(Progress(done, len(self._tasks), self._context.budget.spent, cap, None, unit))
