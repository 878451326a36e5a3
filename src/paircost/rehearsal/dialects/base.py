"""What the provider needs from each API's dialect."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from paircost.pricing.tokens import Tokens
from paircost.rehearsal.cache import Segment
from paircost.rehearsal.script import ToolCall
from paircost.util.json_values import Json


@dataclass(frozen=True)
class Turn:
    """One reply: a tool call or a final answer."""

    id: str
    model: str
    content: ToolCall | str
    tokens: Tokens


class Dialect(ABC):
    """How to read one API's requests and write its replies."""

    endpoint: ClassVar[re.Pattern[str]]
    charges_for_writes: ClassVar[bool] = False
    last_line: ClassVar[str] = ""

    def model(self, path: str, request: Json) -> str:
        return str(request["model"])

    def streams(self, path: str, request: Json) -> bool:
        return bool(request.get("stream"))

    def stream(self, turn: Turn, request: Json) -> tuple[bytes, str]:
        """Return the body of a streamed reply, and its content type."""
        events = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in self.events(turn, request)
        ]
        return ("".join(events) + self.last_line).encode(), "text/event-stream"

    @abstractmethod
    def segments(self, request: Json) -> list[Segment]:
        """Return the prompt, in the order that the provider's cache sees it."""

    @abstractmethod
    def steps_taken(self, request: Json) -> int:
        """Return how many tool calls the conversation already holds."""

    @abstractmethod
    def shell_call(self, request: Json, command: str) -> ToolCall | None:
        """Return a call to the client's own shell tool, if it offers one."""

    @abstractmethod
    def reply(self, turn: Turn) -> Json: ...

    @abstractmethod
    def events(self, turn: Turn, request: Json) -> Iterator[Json]: ...


def call_to_shell(tools: Iterable[tuple[str, Json]], command: str) -> ToolCall | None:
    """Pick the shell from tools given as names and argument schemas, and fill in whatever else it requires."""
    for name, schema in tools:
        properties = schema.get("properties", {})
        argument = next((key for key in ("command", "cmd") if key in properties), None)
        if argument and re.search("bash|shell|exec|terminal", name, re.IGNORECASE):
            return ToolCall(name, dict.fromkeys(schema.get("required", ()), "rehearsal") | {argument: command})
    return None
