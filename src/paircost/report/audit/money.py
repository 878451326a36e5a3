"""Where the money went."""

from collections import defaultdict

from paircost.analysis.breakdown import Bill, Breakdown, Means, bill_of, break_down
from paircost.errors import some
from paircost.pricing.book import PriceBook
from paircost.record.recording import Recording
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import dollars
from paircost.report.model import Finding, Report

# An arm's first calls read this many times the other's tokens from the cache, and this many more, to be flagged.
_UNEVEN_RATIO = 1.5
_UNEVEN_TOKENS = 1_000


def add_breakdown(report: Report, recording: Recording, prices: PriceBook) -> None:
    baseline = report.analysis.baseline
    known = {
        arm: [each for each in trials if each.trial.cost_usd is not None]
        for arm, trials in recording.counted_by_arm.items()
    }
    baseline_bills = {each.attempt.id: bill_of(each, prices) for each in known.pop(baseline, [])}
    rows = report.data["money"] = []
    for arm, trials in known.items():
        by_workload: defaultdict[str, list[tuple[Bill, Bill]]] = defaultdict(list)
        for each in (each for each in trials if each.attempt.id in baseline_bills):
            by_workload[each.attempt.workload].append((baseline_bills[each.attempt.id], bill_of(each, prices)))
        uneven = {}
        for workload, pairs in by_workload.items():
            breakdown = break_down(pairs)
            rows.append({"workload": workload, "arm": arm, "baseline": baseline, **breakdown})
            if _is_uneven(breakdown["first_call_cache_read"]):
                uneven[workload] = pairs
        if uneven:
            reads = break_down([pair for pairs in uneven.values() for pair in pairs])["first_call_cache_read"]
            message = (
                f"{some(uneven)}: first calls read {reads['arm']:,.0f} tokens from the cache in {arm} and "
                f"{reads['baseline']:,.0f} in {baseline}. If the treatment does not explain that, one arm ran warmer."
            )
            report.findings.append(Finding("uneven_cache", message))
        if by_workload:
            report.sections += _section(
                baseline, arm, break_down([pair for each in by_workload.values() for pair in each])
            )


def _is_uneven(reads: Means) -> bool:
    low, high = sorted((reads["baseline"], reads["arm"]))
    return high > low * _UNEVEN_RATIO and high - low > _UNEVEN_TOKENS


def _section(baseline: str, arm: str, breakdown: Breakdown) -> list[Block]:
    def row(label: str, means: Means) -> list[str]:
        return [label, dollars(means["baseline"]), dollars(means["arm"]), _signed_dollars(means["difference"])]

    def counted(label: str, means: Means, places: int) -> list[str]:
        return [
            label,
            f"{means['baseline']:,.{places}f}",
            f"{means['arm']:,.{places}f}",
            f"{means['difference']:+z,.{places}f}",
        ]

    models = breakdown["usd_by_model"]
    rows = [
        row("whole trial", breakdown["usd"]),
        *(row(f"by class: {name.replace('_', ' ')}", means) for name, means in breakdown["usd_by_class"].items()),
        *(row(f"by model: {name}", means) for name, means in models.items() if len(models) > 1),
        counted("turns", breakdown["turns"], 1),
        counted("first call's cache read", breakdown["first_call_cache_read"], 0),
    ]
    by_turns = breakdown["usd_by_turns"]
    return [
        Heading(f"Where the money went: {arm}"),
        Table(["Mean of a trial", baseline, arm, "Difference"], rows),
        Paragraph(
            f"Of the difference, {_signed_dollars(by_turns['number_of_turns'])} comes from the number of turns and "
            f"{_signed_dollars(by_turns['cost_of_a_turn'])} from the cost of a turn."
        ),
    ]


def _signed_dollars(usd: float) -> str:
    usd = round(usd, 8)
    return f"{'+' if usd > 0 else ''}{dollars(usd)}"
