"""The meter's dollars beside the client's and the gateway's own."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from paircost.pricing.book import undated
from paircost.record.recording import RecordedTrial, Recording
from paircost.report.blocks import Paragraph
from paircost.report.figures import count, dollars
from paircost.report.model import Finding, Report

_AGREE_WITHIN_USD = Decimal("0.000001")


def add_cross_checks(report: Report, recording: Recording) -> None:
    # A client's own total stays at the client's prices, so beside other prices it checks nothing.
    repriced = any(finding.kind == "repriced" for finding in report.findings)
    rows = report.data["cross_checks"] = []
    for arm, trials in recording.counted_by_arm.items():
        row = {"arm": arm, **_against_meter(trials, "ledger"), **_against_meter([] if repriced else trials, "client")}
        row["hidden_usd"] = row.pop("ledger_gap_usd")
        rows.append(row)
        report.findings += _findings(row, trials)
    agreeing = [row for row in rows if row["client_trials"] and not row["client_trials_apart"]]
    if agreeing and report.data["money"]:
        trials_checked = count(sum(row["client_trials"] for row in agreeing), "trial")
        arms = ", ".join(row["arm"] for row in agreeing)
        report.sections.append(
            Paragraph(f"The client's own total equals the meter's in all {trials_checked} of {arms}.")
        )


def _against_meter(trials: Sequence[RecordedTrial], source: str) -> dict[str, Any]:
    figures = [(getattr(each.trial, f"{source}_cost_usd"), each.trial.meter_cost_usd) for each in trials]
    both = [(own, metered) for own, metered in figures if own is not None and metered is not None]
    return {
        f"{source}_trials": len(both),
        f"{source}_trials_apart": sum(abs(own - metered) > _AGREE_WITHIN_USD for own, metered in both),
        f"{source}_usd": float(sum(own for own, _ in both)) if both else None,
        f"{source}_gap_usd": float(sum(own - metered for own, metered in both)) if both else None,
    }


def _findings(row: dict[str, Any], trials: Sequence[RecordedTrial]) -> Iterator[Finding]:
    arm = row["arm"]
    if row["ledger_trials_apart"]:
        counts = "counts in" if any(each.trial.cost_basis == "ledger" for each in trials) else "is left out of"
        yield Finding(
            "hidden_spend",
            f"{arm}'s ledger holds {dollars(row['ledger_usd'])}, of which {dollars(row['hidden_usd'])} is hidden spend "
            f"that the client never saw. It {counts} the arm's cost.",
        )
    if row["client_trials_apart"]:
        gap = row["client_gap_usd"]
        yield Finding(
            "client_gap",
            f"{arm}'s client and the meter disagree in {row['client_trials_apart']} of {row['client_trials']} trials: "
            f"the client's total, {dollars(row['client_usd'])}, is {dollars(abs(gap))} "
            f"{'above' if gap > 0 else 'below'} the meter's.",
        )
    others = {
        usage.model
        for each in trials
        for call in each.calls
        for usage in call.usage
        if each.trial.model and undated(usage.model) != undated(each.trial.model)
    }
    if others:
        yield Finding("other_models", f"{arm} also used {', '.join(sorted(others))}, each priced at its own rates.")
