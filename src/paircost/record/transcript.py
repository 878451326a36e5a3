"""A trial's transcript on disk: its format, and reading it.

It is JSON lines. The first has the `format_version`. A `part` line holds one piece of a conversation, once. A `call`
line gives a request's `tools`, `system` prompt and `messages`, and its `reply`, as parts' numbers. The first three
build on the call line whose position is `base`: each is how many of that call's parts stay, then the parts that
follow. One that is left out is the same as the base's. A base's messages include its reply.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt

from paircost.errors import BadInputError
from paircost.util.json_values import as_dict, parse_json

FORMAT_VERSION = 1
LONGEST_PART = 200_000  # characters
LARGEST_FILE_BYTES = 32_000_000
SECTIONS = ("tools", "system", "messages")

Kind = Literal[
    "tool", "system", "user", "assistant", "thinking", "tool_call", "tool_result", "attachment", "summary", "other"
]


class Part(NamedTuple):
    """One piece of a conversation, in the same form for every API. A `tool` is a tool's definition."""

    kind: Kind
    text: str = ""
    name: str = ""  # the tool's
    id: str = ""  # the tool call's
    left_out: int = 0  # characters that are not in `text`: past the limit, encrypted, or an attachment's

    @property
    def length(self) -> int:
        return len(self.text) + self.left_out


@dataclass(frozen=True)
class Exchange:
    """One call's request and reply, as numbers of parts."""

    call_id: str
    tools: list[int]
    system: list[int]
    messages: list[int]
    reply: list[int]
    subagent: bool = False  # the client's headers said so

    @property
    def request(self) -> list[int]:
        return [*self.tools, *self.system, *self.messages]


@dataclass(frozen=True)
class Transcript:
    """A trial's parts, and its calls in the order that they ended."""

    parts: list[Part]
    exchanges: list[Exchange]


class _PartLine(BaseModel):
    kind: Kind
    text: str = ""
    name: str = ""
    id: str = ""
    left_out: NonNegativeInt = 0


class _CallLine(BaseModel):
    call: str
    base: NonNegativeInt | None = None
    tools: list[NonNegativeInt] | None = None
    system: list[NonNegativeInt] | None = None
    messages: list[NonNegativeInt] | None = None
    reply: list[NonNegativeInt] = []
    subagent: bool = False


def read_transcript(path: Path) -> Transcript:
    """Return a transcript. It is empty if there is no file, and lacks a last line that is still being written."""
    transcript = Transcript([], [])
    for number, line in enumerate(_whole_lines(path), 1):
        fields = as_dict(parse_json(line))
        try:
            if number == 1:
                if fields["format_version"] > FORMAT_VERSION:
                    raise BadInputError(f"{path} was written by a later paircost. Upgrade to read it.")
            elif "part" in fields:
                transcript.parts.append(Part(**vars(_PartLine.model_validate(fields))))
            else:
                transcript.exchanges.append(_exchange(_CallLine.model_validate(fields), transcript))
        except (ValueError, LookupError, TypeError):
            raise BadInputError(f"{path} is damaged at line {number:,}.") from None
    return transcript


def _whole_lines(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        return
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise BadInputError(f"{path} is over {LARGEST_FILE_BYTES:,} bytes, so it is no transcript.")
    with path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n"))


def _exchange(line: _CallLine, so_far: Transcript) -> Exchange:
    base = Exchange("", [], [], [], []) if line.base is None else so_far.exchanges[line.base]

    def known(numbers: list[int]) -> list[int]:
        if max(numbers, default=-1) >= len(so_far.parts):
            raise IndexError
        return numbers

    def section(change: list[int] | None, earlier: list[int]) -> list[int]:
        return earlier if change is None else earlier[: change[0]] + known(change[1:])

    tools, system = section(line.tools, base.tools), section(line.system, base.system)
    messages = section(line.messages, base.messages + base.reply)
    return Exchange(line.call, tools, system, messages, known(line.reply), line.subagent)
