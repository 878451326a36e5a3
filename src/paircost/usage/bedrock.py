"""Bedrock's runtime APIs, which name the model in the path: Converse, and invoke with the maker's own body."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from paircost.pricing.tokens import Tokens, Usage
from paircost.usage.anthropic import AnthropicMessages
from paircost.usage.base import RequestLimits, UsageReader, billed_tier, positive, strings_under, token_count
from paircost.util.json_values import Json, as_dict, as_dicts, as_str

_COUNT_HEADERS = {
    "inputTokens": "x-amzn-bedrock-input-token-count",
    "outputTokens": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokens": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokens": "x-amzn-bedrock-cache-write-input-token-count",
}
_METRICS = "amazon-bedrock-invocationMetrics"
_GUARDRAIL = "a guardrail, which is billed by the length of the text"


def _tier_in(headers: Mapping[str, str]) -> str | None:
    return _tier(headers.get("x-amzn-bedrock-service-tier"), headers.get("x-amzn-bedrock-performanceconfig-latency"))


def _tier_of(block: Json) -> str | None:
    return _tier(as_dict(block.get("serviceTier")).get("type"), as_dict(block.get("performanceConfig")).get("latency"))


def _tier(service: object, latency: object) -> str | None:
    """Return the tier that sets the price. Latency-optimized inference has rates of its own."""
    return billed_tier(as_str(latency)) or as_str(service)


class BedrockClaude(AnthropicMessages):
    """Reads Anthropic's Messages, as Bedrock's invoke carries them."""

    endpoint = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")
    _served_tier: str | None = None

    @classmethod
    def reads(cls, path: str, request: Json) -> bool:
        return "anthropic_version" in request and super().reads(path, request)

    def limits(self) -> RequestLimits:
        limits = super().limits()
        return replace(limits, model=self.model_in_path(), tier=billed_tier(_tier_in(self.headers)) or limits.tier)

    def on_headers(self, headers: Mapping[str, str]) -> None:
        self._served_tier = _tier_in(headers) or _tier_in(self.headers)
        if "x-amzn-bedrock-guardrailidentifier" in self.headers:
            self.unpriced = _GUARDRAIL

    def on_event(self, event: Json) -> None:
        super().on_event(event)
        self.tier = billed_tier(self._served_tier) or self.tier or self._served_tier


class BedrockConverse(UsageReader):
    """Reads usage from Converse, whose shape is the same for every model."""

    vendor = "anthropic"
    endpoint = re.compile(r"/model/(.+)/(?:converse(?:-stream)?|count-tokens)$")
    usage_event_pattern = re.compile(rb'"(?:usage|stopReason|error)"')
    output_sign = re.compile(rb'"contentBlock')
    written_text = strings_under("text|input")
    reply_keys: ClassVar[tuple[str, ...]] = ("stopReason", "serviceTier", "performanceConfig", "usage")

    def limits(self) -> RequestLimits:
        output_limit = positive(as_dict(self.request.get("inferenceConfig")).get("maxTokens"))
        return RequestLimits(self.model_in_path(), _tier_of(self.request) or _tier_in(self.headers), output_limit)

    def on_event(self, event: Json) -> None:
        if event.get("type") == "error":
            self.error = as_dict(event.get("error")) or event
        reply = as_dict(event.get("metadata")) or as_dict(event.get("messageStop")) or event
        self.finish_reason = as_str(reply.get("stopReason")) or self.finish_reason
        if reported := as_dict(reply.get("usage")):
            self.raw_usage, self.finished, self.tier = reported, True, _tier_of(reply)
            router = as_dict(as_dict(reply.get("trace")).get("promptRouter"))
            self.model = as_str(router.get("invokedModelId"))

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        written = token_count(raw, "cacheWriteInputTokens")
        if details := as_dicts(raw.get("cacheDetails")):
            long = min(written, sum(token_count(each, "inputTokens") for each in details if each.get("ttl") == "1h"))
        else:
            asked = self._lifetimes_asked()
            long = written if asked == {"1h"} else 0
            if written and len(asked) > 1:
                self.unpriced = "cache writes whose lifetime it does not give"
        if self.request.get("guardrailConfig") or "x-amzn-bedrock-guardrailidentifier" in self.headers:
            self.unpriced = _GUARDRAIL
        if any(as_dict(raw.get("serverToolUsage")).values()):
            self.unpriced = "a tool that Bedrock ran"
        tokens = Tokens(
            input=token_count(raw, "inputTokens", required=True),
            output=token_count(raw, "outputTokens", required=True),
            cache_read=token_count(raw, "cacheReadInputTokens"),
            cache_write_5m=written - long,
            cache_write_1h=long,
        )
        return [Usage(model, tokens, tier)]

    def starting_parts(self) -> dict[str, Any]:
        request = self.request
        tools = as_dict(request.get("toolConfig")).get("tools")
        return {"system": request.get("system"), "tools": tools, "context": request.get("messages")}

    def with_only_prompt(self, prompt: str) -> Json:
        return self.request | {"messages": [{"role": "user", "content": [{"text": prompt}]}]}

    def _lifetimes_asked(self) -> set[str]:
        parts = self.starting_parts()
        blocks = [*as_dicts(parts["system"]), *as_dicts(parts["tools"])]
        blocks += [block for message in as_dicts(parts["context"]) for block in as_dicts(message.get("content"))]
        return {as_str(point.get("ttl")) or "5m" for block in blocks if (point := as_dict(block.get("cachePoint")))}


class BedrockInvoke(BedrockConverse):
    """Reads any other maker's invoke, from the counts that Bedrock adds to a reply's headers or its last event."""

    endpoint = BedrockClaude.endpoint
    usage_event_pattern = re.compile(rb'"(?:%b|error)"' % _METRICS.encode())
    output_sign = re.compile(rb"data:")
    reply_keys = ("inputTextTokenCount",)

    def on_headers(self, headers: Mapping[str, str]) -> None:
        self.tier = _tier_in(headers)
        self._count({name: headers.get(header, "") for name, header in _COUNT_HEADERS.items()})

    def on_event(self, event: Json) -> None:
        if event.get("type") == "error":
            self.error = as_dict(event.get("error")) or event
        if metrics := as_dict(event.get(_METRICS)):
            self._count({name: str(metrics.get(name.replace("Tokens", "TokenCount"))) for name in _COUNT_HEADERS})
        elif self.raw_usage is None and "embedding" in event:  # Titan's own count
            self._count({"inputTokens": str(event.get("inputTextTokenCount"))})

    def with_only_prompt(self, prompt: str) -> Json:
        return self.request  # its shape is not known

    def _count(self, stated: Mapping[str, str]) -> None:
        counts = {name: int(text) for name, text in stated.items() if re.fullmatch(r"[0-9]{1,12}", text)}
        if "inputTokens" in counts:
            self.raw_usage, self.finished = {"outputTokens": 0} | counts, True
