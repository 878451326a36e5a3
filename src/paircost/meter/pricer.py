"""The money side of a call: admission under the caps, and settlement at the locked prices."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from math import ceil

from paircost.meter.budget import DEFAULT_CONTEXT_WINDOW, CapError, worst_case
from paircost.meter.call_log import CallLog
from paircost.meter.session import Stop, TrialSession
from paircost.pricing.book import PriceBook, name_to_price
from paircost.pricing.card import NoPriceError
from paircost.pricing.tokens import Tokens, Usage
from paircost.record.rows import COST_UNKNOWN, Call, CallState, now
from paircost.record.store import RecordWriteError
from paircost.usage.base import RequestLimits, UnreadableUsageError, UsageReader, billed_tier, stated_cost
from paircost.usage.gateway import GatewayStatement

_log = logging.getLogger(__name__)
BYTES_IN_A_TOKEN = 4
# No tokenizer comes near this. It is so loose because a gateway may rightly send less than it was given.
_MOST_BYTES_IN_A_TOKEN = 200
_ENOUGH_FOR_ANY_REQUEST = 500  # tokens; a provider may clear old tool results, however long
_NOT_TEXT = frozenset(
    {"data", "bytes", "file_data", "url", "image_url", "signature", "thoughtSignature", "encrypted_content"}
)


class SessionClosedError(Exception):
    """The trial ended while this call waited its turn."""


class RefusalError(Exception):
    """The meter will not send this call, nor any later one of its trial."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.message)
        self.stop = stop


