"""Invalid attempts, and the upstream's errors."""

from paircost.errors import count
from paircost.report.blocks import Heading, Table
from paircost.report.figures import NONE, dollars
from paircost.report.model import Finding, Report
from paircost.sources.summary import RecordSummary


def add_validity(report: Report, run: RecordSummary) -> None:
    _add_invalid_attempts(report, run)
    for arm, bad in run.tally.bad_requests.items():
        if bad.statuses:
            statuses = " or ".join(sorted(map(str, bad.statuses)))
            message = (
                f"The upstream answered {count(bad.statuses.total(), 'request')} of {arm} with {statuses}; a client "
                f"may then drop features and go on. The first said: {(bad.first_error or '')[:200]}"
            )
            report.findings.append(Finding("upstream_400", message, against_treatment=True))
    if unread := run.tally.unread_ledgers:
        message = f"The ledger of {count(unread, 'trial')} was not read whole, so the spend may be higher than shown."
        report.findings.append(Finding("ledger_unread", message))
    for arm, tally in run.arms:
        if rejected := tally.rejected.statuses:
            requests, first = count(rejected.total(), "request"), next(iter(rejected))
            message = f"The upstream rejected {requests} of {arm}, the first with {first}."
            report.findings.append(Finding("upstream_rejected", message, against_treatment=True))
        if tally.recovered_errors:
            message = f"{arm} recovered from {count(tally.recovered_errors, 'upstream error')} in trials that count."
            report.findings.append(Finding("upstream_error_recovered", message))


def _add_invalid_attempts(report: Report, run: RecordSummary) -> None:
    tally, usd = run.tally.invalid_attempts.most_common(), run.tally.invalid_usd
    report.data["invalid_attempts"] = [
        {"reason": reason, "arm": arm, "attempts": attempts, "cost_usd": float(usd[reason, arm])}
        for (reason, arm), attempts in tally
    ]
    if tally:
        rows = [
            [str(reason), arm or NONE, str(attempts), dollars(usd[reason, arm])] for (reason, arm), attempts in tally
        ]
        report.sections += [Heading("Invalid attempts"), Table(["Reason", "Caused by", "Attempts", "Spent"], rows, 2)]
