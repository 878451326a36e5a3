"""OpenAI Chat and Responses, their side endpoints, and the servers that copy them."""

import json
import re
from itertools import takewhile
from typing import Any

from paircost.pricing.tokens import Tokens, Usage
from paircost.usage.base import RequestLimits, UsageReader, positive, remainder, stated_cost, strings_under, token_count
from paircost.util.json_values import Json, as_dict, as_dicts, as_str

_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_STORED_CONTEXT = ("previous_response_id", "conversation")
_HOSTED_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation")
_UNPRICED_ITEMS = {"code_interpreter_call": "a code interpreter's container", "image_generation_call": "an image"}


class OpenAI(UsageReader):
    """Reads usage from OpenAI's APIs, and from any path that no other reader claims."""

    vendor = "openai"
    endpoint = re.compile("")  # any other path: side endpoints share this shape
    usage_event_pattern = re.compile(
        rb'"(?:(?:usage|finish_reason)"\s*:\s*[^n\s]|response\.(?:completed|incomplete)"|error"(?!\s*:\s*null))'
    )
    output_sign = re.compile(rb'"(?:choices|response\.output_)')
    written_text = strings_under("content|text|delta|arguments|reasoning|reasoning_content")
    reply_keys = ("model", "service_tier", "usage")

    def __init__(self, path: str, request: Json) -> None:
        super().__init__(path, request)
        self._counted_reply: Json = {}

    def limits(self) -> RequestLimits:
        request = self.request
        limits = [limit for key in _OUTPUT_LIMITS if (limit := positive(request.get(key)))]
        return RequestLimits(
            model=as_str(request.get("model")),
            tier=as_str(request.get("service_tier")),
            output_limit=0 if self.path.endswith("/embeddings") else max(limits, default=None),
            choices=max(positive(request.get(key)) or 1 for key in ("n", "best_of")),
            hidden_context=bool(request.get("conversation")) or "id" in as_dict(request.get("prompt")),
            continues=as_str(request.get("previous_response_id")),
        )

    def with_usage_requested(self, body: bytes) -> bytes | None:
        request, options = self.request, as_dict(self.request.get("stream_options"))
        if not request.get("stream") or not self.path.rstrip("/").endswith("/completions"):
            return None
        if "stream_options" not in request:
            return body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
        if options.get("include_usage"):
            return None
        return json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()

    def is_usage_only(self, event: Json) -> bool:
        # OpenAI's has no choice, and LiteLLM's has an empty one.
        fields = [(key, value) for choice in as_dicts(event.get("choices")) for key, value in choice.items()]
        says = any(any(value.values()) if isinstance(value, dict) else value for key, value in fields if key != "index")
        return bool(event.get("usage")) and not says and not event.get("error")

    def on_event(self, event: Json) -> None:
        reply = as_dict(event.get("response")) or event
        if event.get("type") == "error" or reply.get("error"):
            self.error = as_dict(reply.get("error")) or reply
        self.model = as_str(reply.get("model")) or self.model
        if reply.get("service_tier") != "auto":  # which only repeats the request
            self.tier = as_str(reply.get("service_tier")) or self.tier
        reasons = [choice.get("finish_reason") for choice in as_dicts(reply.get("choices"))]
        if reply.get("status") in ("completed", "incomplete"):
            reasons += [as_dict(reply.get("incomplete_details")).get("reason"), reply["status"]]
        self.finish_reason = next(filter(None, map(as_str, reasons)), self.finish_reason)
        if reported := as_dict(reply.get("usage")):
            self.raw_usage, self._counted_reply = reported, reply
            self.reply_id = as_str(reply.get("id"))
            self.finished = not _is_running_count(reply) and reply.get("status") not in ("queued", "in_progress")

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        prompt_key, output_key = (
            ("prompt_tokens", "completion_tokens") if "prompt_tokens" in raw else ("input_tokens", "output_tokens")
        )
        details, output_details = raw.get(f"{prompt_key}_details"), raw.get(f"{output_key}_details")
        if token_count(details, "audio_tokens") or token_count(output_details, "audio_tokens"):
            self.unpriced = "audio"
        if token_count(output_details, "image_tokens"):
            self.unpriced = "an image"
        prompt = token_count(raw, prompt_key, required=True)
        output = token_count(raw, output_key, required=not self.path.endswith("/embeddings"))
        # The later names are those of DeepSeek, Moonshot and LiteLLM.
        read = (
            token_count(details, "cached_tokens")
            or token_count(raw, "prompt_cache_hit_tokens")
            or token_count(raw, "cached_tokens")
        )
        written = token_count(details, "cache_write_tokens") or token_count(raw, "cache_creation_input_tokens")
        long_lived = token_count(details, "cache_write_tokens_details", "ttl_12h_tokens") or token_count(
            details, "cache_creation_token_details", "ephemeral_1h_input_tokens"
        )
        if read + written > prompt and stated_cost(raw) is not None:
            # A cache that is written and read in one call is billed for both, as OpenRouter reports Gemini's.
            fresh = remainder(prompt, max(read, written))
        else:
            fresh = remainder(prompt, read, written)
        tokens = Tokens(
            input=fresh,
            # Some compatible endpoints count thinking in the total alone.
            output=max(output, token_count(raw, "total_tokens") - prompt),
            cache_read=read,
            cache_write_5m=remainder(written, long_lived),
            cache_write_1h=long_lived,
        )
        return [Usage(model, tokens, tier, *self._searches(model))]

    def _searches(self, model: str) -> tuple[int, int]:
        """Return the web and file searches that bear a fee. Other hosted tools with a fee are noted as unpriced."""
        reply = self._counted_reply
        items, tool_usage = as_dicts(reply.get("output")), as_dict(reply.get("tool_usage"))
        kinds = [str(item.get("type")) for item in items if _is_charged(item)]
        web = kinds.count("web_search_call")
        if "web_search" in tool_usage:
            web = token_count(tool_usage, "web_search", "num_requests")
        elif "web_search_options" in self.request or re.search("-search-(preview|api)", model):
            web = 1  # Chat's search models search once for every call
        offered = [str(tool.get("type")) for tool in as_dicts(self.request.get("tools"))]
        for kind in _UNPRICED_ITEMS.keys() & kinds:
            self.unpriced = _UNPRICED_ITEMS[kind]
        if any(as_dict(item.get("environment")).get("type") == "container_reference" for item in items):
            self.unpriced = "a hosted shell's container"
        if web and model.startswith("gpt-4") and any(tool.startswith("web_search_preview") for tool in offered):
            self.unpriced = "a preview web search, whose fee is higher on this model"
        if "output" not in reply and "choices" not in reply and any(tool.startswith(_HOSTED_TOOLS) for tool in offered):
            self.unpriced = "hosted tools, in a reply too long for their calls to be counted"
        return web, kinds.count("file_search_call")

    def starting_parts(self) -> dict[str, Any]:
        request = self.request
        items = request.get("messages") or request.get("input")
        if not isinstance(items, list):
            return {"system": request.get("instructions"), "tools": request.get("tools"), "context": items}
        tools = [item for item in as_dicts(items) if item.get("type") == "additional_tools"]
        system = [item for item in as_dicts(items) if item.get("role") in ("system", "developer") and item not in tools]
        return {
            "system": [request.get("instructions"), *system],
            "tools": [*as_dicts(request.get("tools")), *tools],
            "context": [item for item in items if item not in system and item not in tools],
        }

    def with_only_prompt(self, prompt: str) -> Json:
        request = {key: value for key, value in self.request.items() if key not in _STORED_CONTEXT}
        key = "messages" if "messages" in request else "input"
        if not isinstance(request.get(key), list) or self.path.endswith("/embeddings"):
            return request | {name: prompt for name in (key, "prompt") if isinstance(request.get(name), str | list)}
        opening = takewhile(lambda item: item.get("role") not in ("user", "assistant"), as_dicts(request[key]))
        return request | {key: [*opening, {"role": "user", "content": prompt}]}


def _is_running_count(chunk: Json) -> bool:
    """Return whether a chunk's usage is only the count so far. OpenRouter's final one has an empty choice."""
    unfinished = [choice for choice in as_dicts(chunk.get("choices")) if not choice.get("finish_reason")]
    deltas = [as_dict(choice["delta"]) for choice in unfinished if "delta" in choice]
    has_content = any(value for delta in deltas for key, value in delta.items() if key != "role")
    return has_content or (bool(deltas) and not chunk["usage"].get("completion_tokens"))


def _is_charged(item: Json) -> bool:
    # Opening a page, or finding text in it, is part of a search and has no fee.
    return as_str(as_dict(item.get("action")).get("type")) in (None, "search")
