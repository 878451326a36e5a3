"""Running a plan's pairs: several at once, fairly among workloads, within the cap and the deadline."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircost.errors import BadInputError, StoppedEarlyError
from paircost.record.rows import Score, Trial
from paircost.runner.context import RunContext
from paircost.runner.interrupts import OUT_OF_TIME
from paircost.runner.pair import until_valid
from paircost.runner.pairs import Pair
from paircost.runner.preflight.prover import Prover, describe_fault
from paircost.runner.progress import Progress
from paircost.runner.scheduling.admission import Admission
from paircost.runner.scheduling.outcomes import PairOutcome
from paircost.runner.scheduling.queue import WorkloadQueue
from paircost.runner.scheduling.stopping import StoppingRule
from paircost.trial.gates import gate_summary_line
from paircost.util.jobs import Job, JobPool
from paircost.util.wording import join_truncated


@dataclass
class Scheduler:
    """Starts each pair when the cap, the deadline and its workload allow."""

    _context: RunContext
    _queues: Sequence[WorkloadQueue]
    _rule: StoppingRule
    _prover: Prover
    _show: Callable[[Progress], None]
    _deadline: float | None

    def __post_init__(self) -> None:
        self._admission = Admission(self._context.budget, [queue.cost for queue in self._queues])
        self._jobs = JobPool(self._context.backend.concurrency)
        self._gate_fault: str | None = None
        self._seconds_in_pairs = 0.0
        self._pairs_timed = 0

    async def run(self) -> None:
        await self._jobs.keep_busy(self._next_job, lambda: self._show(self._progress()))
        if self._gate_fault:
            raise BadInputError(
                f"Stopped before spending on {self._gate_fault} "
                "If you change the plan or its files, record that with `paircost amend`. Then run the same command."
            )
        pending = [queue for queue in self._queues if queue.pending]
        if waiting := [queue for queue in pending if not queue.obstacle]:
            raise self._out_of_money(waiting[0]) if self._time_for_a_pair() else StoppedEarlyError(OUT_OF_TIME)
        if pending:
            self._context.note("The next look needs the other workloads too. To go on, run again without --only.")

    def _next_job(self) -> Job | None:
        queue = None if self._gate_fault else self._next_queue()
        return self._run_pair(queue, queue.start_next()) if queue else None

    async def _run_pair(self, queue: WorkloadQueue, pair: Pair) -> None:
        started = time.monotonic()
        try:
            if fault := await self._prover.fault(pair.task):  # pairs under way are paid for, and may finish
                self._gate_fault = describe_fault(self._context.loaded, queue.workload, pair.task, fault)
                return
            result = await until_valid(
                self._context, pair, queue.attempts[pair.number], lambda: self._allow_rerun(queue)
            )
        finally:
            queue.cost.running -= 1
        self._seconds_in_pairs += time.monotonic() - started
        self._pairs_timed += 1
        arms = {each.trial.arm: (each.trial.cost_usd, each.success) for each in result.trials}
        queue.count(outcome := PairOutcome(pair.task.id, arms))
        if queue.cost.finished == 1 and not any(each.success for each in result.trials):
            self._context.note(f"No arm succeeded in {pair}. {_why_it_failed(self._context, result.trials[0].trial)}")
        self._apply_rule(pair, outcome)

    def _apply_rule(self, pair: Pair, outcome: PairOutcome) -> None:
        racing = self._rule.arms
        self._rule.count(pair, outcome)
        if self._rule.arms and self._rule.arms != racing:
            self._context.note(f"Racing against the baseline now: {join_truncated(sorted(self._rule.arms), 12)}.")
        for queue in self._queues:
            if queue.follow_rule():
                last = self._rule.last_pairs[queue.workload]
                self._context.note(f"{queue.workload} stops at its planned look after pair {last}.")

    def _allow_rerun(self, queue: WorkloadQueue) -> None:
        if self._jobs.halt:
            raise self._jobs.halt
        if queue.cost.expected_usd > self._admission.spendable:
            raise self._out_of_money(queue)

    def _next_queue(self) -> WorkloadQueue | None:
        waiting, admission = [queue for queue in self._queues if queue.pending], self._admission
        affordable = [queue for queue in waiting if queue.cost.expected_usd <= admission.spendable]
        needed = sum(queue.cost.expected_usd * len(queue.pending) for queue in affordable)
        money_lasts = all(queue.cost.is_known for queue in affordable) and needed <= admission.unpromised
        least_share = min((each.share_started for each in affordable if self._rule.allows(each.pending[0])), default=0)

        def obstacle(queue: WorkloadQueue) -> str | None:
            if not self._time_for_a_pair():
                return "it would not finish before the deadline"
            is_ahead = not money_lasts and queue.share_started > least_share
            unfair = "the money may not last, and another workload is behind" if is_ahead else None
            return queue.obstacle or unfair or admission.obstacle(queue.cost)

        # Admission sums over every workload, so it is asked last, and of as few as may be.
        behind_first = sorted(waiting, key=lambda queue: queue.share_started)
        return next((queue for queue in behind_first if queue.cost.may_start_unless(obstacle(queue))), None)

    def _out_of_money(self, queue: WorkloadQueue) -> StoppedEarlyError:
        return StoppedEarlyError(
            f"{self._admission.explain_stop(queue.cost)} "
            "To go on, raise `cap_usd`, record that with `paircost amend`, and run the same command."
        )

    def _seconds_per_pair(self) -> float | None:
        return self._seconds_in_pairs / self._pairs_timed if self._pairs_timed else None

    def _time_for_a_pair(self) -> bool:
        return self._deadline is None or time.monotonic() + (self._seconds_per_pair() or 0) < self._deadline

    def _progress(self) -> Progress:
        done = sum(queue.cost.finished for queue in self._queues)
        left = sum(len(queue.pending) + queue.cost.running for queue in self._queues)
        per_pair = self._seconds_per_pair()
        seconds_left = None if per_pair is None else per_pair * -(-left // self._context.backend.concurrency())
        return Progress(done, done + left, self._context.budget.spent, self._context.budget.cap, seconds_left)


def _why_it_failed(context: RunContext, trial: Trial) -> str:
    (score,) = context.store.rows(Score, trial_id=trial.id)
    kept_back = (
        f"Changes to {join_truncated(trial.withheld_files)} were kept from the gates, as `deliver` does not name them. "
    )
    return kept_back * bool(trial.withheld_files) + gate_summary_line(context.folder.trial(trial.id), score)
