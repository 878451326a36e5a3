"""A gateway's own account of the calls that it made for a trial."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from paircost.meter.wire.base import UnreadableUsageError, billed_tier, count, table, text
from paircost.plan.schema import Limits
from paircost.pricing.book import PriceBook
from paircost.pricing.card import NoPriceError
from paircost.pricing.tokens import TOKEN_CLASSES, Tokens, Usage
from paircost.record.rows import Call, CallState, InvalidReason
from paircost.runner.hooks import HookError
from paircost.runner.rules import Fault

_POLLS_IN_A_QUIET_SPELL = 4


@dataclass(frozen=True)
class Ledger:
    calls: list[Call]
    fault: Fault | None


async def read_ledger(
    fetch: Callable[[], Awaitable[str]], trial_id: str, metered: Tokens, prices: PriceBook, limits: Limits
) -> Ledger:
    """Read until the ledger covers what the client saw and has stopped changing, or the time is up."""
    usages: list[Usage] = []
    started = changed_at = time.monotonic()
    while True:
        asked_at = time.monotonic()
        try:
            latest = _parse(await fetch())
        except (HookError, UnreadableUsageError) as error:
            fault: Fault | None = Fault(InvalidReason.COST_UNKNOWN, f"The ledger hook {error}")
        else:
            if sorted(map(repr, latest)) != sorted(map(repr, usages)):
                usages, changed_at = latest, time.monotonic()
            fault = _shortfall(usages, metered)
            if fault is None and asked_at - changed_at < limits.ledger_quiet_s:
                fault = Fault(InvalidReason.COST_UNKNOWN, "The ledger was still changing at `ledger_wait_s`.")
        if fault is None or asked_at - started >= limits.ledger_wait_s + limits.ledger_quiet_s:
            break
        await asyncio.sleep(limits.ledger_quiet_s / _POLLS_IN_A_QUIET_SPELL)
    calls = [Call(trial_id=trial_id, source="ledger", state=CallState.COMPLETE, usage=[usage]) for usage in usages]
    for call in calls:
        try:
            call.cost_usd = call.held_usd = prices.cost(call.usage)
        except NoPriceError as error:
            call.state, call.error = CallState.UNPRICED, str(error)
            fault = Fault(InvalidReason.REFUSED, f"The ledger lists a call that cannot be priced. {error}")
    return Ledger(calls, fault)


def _parse(output: str) -> list[Usage]:
    usages = []
    for number, line in enumerate(output.split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = table(json.loads(line))
            if not (model := text(entry.get("model"))):
                raise UnreadableUsageError("it names no `model`")
            if not entry.keys() & set(TOKEN_CLASSES):
                raise UnreadableUsageError(f"it has none of {', '.join(TOKEN_CLASSES)}")
            tokens = Tokens(*(count(entry, name) for name in TOKEN_CLASSES))
            usages.append(Usage(model, tokens, billed_tier(text(entry.get("tier"))), count(entry, "web_searches")))
        except (ValueError, RecursionError) as error:
            raise UnreadableUsageError(f"printed a line {number} that is not a call: {error}.") from None
    return usages


def _shortfall(usages: list[Usage], metered: Tokens) -> Fault | None:
    listed = sum((usage.tokens for usage in usages), Tokens()).by_class()
    short = [f"{name} {listed[name]:,} of {seen:,}" for name, seen in metered.by_class().items() if listed[name] < seen]
    if short:
        return Fault(InvalidReason.LEDGER_BELOW_CLIENT, f"The ledger lacks tokens the client saw: {', '.join(short)}.")
    return None
