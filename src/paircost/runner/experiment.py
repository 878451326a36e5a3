"""A run from its first check to its last pair."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

from paircost.errors import BadInputError, CheckFailedError, StoppedEarlyError
from paircost.meter.budget import Budget
from paircost.plan.amendments import differences
from paircost.plan.commands import invocation
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock, make_lock
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder
from paircost.record.recording import requests_ok
from paircost.record.rows import Attempt, CallState, Start
from paircost.runner.backend import Backend
from paircost.runner.context import RunContext, open_backend, open_run_context
from paircost.runner.interrupts import deadline_after, until
from paircost.runner.pair import attempt_pair
from paircost.runner.pairs import Pair, chosen_workloads
from paircost.runner.preflight import locking
from paircost.runner.preflight.prover import Prover
from paircost.runner.preflight.screening import screen
from paircost.runner.progress import Note, Watcher, logged
from paircost.runner.providers import choose_provider
from paircost.runner.requests import TrialOutput
from paircost.runner.scheduling.forecast import Forecast, forecast
from paircost.runner.scheduling.queue import WorkloadQueue, recorded_pairs
from paircost.runner.scheduling.scheduler import Scheduler
from paircost.runner.scheduling.stopping import StoppingRule
from paircost.runner.state import RunState, open_run_state
from paircost.sources.frame import TrialFrame
from paircost.util.wording import pluralize

_SMOKE_COMMAND = "echo ok > smoke.txt"
_SMOKE_PROMPTS = [
    f"Run this shell command with your tool: {_SMOKE_COMMAND}",
    "Reply with the word two.",
    "Reply with the word three.",
]
_SMOKE_FAILED = "The smoke run failed"


@dataclass(frozen=True)
class RunOptions:
    """The options of `paircost run`."""

    out: Path | None = None
    only: Sequence[str] = ()
    deadline_s: float | None = None
    smoke: bool = False
    prior: TrialFrame | None = None
    rehearse: bool = False
    cluster: str | None = None
    new_run: bool = False


class Experiment:
    """One `paircost run`. Constructing it checks the plan against its lock, and writes nothing."""

    def __init__(self, loaded: LoadedPlan, options: RunOptions) -> None:
        self._deadline = deadline_after(options.deadline_s)
        self.folder = ResultsFolder(
            options.out or (loaded.new_rehearsal() if options.rehearse else loaded.default_results)
        )
        # A rehearsal has no lock file, so it resumes under the lock in its record.
        self._rehearsed_lock = locking.recorded_lock(self.folder) if options.rehearse else None
        if self._rehearsed_lock:
            loaded = loaded.under_defaults(self._rehearsed_lock.defaults_version)
        self._loaded = loaded
        self._options = options
        if len(loaded.plan.arms) < 2:
            raise BadInputError("arms: an experiment needs at least 2. For this plan, use `paircost grind`.")
        self._workloads = chosen_workloads(loaded, options.only)
        screen(loaded)
        self._stored_lock = None if options.rehearse else locking.checked_lock(loaded, {})

    async def run(self, watcher: Watcher, register: Callable[[LoadedPlan, Lock], None]) -> None:
        """Run the pairs that are left. `register` writes the lock of a plan that has none."""
        loaded, options, stored = self._loaded, self._options, self._stored_lock
        frozen = stored.clients if stored else {}
        provider, note = choose_provider(rehearsal=options.rehearse), logged(watcher.note)
        async with AsyncExitStack() as stack:
            backend = await stack.enter_async_context(
                open_backend(loaded, provider, self.folder.path, options.cluster, frozen, note)
            )
            locking.refuse_other_clients(frozen, backend.clients)
            lock = stored or make_lock(loaded, backend.clients)
            if self._rehearsed_lock and not differences(self._rehearsed_lock, lock):
                lock = self._rehearsed_lock
            sandboxed = backend.sandbox is None and provider.wants_sandbox(loaded)
            cap = provider.shared_cap(loaded, lock, new_run=options.new_run)
            run_state = await stack.enter_async_context(
                open_run_state(loaded, lock, self.folder, sandboxed=sandboxed, cap=cap)
            )
            self._refuse_other_run(run_state, backend)
            run_state.show_notes(note)
            forecasts = {name: forecast(loaded, name, options.prior, run_state.prices) for name in self._workloads}
            stopping = loaded.plan.design.stopping
            rule = StoppingRule(loaded, {} if stopping == "fixed" else recorded_pairs(run_state.store))
            queues = [WorkloadQueue(loaded, name, forecasts[name].usd_per_pair, rule) for name in self._workloads]
            for queue in queues:
                queue.resume(run_state.store)
            _hold_forecast_to_cap(queues, forecasts, run_state.budget, note, rule if stopping == "race" else None)
            prover = Prover(loaded, partial(backend.gate_fault, run_state), note)
            async with until(self._deadline):
                await prover.prove_at_start({queue.workload: [pair.task for pair in queue.pending] for queue in queues})
            start = self._start(run_state, backend, note, register)
            unfinished = [queue.workload for queue in queues if queue.pending]
            async with (
                until(self._deadline),
                open_run_context(run_state, start, provider, backend, unfinished, note) as context,
            ):
                if options.smoke and unfinished:
                    await smoke(context, unfinished[0])
                await Scheduler(context, queues, rule, prover, watcher.show, self._deadline).run()

    def _refuse_other_run(self, run_state: RunState, backend: Backend) -> None:
        if last := locking.last_start(run_state.store):
            locking.refuse_other_kind(last, self.folder.path, rehearsal=self._options.rehearse, grind=False)
            locking.refuse_other_lock(last, run_state.lock, self.folder.path)
            locking.refuse_other_arms(run_state.store, run_state.lock)
            if last.lock_hash == run_state.lock.hash:
                locking.refuse_other_clients(last.clients, backend.clients)

    def _start(
        self, run_state: RunState, backend: Backend, note: Note, register: Callable[[LoadedPlan, Lock], None]
    ) -> Start:
        committed = pushed = False
        if not self._options.rehearse:
            if self._stored_lock is None:
                register(self._loaded, run_state.lock)
                note(f"Locked {self._loaded.path.name} as {run_state.lock.hash[:12]}.")
            committed, pushed = locking.lock_in_git(self._loaded)
            locking.require_lock_in_git(self._loaded, committed, pushed)
        facts = {"clients": backend.clients, "lock_committed": committed, "lock_pushed": pushed}
        return run_state.record_start(backend.sandbox, rehearsal=self._options.rehearse, **facts)


def _hold_forecast_to_cap(
    queues: Sequence[WorkloadQueue],
    forecasts: Mapping[str, Forecast],
    budget: Budget,
    note: Note,
    race: StoppingRule | None,
) -> None:
    """Show the forecast, and refuse to start if the part that comes from priors exceeds the cap.

    A race is meant to cost far less than all its pairs, so only those before its first look are held to the cap.
    """
    from_priors = Decimal(0)
    for queue in (queue for queue in queues if queue.pending):
        pairs, prior = len(queue.pending), forecasts[queue.workload]
        if queue.cost.finished:
            usd = queue.cost.expected_usd * pairs
            note(f"Forecast: {queue.workload} ${usd:.2f} for the {pluralize(pairs, 'pair')} left.")
        else:
            from_priors += prior.least_usd_per_pair * (sum(map(race.allows, queue.pending)) if race else pairs)
            note(prior.describe(queue.workload, pairs))
    if from_priors and from_priors > budget.left:
        raise StoppedEarlyError(
            f"Not started: the forecast is ${from_priors:.2f}, and ${budget.left:.2f} of the cap is left. "
            "Plan fewer pairs, choose workloads with --only, or raise `cap_usd`."
        )


async def smoke(context: RunContext, workload: str) -> None:
    """Run a short session in each arm, with tool use and two resumed turns, unless one passed under this lock."""
    earlier = list(context.store.rows(Attempt, role="smoke"))
    same_lock = {start.id for start in context.store.rows(Start, lock_hash=context.start.lock_hash)}
    if any(each.start_id in same_lock and each.invalid_reason is None and not each.detail for each in earlier):
        context.note("Smoke: passed at an earlier start.")
        return
    folder = context.loaded.folder
    gates = {"tool-use": invocation("test -s smoke.txt", folder)}
    task = Task("smoke", {}, _SMOKE_PROMPTS, None, None, invocation(_SMOKE_COMMAND, folder), None, gates)
    result = await attempt_pair(context, Pair(workload, 0, task, "smoke"), len(earlier) + 1)
    failures = [failure for trial in result.trials if (failure := _smoke_failure(context, trial))]
    if result.fault and result.fault.effect:
        raise result.fault.effect(f"{_SMOKE_FAILED}. {result.fault.detail}")
    if result.fault or failures:
        result.attempt.detail = " ".join([*failures, *([result.fault.detail] if result.fault else [])])
        context.store.save(result.attempt)
        raise CheckFailedError(f"{_SMOKE_FAILED}, so no pair was started. {result.attempt.detail}")


def _smoke_failure(context: RunContext, result: TrialOutput) -> str | None:
    ok, requests = requests_ok(result.calls)
    failed = [call for call in result.calls if call.state not in (CallState.FREE, CallState.COMPLETE)]
    arm, tally = result.trial.arm, f"{ok}/{requests} requests ok"
    context.note(f"Smoke: {arm} {tally}{'' if result.success or result.fault else ', but it did not run the tool'}.")
    if failed and ok < requests:
        return f"{arm}: {tally}; one gave {failed[-1].status or 'no reply'}: {failed[-1].error}"
    if not result.fault and (result.prompts_sent < len(_SMOKE_PROMPTS) or result.trial.exit_code != 0):
        turn = f"turn {result.prompts_sent} of {len(_SMOKE_PROMPTS)}"
        return f"{arm}: the client ended with {result.trial.exit_code} in {turn}."
    is_client = context.loaded.plan.arms[arm].agent != "command"  # any program need not follow a prompt
    if is_client and not result.fault and not result.success and requests <= len(_SMOKE_PROMPTS):
        return f"{arm}: {tally}, but no tool was used."
    return None
