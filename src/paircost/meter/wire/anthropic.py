"""Anthropic Messages."""

import re
from dataclasses import replace
from typing import Any

from paircost.meter.wire.base import Ask, Json, Wire, count, positive, table, tables, text
from paircost.pricing.tokens import Tokens, Usage


class AnthropicMessages(Wire):
    vendor = "anthropic"
    endpoint = re.compile(r"/messages(/count_tokens|/batches.*)?/?$")
    telling = re.compile(rb'"(?:usage|error)"')
    reply_keys = ("model", "usage")

    def ask(self, request: Json) -> Ask:
        return Ask(text(request.get("model")), text(request.get("speed")), positive(request.get("max_tokens")))

    def take(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "error":
            self.error = table(event.get("error"))
            return
        message = table(event.get("message")) if kind == "message_start" else event
        self.model = text(message.get("model")) or self.model
        if reported := table(message.get("usage")):
            # A delta's counts are running totals, and it leaves out or nulls those that did not change.
            self.raw_usage = (self.raw_usage or {}) | {key: n for key, n in reported.items() if n is not None}
            self.tier = text(self.raw_usage.get("speed"))
            self.finished = kind != "message_start"

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        # The top level leaves out compaction and advisors, so iterations are priced in its place.
        iterations = tables(raw.get("iterations")) or [raw]
        long_lived = count(raw, "cache_creation", "ephemeral_1h_input_tokens") > count(
            raw, "cache_creation", "ephemeral_5m_input_tokens"
        )
        usages = []
        for iteration in iterations:
            own_model = text(iteration.get("model")) or model
            advisor = iteration.get("type") == "advisor_message"
            usages.append(Usage(own_model, _tokens(iteration, long_lived), None if advisor else tier))
        usages[0] = replace(usages[0], web_searches=count(raw, "server_tool_use", "web_search_requests"))
        return usages

    def starting_parts(self, request: Json) -> dict[str, Any]:
        return {"system": request.get("system"), "tools": request.get("tools"), "context": request.get("messages")}


def _tokens(block: Json, long_lived: bool) -> Tokens:
    short = count(block, "cache_creation", "ephemeral_5m_input_tokens")
    long = count(block, "cache_creation", "ephemeral_1h_input_tokens")
    written = block.get("cache_creation_input_tokens")
    if written is not None:
        # A delta can change the total without a new split. The change goes to the lifetime that the call used most.
        total = count(block, "cache_creation_input_tokens")
        if long_lived:
            short = min(short, total)
            long = total - short
        else:
            long = min(long, total)
            short = total - long
    return Tokens(
        input=count(block, "input_tokens", required=True),
        output=count(block, "output_tokens", required=True),
        cache_read=count(block, "cache_read_input_tokens"),
        cache_write_5m=short,
        cache_write_1h=long,
    )
