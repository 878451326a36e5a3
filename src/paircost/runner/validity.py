"""What counts. Wrong answers, crashes, time-outs, a trial's own cap and a request that the agent broke all do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from paircost.errors import BadInputError, PaircostError, StoppedEarlyError
from paircost.meter.session import TrialSession
from paircost.plan.schema import Arm
from paircost.pricing.tokens import Tokens
from paircost.record.folder import TrialFolder
from paircost.record.rows import Blame, Call, CallState, CostBasis, InvalidReason, Trial
from paircost.trial.agent_run import AgentRun
from paircost.trial.process.output import quoted_ending


class CapReachedError(StoppedEarlyError):
    """The cap has no room for the next call, pair or try."""


# For each reason that voids a pair: None to run it again, or the error that ends the run.
EFFECTS: dict[InvalidReason, type[PaircostError] | None] = {
    InvalidReason.UPSTREAM_ERROR: None,
    InvalidReason.COST_UNKNOWN: None,
    InvalidReason.RATE_LIMITED: None,
    InvalidReason.DRIFT: None,
    InvalidReason.LEDGER_BELOW_CLIENT: None,
    InvalidReason.NO_CALLS: None,
    InvalidReason.ARM_UNRESOLVED: None,
    InvalidReason.INTERRUPTED: StoppedEarlyError,
    InvalidReason.CAP: CapReachedError,
    InvalidReason.REFUSED: BadInputError,
}
_STOPS = {
    "cap": InvalidReason.CAP,
    "refused": InvalidReason.REFUSED,
    "rate_limited": InvalidReason.RATE_LIMITED,
    "upstream": InvalidReason.UPSTREAM_ERROR,
    "counts": InvalidReason.COST_UNKNOWN,
    "record": InvalidReason.INTERRUPTED,
}


@dataclass(frozen=True)
class Fault:
    """Why an attempt is void."""

    reason: InvalidReason
    detail: str
    ends_run: type[PaircostError] | None = None  # where this case is worse than its reason's usual effect
    rerun_only: bool = False  # where it is milder, and the pair is only run again

    @property
    def effect(self) -> type[PaircostError] | None:
        return None if self.rerun_only else self.ends_run or EFFECTS[self.reason]


def turns_of(calls: Iterable[Call]) -> int:
    return sum(call.state is CallState.COMPLETE for call in calls)


def call_of_unknown_cost(calls: Sequence[Call]) -> Call | None:
    """Return a call that leaves a trial's cost unknown: one with no estimate, or one of many with no usage."""
    lacking = next((call for call in calls if not call.has_cost), None)
    silent = [call for call in calls if call.state is CallState.NO_USAGE]
    counted = sum(call.state in (CallState.COMPLETE, CallState.UNPRICED) for call in calls)
    return lacking or (silent[0] if len(silent) > counted else None)


def cost_basis_of(trial: Trial, arm: Arm, ran_hooks: bool) -> CostBasis:
    """Return whose figure is the trial's cost: the arm's choice if there is such a figure, else the meter's."""
    match arm.cost_basis:
        case "ledger" if ran_hooks:
            return "ledger"
        case "client" if trial.client_cost_usd is not None and trial.ending == "exited":
            return "client"
    return "meter"


def ledger_shortfall(listed: Iterable[Tokens], metered: Iterable[Call]) -> list[str]:
    """Describe each token class of which a ledger lists less than the meter passed to the client."""
    seen = sum((call.tokens for call in metered if call.state is CallState.COMPLETE), Tokens()).by_class()
    found = sum(listed, Tokens()).by_class()
    return [f"{name} {found[name]:,} of {number:,}" for name, number in seen.items() if found[name] < number]


def fault_in_set_up(ran: AgentRun, folder: TrialFolder, *, arm_has_answered: bool) -> Fault | None:
    """Return why a service or the arm's proxy voids a trial. A proxy that has never worked ends the run."""
    if ran.service_fault:
        return Fault(InvalidReason.INTERRUPTED, ran.service_fault, rerun_only=True)
    if ran.proxy_fault:
        outputs = (folder.stderr, folder.answer) if ran.ended.code else ()
        said = next(filter(None, (quoted_ending("The agent said", each, 400) for each in outputs)), "")
        never_worked = not arm_has_answered
        return Fault(InvalidReason.ARM_UNRESOLVED, ran.proxy_fault + said, StoppedEarlyError if never_worked else None)
    return None


def fault_in_calls(
    session: TrialSession,
    how_it_ended: Callable[[], str],
    blame: Blame | None = None,
    *,
    arm_has_answered: bool = False,
) -> Fault | None:
    """Return why a trial's calls did not measure its arm, if they did not.

    `blame` is the meter's finding on a failed last call. A trial with no answer at all counts only if its own request
    is at fault and the arm has answered before, since otherwise the arm may not work at all.
    """
    if session.stop and session.stop.reason in _STOPS:
        ends_run = (
            BadInputError if session.stop.reason == "counts" else StoppedEarlyError if session.stop.lasting else None
        )
        return Fault(_STOPS[session.stop.reason], session.stop.message, ends_run)
    sent = [call for call in session.calls if call.state not in (CallState.FREE, CallState.REFUSED)]
    if unknown := call_of_unknown_cost(sent):
        why = unknown.error or ("The reply had no usage." if unknown.state is CallState.NO_USAGE else "It was cut.")
        return Fault(InvalidReason.COST_UNKNOWN, f"The cost of a call to {unknown.path} is not known. {why}")
    last = session.history.open_failure
    if last and last.failure.passing and blame is None and not session.stop:
        reason = InvalidReason.RATE_LIMITED if last.failure.kind == "rate_limit" else InvalidReason.UPSTREAM_ERROR
        return Fault(reason, f"The trial's last call failed. {last.failure.message}")
    if not any(call.counted_usage for call in sent) and not (blame == "request" and arm_has_answered):
        errors = [call for call in session.calls if call.error]
        return Fault(
            InvalidReason.NO_CALLS, f"No model call was metered. {_error_of(errors[-1]) if errors else how_it_ended()}"
        )
    return None


def _error_of(call: Call) -> str:
    return f"{call.path} gave {call.status}: {call.error}" if call.status else str(call.error)
