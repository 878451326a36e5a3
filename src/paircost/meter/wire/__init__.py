"""A reader for each API's requests and replies."""

import re

from paircost.meter.wire.anthropic import AnthropicMessages
from paircost.meter.wire.base import Wire
from paircost.meter.wire.gemini import Gemini
from paircost.meter.wire.openai import OpenAI

_WIRES: tuple[type[Wire], ...] = (AnthropicMessages, Gemini)
_FREE_ENDPOINT = re.compile(r"(/count_tokens|/responses/input_tokens|:countTokens|/moderations)/?$")


def wire_for(path: str) -> Wire:
    """A new reader for one call. Anything unknown is read as OpenAI's shape, which side endpoints share."""
    return next((wire for wire in _WIRES if wire.endpoint.search(path)), OpenAI)(path)


def is_free(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or (method == "POST" and _FREE_ENDPOINT.search(path) is not None)
