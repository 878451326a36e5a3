"""A reader for each API's requests and replies."""

import re

from paircost.meter.wire.anthropic import AnthropicMessages
from paircost.meter.wire.base import Json, Wire
from paircost.meter.wire.gemini import Gemini
from paircost.meter.wire.openai import OpenAI

_WIRES: tuple[type[Wire], ...] = (AnthropicMessages, Gemini, OpenAI)
_FREE_ENDPOINT = re.compile(r"(/messages/count_tokens|/responses/input_tokens|:countTokens|/moderations)/?$")
# These start work that is billed later, or hand out a key of their own.
_UNBOUNDED_ENDPOINT = re.compile(
    r"/(batches|fine_tuning|realtime|videos|cachedContents)(/|$)|:(batchGenerateContent|predictLongRunning)$"
)


def wire_for(path: str, request: Json) -> Wire:
    """A new reader for one call."""
    return next(wire for wire in _WIRES if wire.endpoint.search(path))(path, request)


def is_free(method: str, path: str, body: bytes) -> bool:
    return _FREE_ENDPOINT.search(path) is not None if method == "POST" else method in ("GET", "HEAD") and not body


def can_be_bounded(method: str, path: str) -> bool:
    return method == "POST" and _UNBOUNDED_ENDPOINT.search(path) is None