class CallPricer:
    """Reserves each call's worst case before it is sent, and prices it afterwards."""

    def __init__(self, prices: PriceBook, call_log: CallLog) -> None:
        self._prices = prices
        self._call_log = call_log

    async def admit(self, session: TrialSession, call: Call, limits: RequestLimits, model: str) -> None:
        """Reserve the call's worst case and put it on record, or raise RefusalError."""
        try:
            _check_open(session, call)
            earlier_tokens = session.context_tokens.get(limits.continues or "")
            bound = worst_case(self._prices.card(model), model, limits, call.request_bytes, earlier_tokens)
            with session.waiting():
                await self._call_log.reserve(call, bound)
            _check_open(session, call)
        except NoPriceError as error:
            raise RefusalError(Stop("refused", str(error))) from None
        except CapError as error:
            raise RefusalError(Stop("cap", str(error))) from None
        except RecordWriteError as error:
            raise RefusalError(Stop("record", str(error))) from None

    def settle(self, session: TrialSession, call: Call, reader: UsageReader, state: CallState) -> None:
        """Close a call. `state` is what the connection showed; the reply's content may say worse."""
        call.state = state
        if state in (CallState.COMPLETE, CallState.INCOMPLETE):
            self._price(session, call, reader)
        call.held_usd = _held(call, reader)
        if call.state is CallState.FAILED and not reader.finished:
            call.cost_usd = Decimal(0)  # providers do not say whether they bill a reply that ends in an error
        call.duration_s = (now() - call.created_at).total_seconds()
        call.finish_reason = reader.finish_reason
        if call.source == "meter":
            if call.state in COST_UNKNOWN and session.rules.on_errors == "wait":
                self._estimate(session, call, reader)
            session.calls.append(call)
            session.settled_usd += call.counted_usd
        if call.state is CallState.COMPLETE and reader.reply_id:
            session.context_tokens[reader.reply_id] = call.tokens.prompt + call.tokens.output
        _log_call(call)
        try:
            self._call_log.settle(call)
        except RecordWriteError as error:
            session.end(Stop("record", str(error)))

    def _price(self, session: TrialSession, call: Call, reader: UsageReader) -> None:
        """Set the call's usage, cost and final state from what the reply reported."""
        call.raw_usage, call.reported_tier = reader.raw_usage, reader.tier
        if reader.error is not None:
            call.state = CallState.FAILED
        elif reader.raw_usage is not None:
            call.state = CallState.COMPLETE if reader.finished else CallState.INCOMPLETE
        elif call.state is CallState.COMPLETE:
            call.state = CallState.NO_USAGE
        if reader.raw_usage is None:
            return
        requested, gateway = call.requested_model or "", reader.gateway
        try:
            tier = billed_tier(reader.tier or call.requested_tier)
            usages = reader.usage(reader.raw_usage, (gateway and gateway.model) or reader.model or requested, tier)
            call.usage = [
                replace(usage, model=name_to_price(usage.model, requested), region=reader.region() or usage.region)
                for usage in usages
            ]
            call.provider_cost_usd = stated_cost(reader.raw_usage)
        except UnreadableUsageError as error:
            call.state, call.error = CallState.NO_USAGE, f"The reply's usage cannot be priced: {error}."
            return
        if gateway:
            _take_statement(call, gateway)
        if call.provider_cost_usd is not None:
            call.cost_usd = call.provider_cost_usd
            return
        if call.state is CallState.COMPLETE and session.rules.check_counts and self._refuse_counts(call, reader):
            return
        if reader.unpriced:
            call.state, call.error = CallState.UNPRICED, f"No price covers part of the reply: {reader.unpriced}."
        for usage in call.usage:
            try:
                call.cost_usd += self._prices.cost([usage])
            except (NoPriceError, RecordWriteError) as error:
                call.state, call.error = CallState.UNPRICED, str(error)
                session.end(Stop("refused" if isinstance(error, NoPriceError) else "record", str(error)))

    def _refuse_counts(self, call: Call, reader: UsageReader) -> bool:
        """Return whether the counts cannot be true, and if so make the call's cost unknown."""
        window = max(self._prices.card(call.requested_model or "").context_window or 0, DEFAULT_CONTEXT_WINDOW)
        if why := impossible_counts(call, reader, window):
            call.state, call.usage, call.error = CallState.NO_USAGE, [], f"The reply's counts cannot be true: {why}."
            reader.counts_refused = True
        return reader.counts_refused

    def _estimate(self, session: TrialSession, call: Call, reader: UsageReader) -> None:
        if call.provider_cost_usd is not None and reader.finished:
            call.estimated_usage, call.estimated_usd = call.usage, call.provider_cost_usd
            return
        usage = estimated_usage(call, reader, session.calls, billed_tier(call.requested_tier))
        with suppress(NoPriceError, RecordWriteError):  # its cost then stays unknown
            call.estimated_usage, call.estimated_usd = usage, self._prices.cost(usage)
            call.held_usd = max(call.held_usd, call.estimated_usd)


def _take_statement(call: Call, gateway: GatewayStatement) -> None:
    call.gateway = "cached" if gateway.cached else "forwarded"
    if gateway.cached:  # its body repeats the counts and the cost of the call that filled the cache
        call.usage, call.provider_cost_usd = [Usage(call.usage[-1].model, Tokens())], Decimal(0)
    elif call.provider_cost_usd is None:
        call.provider_cost_usd = gateway.cost_usd


def _held(call: Call, reader: UsageReader) -> Decimal:
    """Return what the call counts for against the cap: its cost if that is certain, else its worst case."""
    if call.state is CallState.FAILED and call.usage and (reader.finished or not reader.began_output):
        return call.cost_usd
    if call.state in (CallState.COMPLETE, CallState.FREE, CallState.REFUSED, CallState.REJECTED):
        return call.cost_usd
    return max(call.reserved_usd, call.cost_usd)


def _check_open(session: TrialSession, call: Call) -> None:
    """Raise if the trial may make no more calls."""
    if call.source == "probe":  # it is the meter's own, and may follow the trial's end
        return
    if session.stop is not None:
        raise RefusalError(session.stop)
    if not session.open:
        raise SessionClosedError
    if (cap := session.rules.trial_cap) is not None and session.settled_usd >= cap:
        raise RefusalError(Stop("trial_cap", f"The trial reached its cap of ${cap}."))


