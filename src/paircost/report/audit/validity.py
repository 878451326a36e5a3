"""Invalid attempts, and the upstream's errors."""

from collections import Counter, defaultdict
from decimal import Decimal

from paircost.record.recording import Recording
from paircost.record.rows import Call, CallState
from paircost.report.blocks import Heading, Table
from paircost.report.figures import NONE, count, dollars
from paircost.report.model import Finding, Report


def add_validity(report: Report, recording: Recording) -> None:
    _add_invalid_attempts(report, recording)
    bad_requests: defaultdict[str, list[Call]] = defaultdict(list)
    for each in recording.trials:
        if each.attempt.role != "smoke":
            bad_requests[each.trial.arm] += [call for call in each.calls if call.is_bad_request]
    for arm, calls in bad_requests.items():
        if calls:
            statuses = " or ".join(sorted({str(call.status) for call in calls}))
            message = (
                f"The upstream answered {count(len(calls), 'request')} of {arm} with {statuses}; a client may then "
                f"drop features and go on. The first said: {(calls[0].error or '')[:200]}"
            )
            report.findings.append(Finding("upstream_400", message, against_treatment=True))
    if unread := sum(each.trial.ledger in ("unread", "failed") for each in recording.trials):
        message = f"The ledger of {count(unread, 'trial')} was not read whole, so the spend may be higher than shown."
        report.findings.append(Finding("ledger_unread", message))
    for arm, trials in recording.counted_by_arm.items():
        rejected = [call for each in trials for call in each.calls if call.state is CallState.REJECTED]
        if others := [call for call in rejected if not (call.is_bad_request or call.is_upstream_error)]:
            message = (
                f"The upstream rejected {count(len(others), 'request')} of {arm}, the first with {others[0].status}."
            )
            report.findings.append(Finding("upstream_rejected", message, against_treatment=True))
        if recovered := sum(call.is_upstream_error for each in trials for call in each.calls):
            message = f"{arm} recovered from {count(recovered, 'upstream error')} in trials that count."
            report.findings.append(Finding("upstream_error_recovered", message))


def _add_invalid_attempts(report: Report, recording: Recording) -> None:
    causes = {each.id: (each.invalid_reason, each.caused_by) for each in recording.attempts if each.invalid_reason}
    usd: defaultdict[object, Decimal] = defaultdict(Decimal)
    for each in recording.trials:
        if each.attempt.id in causes:
            usd[causes[each.attempt.id]] += each.spend.recorded
    tally = Counter(causes.values()).most_common()
    report.data["invalid_attempts"] = [
        {"reason": reason, "arm": arm, "attempts": attempts, "cost_usd": float(usd[reason, arm])}
        for (reason, arm), attempts in tally
    ]
    if tally:
        rows = [
            [str(reason), arm or NONE, str(attempts), dollars(usd[reason, arm])] for (reason, arm), attempts in tally
        ]
        report.sections += [Heading("Invalid attempts"), Table(["Reason", "Caused by", "Attempts", "Spent"], rows, 2)]
