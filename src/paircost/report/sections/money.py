"""What was spent, where the money went, and whether the client and the gateway agree with the meter."""

from collections import defaultdict
from collections.abc import Iterator
from math import isclose
from typing import Any

import numpy as np

from paircost.analysis.breakdown import Breakdown, Means, PairedBills
from paircost.finding import Finding
from paircost.pricing.book import stands_for
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import dollars, signed_dollars
from paircost.report.model import Report
from paircost.sources.frame import TrialFrame
from paircost.sources.tallies import ArmTally, CrossCheck, PricedTrials, RecordSummary
from paircost.util.wording import join_truncated, pluralize

# An arm's first calls read this many times the other's tokens from the cache, and this many more, to be flagged.
_UNEVEN_RATIO = 1.5
_UNEVEN_TOKENS = 1_000

_REGIONS_ADD = (0.1, 0.2)


def add_spend(report: Report, frame: TrialFrame) -> None:
    if frame.recording is None:
        costs = frame.columns["cost_usd"]
        unknown = int(np.isnan(costs).sum())
        total = float(np.nansum(costs)) if unknown < len(costs) else None
        report.data["spend_usd"] = total
        text = f"The rows' costs add up to {dollars(total)}." if total is not None else "No row has a cost."
        if unknown and total is not None:
            text += f" The true total is higher: {unknown:,} of the costs are unknown."
    else:
        spend = frame.recording.tally.spend
        report.data |= {
            "spend_usd": float(spend.recorded),
            "spend_certain_usd": float(spend.certain),
            "spend_held_usd": float(spend.held),
        }
        text = f"{dollars(spend.recorded)}, warm-ups and invalid attempts included."
        if spend.certain != spend.held:
            text += (
                f" Some calls' cost is unknown: {dollars(spend.certain)} is certain, "
                f"and {dollars(spend.held)}, the worst case, counts against the cap."
            )
        if frame.rehearsal:
            text += " These dollars are simulated: nothing was spent."
    report.sections += [Heading("Spend"), Paragraph(text)]


def add_breakdown(report: Report, run: RecordSummary) -> None:
    """Add each arm's mean cost against the baseline's, by token class, model and turns."""
    baseline = report.analysis.baseline
    rows = report.data["money"] = []
    if baseline not in run.tally.arms:
        return
    for arm, tally in run.arms:
        if arm == baseline:
            continue
        whole, uneven, uneven_workloads = PairedBills(), PairedBills(), []
        for workload, bills in _by_workload(run.tally.arms[baseline].priced, tally.priced):
            breakdown = bills.break_down()
            rows.append({"workload": workload, "arm": arm, "baseline": baseline, **breakdown})
            whole.extend(bills)
            if _is_uneven(breakdown["first_call_cache_read"]):
                uneven.extend(bills)
                uneven_workloads.append(workload)
        if uneven_workloads:
            reads = uneven.break_down()["first_call_cache_read"]
            message = (
                f"{join_truncated(uneven_workloads)}: first calls read {reads['arm']:,.0f} tokens from the cache in "
                f"{arm} and {reads['baseline']:,.0f} in {baseline}. If the treatment does not explain that, one arm "
                "ran warmer."
            )
            report.add_finding("uneven_cache", message)
        if rows and rows[-1]["arm"] == arm:
            report.sections += _section(baseline, arm, whole.break_down())


def _by_workload(baseline: PricedTrials, arm: PricedTrials) -> Iterator[tuple[str, PairedBills]]:
    """Yield each workload's bills, matched by attempt."""
    partners = {attempt: row for row, attempt in enumerate(baseline.attempts)}
    rows_of = defaultdict(list)
    for row, attempt in enumerate(arm.attempts):
        if attempt in partners:
            rows_of[arm.workloads[row]].append(row)
    for workload, rows in rows_of.items():
        yield workload, PairedBills((baseline.bills[partners[arm.attempts[row]]], arm.bills[row]) for row in rows)


def _is_uneven(reads: Means) -> bool:
    low, high = sorted((reads["baseline"], reads["arm"]))
    return high > low * _UNEVEN_RATIO and high - low > _UNEVEN_TOKENS


