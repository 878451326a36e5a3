"""One pair: its trials back to back, between two proofs of the freeze, and again if it is invalid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircost.errors import FreezeBrokenError, StoppedEarlyError
from paircost.record.rows import Attempt, InvalidReason
from paircost.runner.fleet import Site, WorkerLostError
from paircost.runner.freeze import ProbeError
from paircost.runner.ledger import settle_unread_ledgers
from paircost.runner.one_trial import TrialResult, run_trial
from paircost.runner.rig import Rig
from paircost.runner.rules import Fault
from paircost.runner.schedule import Pair, order_in_pair


@dataclass(frozen=True)
class AttemptResult:
    attempt: Attempt
    trials: list[TrialResult]
    fault: Fault | None


async def until_valid(
    rig: Rig, pair: Pair, earlier_attempts: int, allow_rerun: Callable[[], None] = lambda: None
) -> AttemptResult:
    """Run a pair again, whole, while it is invalid. Raises when the run cannot go on."""
    last = earlier_attempts + 1 + rig.study.plan.limits.reruns
    number = earlier_attempts + 1
    while fault := (result := await attempt_pair(rig, pair, number)).fault:
        arm = f" in the arm {result.attempt.caused_by}" if result.attempt.caused_by else ""
        summary = f"{pair} is invalid ({fault.reason}){arm}. {fault.detail}"
        if fault.effect:
            raise fault.effect(summary)
        if number == last:
            raise StoppedEarlyError(f"No reruns are left: {summary}")
        rig.note(summary)
        allow_rerun()
        number += 1
    return result


async def attempt_pair(rig: Rig, pair: Pair, number: int) -> AttemptResult:
    arms = [pair.solo.arm] if pair.solo else order_in_pair(rig.study.plan.arm_order, pair.number)
    upstreams = {upstream for arm in arms for upstream in rig.upstreams(pair.workload, arm)}
    if seconds := rig.backoff.seconds_left(upstreams):
        rig.note(f"Rate limited: {pair} waits {seconds:.0f} s.")
        await rig.backoff.wait(upstreams)
    trials: list[TrialResult] = []
    async with rig.fleet.seat() as site:
        attempt = _new_attempt(rig, site, pair, number)
        try:
            fault = await _run_trials(rig, site, pair, attempt, arms, trials)
        except WorkerLostError as error:
            fault, attempt.caused_by = Fault(InvalidReason.INTERRUPTED, str(error), passing=True), None
            if rig.hooks:
                await settle_unread_ledgers(rig, rig.hooks, attempt_id=attempt.id)
    if fault is None:
        rig.backoff.succeeded(upstreams)
    attempt.invalid_reason, attempt.detail = (fault.reason, fault.detail) if fault else (None, None)
    rig.store.save(attempt)
    return AttemptResult(attempt, trials, fault)


def _new_attempt(rig: Rig, site: Site, pair: Pair, number: int) -> Attempt:
    return Attempt(
        start_id=rig.start.id,
        workload=pair.workload,
        task=pair.task.id,
        pair=pair.number,
        repeat=pair.repeat,
        number=number,
        role=pair.role,
        features=pair.task.features,
        base_commit=pair.solo.commit if pair.solo else None,
        handed_draft=bool(pair.solo and pair.solo.handover),
        worker=site.worker,
    )


async def _run_trials(
    rig: Rig, site: Site, pair: Pair, attempt: Attempt, arms: Sequence[str], trials: list[TrialResult]
) -> Fault | None:
    attempt.probe_before = await _probe(rig, pair)
    await _refuse_broken_freeze(rig, site, pair, attempt.probe_before)
    rig.store.save(attempt)
    fault = None
    for position, arm in enumerate(arms):
        await rig.backoff.wait(rig.upstreams(pair.workload, arm))
        trials.append(await run_trial(rig, site, pair, attempt, arm, position))
        if fault := trials[-1].fault:
            attempt.caused_by = arm
            break
    if not (fault and fault.effect) and (drift := await _drift(rig, site, pair, attempt)):
        # A deployment can cause any other fault, and must not be held against an arm.
        fault, attempt.caused_by = drift, None
    return fault


async def _probe(rig: Rig, pair: Pair) -> str | None:
    return await rig.deployed_freeze.probe(pair.workload) if rig.deployed_freeze else None


async def _refuse_broken_freeze(rig: Rig, site: Site, pair: Pair, probed: str | None) -> None:
    await site.refuse_changes(pair.task)
    if rig.deployed_freeze and probed:
        await rig.deployed_freeze.refuse_other_code(probed)


async def _drift(rig: Rig, site: Site, pair: Pair, attempt: Attempt) -> Fault | None:
    try:
        attempt.probe_after = await _probe(rig, pair)
        await _refuse_broken_freeze(rig, site, pair, attempt.probe_after)
    except FreezeBrokenError as error:
        return Fault(InvalidReason.DRIFT, str(error), None if isinstance(error, ProbeError) else FreezeBrokenError)
    if attempt.probe_after != attempt.probe_before:
        return Fault(InvalidReason.DRIFT, "The probe's output changed during the pair.")
    return None
