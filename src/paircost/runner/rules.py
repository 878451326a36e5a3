"""What counts. Wrong answers, crashes, time-outs, a trial's own cap and an upstream's 400 all do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from paircost.errors import BadInputError, PaircostError, StoppedEarlyError
from paircost.meter.line import Line
from paircost.plan.schema import Arm
from paircost.pricing.tokens import Tokens
from paircost.record.rows import COST_UNKNOWN, Call, CallState, CostBasis, InvalidReason, Trial


class CapReachedError(StoppedEarlyError):
    pass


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
    "record": InvalidReason.INTERRUPTED,
}


@dataclass(frozen=True)
class Fault:
    reason: InvalidReason
    detail: str
    ends_run: type[PaircostError] | None = None  # where this case is worse than its reason's usual effect
    passing: bool = False  # where it is milder, and the pair is only run again

    @property
    def effect(self) -> type[PaircostError] | None:
        return None if self.passing else self.ends_run or EFFECTS[self.reason]


def turns_of(calls: Iterable[Call]) -> int:
    return sum(call.state is CallState.COMPLETE for call in calls)


def has_no_call(calls: Iterable[Call]) -> bool:
    return not any(call.state is CallState.COMPLETE or call.is_bad_request for call in calls)


def cost_basis_of(trial: Trial, arm: Arm, ran_hooks: bool) -> CostBasis:
    """A client that was stopped has given no total, and a rehearsal with no hooks has no ledger."""
    match arm.cost_basis:
        case "ledger" if ran_hooks:
            return "ledger"
        case "client" if trial.client_cost_usd is not None and trial.ending == "exited":
            return "client"
    return "meter"


def ledger_shortfall(listed: Iterable[Tokens], metered: Iterable[Call]) -> list[str]:
    """Each token class of which a ledger lists less than the meter passed to the client."""
    seen = sum((call.tokens for call in metered if call.state is CallState.COMPLETE), Tokens()).by_class()
    found = sum(listed, Tokens()).by_class()
    return [f"{name} {found[name]:,} of {number:,}" for name, number in seen.items() if found[name] < number]


def fault_on_the_wire(line: Line, how_it_ended: Callable[[], str]) -> Fault | None:
    if line.stop and line.stop.usage_window:
        detail = f"The usage window is spent. Run the same command when it reopens. {line.stop.message}"
        return Fault(InvalidReason.RATE_LIMITED, detail, StoppedEarlyError)
    if line.stop and line.stop.reason in _STOPS:
        return Fault(_STOPS[line.stop.reason], line.stop.message)
    sent = [call for call in line.calls if call.state not in (CallState.FREE, CallState.REFUSED)]
    if unknown := next((call for call in sent if call.state in COST_UNKNOWN), None):
        why = unknown.error or ("The reply had no usage." if unknown.state is CallState.NO_USAGE else "It was cut.")
        return Fault(InvalidReason.COST_UNKNOWN, f"The cost of a call to {unknown.path} is not known. {why}")
    if sent and sent[-1].is_upstream_error:
        return Fault(InvalidReason.UPSTREAM_ERROR, f"The trial's last call failed. {_said(sent[-1])}")
    if has_no_call(sent):
        errors = [call for call in line.calls if call.error]
        return Fault(
            InvalidReason.NO_CALLS, f"No model call was metered. {_said(errors[-1]) if errors else how_it_ended()}"
        )
    return None


def _said(call: Call) -> str:
    return f"{call.path} gave {call.status}: {call.error}" if call.status else str(call.error)