def _section(baseline: str, arm: str, breakdown: Breakdown) -> list[Block]:
    def row(label: str, means: Means) -> list[str]:
        return [label, dollars(means["baseline"]), dollars(means["arm"]), signed_dollars(means["difference"])]

    def count_row(label: str, means: Means, spec: str) -> list[str]:
        return [label, f"{means['baseline']:{spec}}", f"{means['arm']:{spec}}", f"{means['difference']:+z{spec}}"]

    models, by_turns = breakdown["usd_by_model"], breakdown["usd_by_turns"]
    rows = [
        row("whole trial", breakdown["usd"]),
        *(row(f"by class: {name.replace('_', ' ')}", means) for name, means in breakdown["usd_by_class"].items()),
        *(row(f"by model: {name}", means) for name, means in models.items() if len(models) > 1),
        count_row("turns", breakdown["turns"], ",.1f"),
        count_row("first call's cache read", breakdown["first_call_cache_read"], ",.0f"),
    ]
    return [
        Heading(f"Where the money went: {arm}", id="money", arm=arm),
        Table(["Mean of a trial", baseline, arm, "Difference"], rows),
        Paragraph(
            f"Of the difference, {signed_dollars(by_turns['number_of_turns'])} comes from the number of turns and "
            f"{signed_dollars(by_turns['cost_of_a_turn'])} from the cost of a turn."
        ),
    ]


def add_cross_checks(report: Report, run: RecordSummary) -> None:
    # A client's own total stays at the client's prices, so beside other prices it checks nothing.
    repriced = any(finding.kind == "repriced" for finding in report.findings)
    rows = report.data["cross_checks"] = []
    for arm, tally in run.arms:
        client = CrossCheck() if repriced else tally.client
        row = {"arm": arm, **_against_meter(tally.ledger, "ledger"), **_against_meter(client, "client")}
        row["hidden_usd"] = row.pop("ledger_gap_usd")
        rows.append(row)
        premium = _premium_left_out(run, arm, client)
        report.findings += _cross_check_findings(row, tally, explained=bool(premium))
        if premium and report.data["money"]:
            left_out = f"the {premium:.0%} that its region adds"
            report.sections += [Paragraph(f"The client's own total for {arm} equals the meter's, less {left_out}.")]
    whole = [row for row in rows if not run.tally.arms[row["arm"]].client_side_only]
    agreeing = [row for row in whole if row["client_trials"] and not row["client_trials_apart"]]
    if agreeing and report.data["money"]:
        checked = pluralize(sum(row["client_trials"] for row in agreeing), "trial")
        arms = ", ".join(row["arm"] for row in agreeing)
        report.sections += [Paragraph(f"The client's own total equals the meter's in all {checked} of {arms}.")]


def _premium_left_out(run: RecordSummary, arm: str, client: CrossCheck) -> float | None:
    """Return the premium of a cloud's region, if that is all that the client's total lacks."""
    if not client.trials_apart or not run.starts[-1].lock["plan"]["arms"].get(arm, {}).get("provider"):
        return None
    return next(
        (each for each in _REGIONS_ADD if isclose(-client.gap_usd, each * float(client.usd), rel_tol=1e-4)), None
    )


def _against_meter(check: CrossCheck, source: str) -> dict[str, Any]:
    return {
        f"{source}_trials": check.trials,
        f"{source}_trials_apart": check.trials_apart,
        f"{source}_usd": float(check.usd) if check.trials else None,
        f"{source}_gap_usd": float(check.gap_usd) if check.trials else None,
    }


def _cross_check_findings(row: dict[str, Any], tally: ArmTally, *, explained: bool) -> Iterator[Finding]:
    arm = row["arm"]
    if row["ledger_trials_apart"]:
        counts = "counts in" if any(basis == "ledger" for _, _, basis in tally.settings) else "is left out of"
        yield Finding(
            "hidden_spend",
            f"{arm}'s ledger holds {dollars(row['ledger_usd'])}, of which {dollars(row['hidden_usd'])} is hidden spend "
            f"that the client never saw. It {counts} the arm's cost.",
        )
    if row["client_trials_apart"] and not explained:
        gap = row["client_gap_usd"]
        yield Finding(
            "client_gap",
            f"{arm}'s client and the meter disagree in {row['client_trials_apart']} of {row['client_trials']} trials: "
            f"the client's total, {dollars(row['client_usd'])}, is {dollars(abs(gap))} "
            f"{'above' if gap > 0 else 'below'} the meter's.",
        )
    if others := {used for own, used in tally.models_used if own and not stands_for(own, used)}:
        yield Finding("other_models", f"{arm} also used {', '.join(sorted(others))}, each priced at its own rates.")
