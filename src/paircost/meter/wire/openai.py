"""OpenAI Chat and Responses, their side endpoints, and the cost fields that OpenRouter adds."""

import re
from decimal import Decimal
from typing import Any

from paircost.meter.wire.base import (
    Ask,
    Json,
    UnreadableUsageError,
    Wire,
    count,
    positive,
    rest,
    table,
    tables,
    text,
)
from paircost.pricing.tokens import Tokens, Usage

_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_STORED_CONTEXT = ("previous_response_id", "conversation")


class OpenAI(Wire):
    vendor = "openai"
    endpoint = re.compile("")
    telling = re.compile(rb'"(?:usage|error)"\s*:\s*[^n\s]|"type"\s*:\s*"error"')
    reply_keys = ("model", "service_tier", "usage")

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._tool_calls: list[str | None] = []

    def ask(self, request: Json) -> Ask:
        limits = [limit for key in _OUTPUT_LIMITS if (limit := positive(request.get(key)))]
        return Ask(
            model=text(request.get("model")),
            tier=text(request.get("service_tier")),
            output_limit=0 if self.path.endswith("/embeddings") else max(limits, default=None),
            choices=max(positive(request.get(key)) or 1 for key in ("n", "best_of")),
            hidden_context=any(request.get(key) for key in _STORED_CONTEXT),
        )

    def with_usage_requested(self, request: Json) -> Json | None:
        options = table(request.get("stream_options"))
        if request.get("stream") and self.path.endswith("/completions") and not options.get("include_usage"):
            return request | {"stream_options": options | {"include_usage": True}}
        return None

    def is_usage_only(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices") and not event.get("error")

    def take(self, event: Json) -> None:
        reply = table(event.get("response")) or event
        if event.get("type") == "error" or reply.get("error"):
            self.error = table(reply.get("error")) or reply
        self.model = text(reply.get("model")) or self.model
        self.tier = text(reply.get("service_tier")) or self.tier
        if reported := table(reply.get("usage")):
            self.raw_usage = reported
            self._tool_calls = [text(item.get("type")) for item in tables(reply.get("output")) if _is_charged(item)]
            # Some servers send a running count with every chunk.
            running = any("delta" in choice and not choice.get("finish_reason") for choice in _speaking(reply))
            self.finished = not running and reply.get("status") not in ("queued", "in_progress")

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        prompt_key, output_key = (
            ("prompt_tokens", "completion_tokens") if "prompt_tokens" in raw else ("input_tokens", "output_tokens")
        )
        details = raw.get(f"{prompt_key}_details")
        if count(details, "audio_tokens") or count(raw, f"{output_key}_details", "audio_tokens"):
            raise UnreadableUsageError("audio tokens have rates of their own, which a price card does not hold")
        prompt = count(raw, prompt_key, required=True)
        output = count(raw, output_key, required=not self.path.endswith("/embeddings"))
        read = count(details, "cached_tokens") or count(raw, "prompt_cache_hit_tokens")
        written = count(details, "cache_write_tokens")
        long_lived = count(details, "cache_write_tokens_details", "ttl_12h_tokens")
        tokens = Tokens(
            input=rest(prompt, read, written),
            # Some compatible endpoints count thinking in the total alone.
            output=max(output, count(raw, "total_tokens") - prompt),
            cache_read=read,
            cache_write_5m=rest(written, long_lived),
            cache_write_1h=long_lived,
        )
        searches = (self._tool_calls.count(kind) for kind in ("web_search_call", "file_search_call"))
        return [Usage(model, tokens, tier, *searches)]

    def provider_cost(self, raw: Json) -> Decimal | None:
        if not isinstance(raw.get("cost"), int | float):
            return None
        charges = [raw["cost"]]
        if raw.get("is_byok"):  # `cost` is then only OpenRouter's fee
            charges.append(table(raw.get("cost_details")).get("upstream_inference_cost"))
        if not all(type(charge) in (int, float) and 0 <= charge < 1e6 for charge in charges):
            raise UnreadableUsageError("its cost fields do not give a whole cost")
        return sum((Decimal(str(charge)) for charge in charges), Decimal(0))

    def starting_parts(self, request: Json) -> dict[str, Any]:
        items = request.get("messages") or request.get("input")
        if not isinstance(items, list):
            return {"system": request.get("instructions"), "tools": request.get("tools"), "context": items}
        tools = [item for item in tables(items) if item.get("type") == "additional_tools"]
        system = [item for item in tables(items) if item.get("role") in ("system", "developer") and item not in tools]
        return {
            "system": [request.get("instructions"), *system],
            "tools": [*tables(request.get("tools")), *tools],
            "context": [item for item in items if item not in system and item not in tools],
        }


def _speaking(reply: Json) -> list[Json]:
    """The choices of a chunk that still carry output."""
    return [
        choice
        for choice in tables(reply.get("choices"))
        if any(value for key, value in table(choice.get("delta")).items() if key != "role")
    ]


def _is_charged(item: Json) -> bool:
    # Opening a page, or finding text in it, is part of a search and has no fee.
    return text(table(item.get("action")).get("type")) in (None, "search")
