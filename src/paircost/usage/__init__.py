"""A reader for each API's requests and replies."""

import re
from collections.abc import Callable

from paircost.usage import aws_event_stream
from paircost.usage.anthropic import AnthropicMessages
from paircost.usage.base import UsageReader
from paircost.usage.bedrock import BedrockClaude, BedrockConverse, BedrockInvoke
from paircost.usage.gemini import Gemini
from paircost.usage.openai import OpenAI
from paircost.usage.vertex import VertexClaude
from paircost.util.json_values import Json

_READERS: tuple[type[UsageReader], ...] = (
    *(BedrockClaude, BedrockInvoke, BedrockConverse, VertexClaude),
    *(AnthropicMessages, Gemini, OpenAI),
)
_FREE_ENDPOINT = re.compile(
    r"(/messages/count_tokens|/responses/input_tokens|:countTokens|/moderations|/count-tokens(:rawPredict)?)/?$"
)
# These start work that is billed later, or hand out a key of their own.
_UNBOUNDED_ENDPOINT = re.compile(
    r"/(batches|fine_tuning|realtime|videos|cachedContents|async-invoke)(/|$)|:(batchGenerateContent|predictLongRunning)$"
)


def reader_for(path: str, request: Json) -> UsageReader:
    """Return a new reader for one call."""
    return next(reader for reader in _READERS if reader.reads(path, request))(path, request)


def framing_of(content_type: str) -> Callable[[bytes], bytes] | None:
    """Return what turns one stream's bytes into server-sent events, or None for a reply that is no stream."""
    if content_type == aws_event_stream.CONTENT_TYPE:
        return aws_event_stream.EventStreamDecoder().feed
    return bytes if content_type == "text/event-stream" else None


def is_free(method: str, path: str, body: bytes) -> bool:
    return _FREE_ENDPOINT.search(path) is not None if method == "POST" else method in ("GET", "HEAD") and not body


def can_be_bounded(method: str, path: str) -> bool:
    return method == "POST" and _UNBOUNDED_ENDPOINT.search(path) is None