def _log_call(call: Call) -> None:
    tokens = ",".join(f"{name}:{count}" for name, count in call.tokens.by_class().items() if count)
    usd = f"{'' if call.estimated_usd is None else '~'}{call.counted_usd:.6f}" if call.has_cost else "unknown"
    kind = "probe" if call.source == "probe" else "call"
    asked = f"model={call.requested_model} path={call.path} bytes={call.request_bytes}"
    billed = f"status={call.status} state={call.state} tokens={tokens or 0} usd={usd}"
    ended = f"seconds={call.duration_s:.2f} finish={call.finish_reason}{f' error={call.error}' if call.error else ''}"
    _log.info("trial %s: %s %s %s %s", call.trial_id, kind, asked, billed, ended)


def impossible_counts(call: Call, reader: UsageReader, context_window: int) -> str | None:
    """Return why a complete call's counts cannot be true, if they cannot."""
    tokens = call.tokens
    if reader.finish_reason == "refusal":  # which is not billed
        return None
    if tokens.prompt < _ENOUGH_FOR_ANY_REQUEST and tokens.prompt * _MOST_BYTES_IN_A_TOKEN < call.request_bytes:
        least = max(_text_length(reader.request) // _MOST_BYTES_IN_A_TOKEN, bool(reader.starting_parts()["context"]))
        if tokens.prompt < least:
            return f"{tokens.prompt:,} prompt tokens are too few for a request of {call.request_bytes:,} bytes"
    one_pass = len(call.usage) == 1 and not (call.usage[0].web_searches or call.usage[0].file_searches)
    if one_pass and tokens.prompt > call.request_bytes + context_window:
        return f"{tokens.prompt:,} prompt tokens are too many for a request of {call.request_bytes:,} bytes"
    if tokens.output <= 1 and (length := reader.output_length()) > 2 * _MOST_BYTES_IN_A_TOKEN:
        return f"{tokens.output} output tokens are too few for a reply of {length:,} characters"
    return None


def estimated_usage(call: Call, reader: UsageReader, earlier: Sequence[Call], tier: str | None) -> list[Usage]:
    """Return the likely usage of a call that ended without its final counts. `earlier` are the trial's other calls."""
    if call.state is CallState.FAILED and not (reader.began_output or reader.finished):
        return []  # like an error status, which is not billed
    if reader.finished and call.usage:
        return call.usage
    *done, last = call.usage or [_like_last_prompt(call, earlier, tier, reader.region())]
    output = max(last.tokens.output, ceil(reader.output_length() / BYTES_IN_A_TOKEN))
    return [*done, replace(last, tokens=replace(last.tokens, output=output))]


def _like_last_prompt(call: Call, earlier: Sequence[Call], tier: str | None, region: str | None) -> Usage:
    """Scale the prompt of the model's last complete call by the requests' sizes, keeping its share of cache reads."""
    for other in reversed(earlier):
        ran = other.state is CallState.COMPLETE and other.gateway != "cached"
        if ran and other.requested_model == call.requested_model:
            scale, usage = call.request_bytes / other.request_bytes, other.usage[-1]
            counts = {name: round(number * scale) for name, number in usage.tokens.by_class().items()}
            return Usage(usage.model, Tokens(**counts | {"output": 0}), usage.tier, region=usage.region)
    return Usage(call.requested_model or "", Tokens(input=call.request_bytes // BYTES_IN_A_TOKEN), tier, region=region)


def _text_length(request: object) -> int:
    length, waiting = 0, [request]
    while waiting:
        match value := waiting.pop():
            case str():
                length += len(value)
            case {"type": "compaction"}:  # the provider skips what it sums up
                return 0
            case list():
                waiting += value
            case dict() if not value.get("defer_loading"):
                waiting += [inner for key, inner in value.items() if key not in _NOT_TEXT]
    return length
