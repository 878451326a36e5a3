"""Requests and replies in each API's shape, made from the same few numbers."""

import gzip
import json
import zlib
from dataclasses import dataclass, field

import brotli

from paircost.meter.encoding import zstd

APIS = ("anthropic", "chat", "responses", "gemini")
SHAPES = [(api, streamed) for api in APIS for streamed in (False, True)]
COMPRESSORS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}


@dataclass
class Reply:
    pieces: list  # bytes to write, or a coroutine function to await between them
    headers: dict = field(default_factory=dict)
    status: int = 200
    cut: bool = False

    @property
    def body(self):
        return b"".join(piece for piece in self.pieces if isinstance(piece, bytes))

    def compressed(self, encoding):
        return Reply([COMPRESSORS[encoding](self.body)], self.headers | {"Content-Encoding": encoding}, self.status)


def plain(document, status=200, **headers):
    return Reply([json.dumps(document).encode()], {"Content-Type": "application/json", **headers}, status)


def stream(*events, cut=False):
    def written(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"

    return Reply([written(event).encode() for event in events], {"Content-Type": "text/event-stream"}, cut=cut)


def request(api, streamed=False, model="m", limit=100, **fields):
    """A path and a body."""
    if api == "gemini":
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        body = {"contents": [], "generationConfig": {"maxOutputTokens": limit}}
        return f"/v1beta/models/{model}:{method}", body | fields
    path, limit_key = {
        "anthropic": ("/v1/messages", "max_tokens"),
        "chat": ("/v1/chat/completions", "max_completion_tokens"),
        "responses": ("/v1/responses", "max_output_tokens"),
    }[api]
    options = {"stream_options": {"include_usage": True}} if api == "chat" and streamed else {}
    return path, {"model": model, limit_key: limit, "stream": streamed} | options | fields


def usage(api, fresh, output, read=0, short=0, long=0, thinking=0):
    """`output` includes `thinking`."""
    prompt = fresh + read + short + long
    if api == "anthropic":
        return {
            "input_tokens": fresh,
            "output_tokens": output,
            "output_tokens_details": {"thinking_tokens": thinking},
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": short + long,
            "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long},
            "service_tier": "standard",
            "inference_geo": "not_available",
        }
    if api == "gemini":
        return {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": read,
            "candidatesTokenCount": output - thinking,
            "thoughtsTokenCount": thinking,
            "totalTokenCount": prompt + output,
        }
    prompt_key, output_key = ("prompt", "completion") if api == "chat" else ("input", "output")
    return {
        f"{prompt_key}_tokens": prompt,
        f"{prompt_key}_tokens_details": {
            "cached_tokens": read,
            "cache_write_tokens": short + long,
            "cache_write_tokens_details": {"ttl_30m_tokens": short, "ttl_12h_tokens": long},
        },
        f"{output_key}_tokens": output,
        f"{output_key}_tokens_details": {"reasoning_tokens": thinking},
        "total_tokens": prompt + output,
    }


def reply(api, streamed, counts, model="m", text="hi", **fields):
    """`counts` is the usage block, or None for a reply without one."""
    document, events = _SHAPERS[api](counts, model, text, fields)
    return stream(*events) if streamed else plain(document)


def error_event(api, kind, message="no"):
    """`kind` is `overload` or `rate_limit`."""
    at = ("overload", "rate_limit").index(kind)
    if api == "anthropic":
        return {"type": "error", "error": {"type": ("overloaded_error", "rate_limit_error")[at], "message": message}}
    if api == "responses":
        error = {"code": ("server_error", "rate_limit_exceeded")[at], "message": message}
        return {"type": "response.failed", "response": {"status": "failed", "error": error, "usage": None}}
    return {"error": {"code": (503, 429)[at], "message": message}}


def _anthropic(counts, model, text, fields):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    ending = {"stop_reason": "end_turn"} | fields
    at_the_end = ("iterations", "server_tool_use", "cost", "is_byok", "cost_details")
    first = counts and {key: n for key, n in counts.items() if key not in at_the_end} | {"output_tokens": 1}
    last = counts and {key: n for key, n in counts.items() if key in at_the_end or key.endswith("_tokens")}
    events = [
        {"type": "message_start", "message": message | {"usage": first}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": last},
        {"type": "message_stop"},
    ]
    return message | {"content": [{"type": "text", "text": text}]} | ending | {"usage": counts}, events


def _chat(counts, model, text, fields):
    head = {"id": "c1", "model": model} | fields
    events = [
        head | {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}], "usage": None},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": None},
        *([head | {"choices": [], "usage": counts}] if counts else []),
        "[DONE]",
    ]
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return head | {"choices": [choice], "usage": counts}, events


def _responses(counts, model, text, fields):
    head = {"id": "resp_1", "model": model, "error": None}
    output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
    whole = head | {"status": "completed", "output": output} | fields | {"usage": counts}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_text.delta", "delta": text},
        {"type": "response.completed", "response": whole},
    ]


def _gemini(counts, model, text, fields):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}}
    so_far = counts and {"promptTokenCount": counts["promptTokenCount"], "candidatesTokenCount": 1}
    whole = {"candidates": [candidate | {"finishReason": "STOP"} | fields], "usageMetadata": counts}
    whole["modelVersion"] = model
    return whole, [{"candidates": [candidate], "usageMetadata": so_far, "modelVersion": model}, whole]


_SHAPERS = {"anthropic": _anthropic, "chat": _chat, "responses": _responses, "gemini": _gemini}
