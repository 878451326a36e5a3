"""The fields that are read from Claude Code's records. Text is left undecoded, since only its length is wanted."""

import math
import re
from typing import Any, TypedDict

from msgspec import Raw, Struct, field
from msgspec.json import Decoder
from msgspec.structs import astuple

from paircost.sources.sessions.lines import NOTHING, Count


class Lifetimes(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = 0
    ephemeral_1h_input_tokens: Count = 0


class ServerTools(Struct, gc=False):
    web_search_requests: Count = 0


class Usage(Struct, gc=False):
    type: str | None = None  # of an iteration, like the model
    model: str | None = None
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = None
    cache_creation: Lifetimes | None = None
    server_tool_use: ServerTools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[Usage] | None" = None


class Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    text: Raw = NOTHING
    thinking: Raw = NOTHING
    input: Raw = NOTHING
    content: Raw = NOTHING


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class ModelTotal(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    long_lived: Count = field(default=None, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0

    def plus(self, other: "ModelTotal") -> "ModelTotal":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return ModelTotal(*(one if two is None else (one or 0) + two for one, two in pairs))


class RunningTotal(Struct):
    """A session's total so far, which covers the calls made before `until`."""

    by_model: dict[str, ModelTotal]
    at: float | None
    until: float = math.inf

    @property
    def size(self) -> int:
        return sum(count or 0 for total in self.by_model.values() for count in astuple(total))


class Kind(Struct, gc=False):
    type: str = ""


class Compaction(Struct, gc=False, rename="camel"):
    pre_tokens: Count = 0


class Shape(Struct, gc=False):
    system: Raw = NOTHING
    tools: list[Raw] | None = None


class Progress(Struct, gc=False, rename="camel"):
    agent_id: str = ""
    message: "Record | str | None" = None


class Record(Struct, gc=False, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    message: Message | str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None
    parent_tool_use_id: str | None = field(default=None, name="parent_tool_use_id")  # in stream-json
    progress_of: str | None = field(default=None, name="parentToolUseID")
    request_session_id: str | None = None
    requested_model: str | None = None
    is_compact_summary: bool | None = False
    compact_metadata: Compaction | None = None
    data: Progress | str | None = None
    attachment: Kind | None = None
    rendered: Raw = NOTHING
    shape: Shape | None = None
    shape_hash: str | None = None
    model_usage: dict[str, ModelTotal] | None = None
    start_time: float | None = None


class Tool(Struct, gc=False):
    name: str = ""
    defer_loading: bool = False


class Arguments(TypedDict, total=False):
    command: Any
    file_path: Any
    path: Any
    url: Any
    skill: Any
    subagent_type: Any


BLOCKS, TOOL, ARGUMENTS = Decoder(list[Block]), Decoder(Tool), Decoder(Arguments)
_decode, _IGNORED = Decoder(Record).decode, Record("progress")
_LONG_LINE_BYTES = 2_500
_without_a_call = re.compile(rb'"type":"progress","data":\{"(?:type":"(?:bash|hook)_|message":\{"type":"user")').search


def decode(line: bytes) -> Record:
    """Decode a line. Two thirds of a log are copies of tools' output that were never sent, so skip those unread."""
    if len(line) > _LONG_LINE_BYTES:
        if _without_a_call(line, 0, 600):
            return _IGNORED
        if line.find(b'"tool_use_id":', 0, 600) > 0 and (end := line.find(b'Z","toolUseResult":')) > 0:
            return _decode(line[: end + 2] + b"}")  # up to the end of its timestamp
    return _decode(line)
