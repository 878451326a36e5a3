"""The calls of one metered command."""

from collections.abc import Sequence
from typing import Any

from paircost.record.recording import trial_spend
from paircost.record.rows import COST_UNKNOWN, Call, CallState
from paircost.report.blocks import Block, Paragraph, Table
from paircost.report.figures import NONE, count


def call_blocks(calls: Sequence[Call], subscription: bool) -> list[Block]:
    billable = [call for call in calls if call.state is not CallState.FREE]
    if not billable:
        return [Paragraph("No call went through the meter, so the command's cost is not known.", "strong")]
    spend = trial_spend(billable)
    unknown = sum(call.state in COST_UNKNOWN for call in billable)
    total = f"${spend.certain:.6f}"
    if unknown:
        total = f"at least {total}; the cost of {unknown} is not known"
    equivalent = ", list-price equivalent" if subscription and any(call.api == "anthropic" for call in billable) else ""
    return [
        Table(["Model", "Input", "Output", "Read", "Write 5m", "Write 1h", "Cost"], [_row(call) for call in billable]),
        Paragraph(f"{count(len(billable), 'call')}, {total}{equivalent}.", "strong"),
    ]


def calls_as_json(calls: Sequence[Call], subscription: bool) -> dict[str, Any]:
    billable = [call for call in calls if call.state is not CallState.FREE]
    certain = float(trial_spend(billable).certain)
    known = bool(billable) and not any(call.state in COST_UNKNOWN for call in billable)
    rows = [
        {
            "model": _model(call),
            "state": call.state,
            "status": call.status,
            **call.tokens.by_class(),
            "cost_usd": None if call.state in COST_UNKNOWN else float(call.cost_usd),
            "raw_usage": call.raw_usage,
        }
        for call in billable
    ]
    return {
        "format_version": 1,
        "cost_usd": certain if known else None,
        "certain_usd": certain,
        "list_price_equivalent": subscription,
        "calls": rows,
    }


def _model(call: Call) -> str | None:
    return call.usage[0].model if call.usage else call.requested_model


def _row(call: Call) -> list[str]:
    tokens = [f"{number:,}" if call.usage else NONE for number in call.tokens.by_class().values()]
    cost = f"${call.cost_usd:.6f}" if call.state is CallState.COMPLETE else call.state.replace("_", " ")
    return [_model(call) or NONE, *tokens, cost]
