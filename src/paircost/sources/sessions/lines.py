"""Reading a log's lines, and what is shared among all the logs of one reading."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec

from paircost.sources.conversation import Step

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

UNREADABLE = (OSError, EOFError, zstd.ZstdError)
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)] | None
NOTHING = msgspec.Raw(b"")
LONGEST_LINE_BYTES = 64 * 2**20
_BUFFER_BYTES = 2**18
_YEAR_2000, _YEAR_3000 = 946_684_800, 32_503_680_000
_RECORD_STARTS = '{"parentUuid":', '{"timestamp":'
_NOT_SPACE = re.compile(r"\S")
_Record = TypeVar("_Record")


@dataclass(frozen=True)
class LogFile:
    """A client's log, as its first lines describe it."""

    path: Path
    client: str
    session: str
    started: str  # its first timestamp, which sorts as text
    parent: str | None = None  # the session that it was forked from


@dataclass
class Reading:
    """What has been counted so far, and what the logs were found to lack."""

    since: float = 0
    outputs: dict[int, int] = field(default_factory=dict)  # the output tokens of each call, by the hash of its id
    marks: set[int] = field(default_factory=set)  # hashes of other records that a fork may copy
    running_totals: dict[float | str, dict[str, Any]] = field(default_factory=dict)  # by their start, then by session
    mcp_tools: dict[str, dict[str, bytes]] = field(default_factory=dict)  # each server's definitions, by name
    broken_lines: int = 0
    unreadable_files: list[Path] = field(default_factory=list)
    # What was billed and is in no log. The steps are guesses at its size.
    lacking_compactions: list[Step] = field(default_factory=list)
    lacking_output: dict[str, int] = field(default_factory=dict)  # tokens, by model
    lacking_subagents: int = 0
    sessions_without_totals: int = 0  # of Claude Code, whose side calls only its totals show

    def records(
        self, path: Path, decode: Callable[[bytes], _Record], most_bytes: int | None = None
    ) -> Iterator[_Record]:
        """Yield the records of a file, or of its first `most_bytes`, and count the lines that hold none."""
        try:
            with open_log(path) as file:
                for line in iter(partial(file.readline, LONGEST_LINE_BYTES), b""):
                    if most_bytes is not None and file.tell() > most_bytes:
                        return
                    try:
                        yield decode(line)
                    except (ValueError, RecursionError):
                        yield from self._salvage(line, decode)
        except UNREADABLE:
            self.unreadable_files.append(path)

    def _salvage(self, line: bytes, decode: Callable[[bytes], _Record]) -> Iterator[_Record]:
        """Read records that run together on one line, or that hold half of a surrogate pair, as clients write them."""
        text, at = line.decode("utf-8-sig", errors="replace"), 0
        last_start = max(map(text.rfind, _RECORD_STARTS))  # a client that was killed goes on after half a record
        broken = False
        while start := _NOT_SPACE.search(text, at):
            try:
                value, at = json.JSONDecoder().raw_decode(text, start.start())
                yield decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            except (ValueError, RecursionError):
                broken = True
                if at <= start.start():
                    at = last_start if last_start > start.start() else len(text)
        self.broken_lines += broken


def open_log(path: Path, buffer_bytes: int = _BUFFER_BYTES) -> "zstd.ZstdFile | BinaryIO":
    """Open a log, which Codex may have compressed."""
    return zstd.ZstdFile(path) if path.suffix == ".zst" else path.open("rb", buffering=buffer_bytes)


def seconds(timestamp: str | None) -> float | None:
    if timestamp:
        try:
            if _YEAR_2000 < (moment := datetime.fromisoformat(timestamp).timestamp()) < _YEAR_3000:
                return moment
        except (ValueError, OverflowError):
            pass
    return None


def decoded(decoder: msgspec.json.Decoder[_Record], raw: msgspec.Raw | str) -> _Record | None:
    """Return a part of a record, or None if it has another shape."""
    try:
        return decoder.decode(raw)
    except (ValueError, RecursionError):
        return None
