"""Writing a trial's transcript, a call at a time. `record/transcript.py` describes the format."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from paircost.meter.request import UpstreamRequest
from paircost.meter.transcript.parts import message_parts, sections_of, to_json, tool_parts
from paircost.meter.transcript.reply_content import ReplyContent
from paircost.record.transcript import FORMAT_VERSION, LARGEST_FILE_BYTES, LONGEST_PART, SECTIONS, Part
from paircost.usage.base import UsageReader
from paircost.util.json_values import Json
from paircost.util.logs import without_secrets
from paircost.util.secrets import hide
from paircost.util.text_diff import shared_start

_log = logging.getLogger(__name__)
_THREADS_REMEMBERED = 6
_FULL_TEXT_BYTES = LARGEST_FILE_BYTES * 3 // 4  # past this, the rest of the room is for the shape of the conversation
_SHORT_PART = 200
_SUBAGENT_HEADERS = ("x-openai-subagent", "x-parent-session-id")  # Codex's and opencode's


@dataclass(slots=True)
class _Section:
    """A request's tools or messages as they were sent, and the numbers of each one's parts."""

    entries: list[Any] = field(default_factory=list)
    numbered: list[tuple[int, ...]] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Written:
    """A call that later ones can build on."""

    position: int | None = None
    sections: tuple[_Section, ...] = (_Section(), _Section(), _Section())


class TranscriptWriter:
    """Appends to a trial's transcript what is new in each call. If it cannot, the trial goes on without."""

    def __init__(self, path: Path, trial_key: str) -> None:
        self._path = path
        self._trial_key = trial_key
        self._numbers: dict[int, int] = {}  # by a part's hash, so that no text stays in memory
        self._threads: deque[_Written] = deque(maxlen=_THREADS_REMEMBERED)  # each one's last call, the newest first
        self._replies: dict[str, tuple[int, int]] = {}  # by id: the call's position, and its count of messages' parts
        self._lines: list[Json] = [{"format_version": FORMAT_VERSION}]
        self._calls = 0
        self._bytes = 0
        self._stopped = False

    def add(self, call_id: str, request: UpstreamRequest, reader: UsageReader, reply: ReplyContent) -> None:
        if self._stopped:
            return
        try:
            self._lines.append(self._call_line(call_id, request, reader, reply))
            self._flush()
        except (OSError, RecursionError) as error:
            self._stopped = True
            _log.info("%s ends before the call %s: %s", self._path, call_id, error)

    def _call_line(self, call_id: str, request: UpstreamRequest, reader: UsageReader, reply: ReplyContent) -> Json:
        tools, system, messages = sections_of(request.content)
        continued = self._replies.get(reader.limits().continues or "")
        base, shared = (_Written(), 0) if continued else self._nearest(messages)
        sections = (
            self._section(tools, tool_parts, base.sections[0]),
            self._section(system, message_parts, base.sections[1]),
            self._section(messages, message_parts, base.sections[2], shared),
        )
        replied = list(self._numbered(reply.parts()))
        line: Json = {"call": call_id, "base": continued[0] if continued else base.position}
        for name, section, earlier in zip(SECTIONS, sections, base.sections, strict=True):
            if continued:  # the provider holds the earlier messages
                line[name] = [continued[1] * (name == "messages"), *section.numbers] if section.numbers else None
            elif section.numbers != earlier.numbers:
                kept = shared_start(section.numbers, earlier.numbers)
                line[name] = [kept, *section.numbers[kept:]]
        sections[2].numbers += replied
        if reader.reply_id:
            self._replies[reader.reply_id] = self._calls, len(sections[2].numbers) + (continued[1] if continued else 0)
        if not continued:
            self._threads.appendleft(_Written(self._calls, sections))
        self._calls += 1
        subagent = request.subagent or any(name in request.headers for name in _SUBAGENT_HEADERS)
        line |= {"reply": replied or None, "subagent": subagent or None}
        return {name: value for name, value in line.items() if value is not None}

    def _nearest(self, messages: list[Any]) -> tuple[_Written, int]:
        """Return the call with the most first messages in common, and how many. Forget it if these carry it on."""
        matches = ((call, shared_start(messages, call.sections[2].entries)) for call in self._threads)
        call, shared = max(matches, key=itemgetter(1), default=(_Written(), 0))
        if 2 * shared > len(call.sections[2].entries):
            self._threads.remove(call)
        return call, shared

    def _section(
        self, entries: list[Any], parts_of: Callable[[Any], Iterable[Part]], earlier: _Section, kept: int = 0
    ) -> _Section:
        """Number a section's parts. Entries that an earlier call began with are only compared, which is quick."""
        kept = kept or shared_start(entries, earlier.entries)
        numbered = earlier.numbered[:kept] + [self._numbered(parts_of(entry)) for entry in entries[kept:]]
        return _Section(entries, numbered, list(chain.from_iterable(numbered)))

    def _numbered(self, parts: Iterable[Part]) -> tuple[int, ...]:
        """Return the parts' numbers, with a line for each that is new."""
        numbers = []
        for part in parts:
            if (key := hash(part)) not in self._numbers:
                self._numbers[key] = len(self._numbers)
                self._lines.append(self._part_line(self._numbers[key], part))
            numbers.append(self._numbers[key])
        return tuple(numbers)

    def _part_line(self, number: int, part: Part) -> Json:
        text, most = self._masked(part.text), LONGEST_PART if self._bytes < _FULL_TEXT_BYTES else _SHORT_PART
        name, call_id = (self._masked(label)[:_SHORT_PART] for label in (part.name, part.id))
        kept = Part(part.kind, text[:most], name, call_id, part.left_out + max(0, len(text) - most))
        return {"part": number} | {name: value for name, value in kept._asdict().items() if value}

    def _masked(self, text: str) -> str:
        return text and hide(without_secrets(text), [self._trial_key])

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        data = "".join(f"{to_json(line)}\n" for line in lines).encode(errors="replace")
        self._bytes += len(data)
        if self._bytes > LARGEST_FILE_BYTES:
            raise OSError(f"it would be over {LARGEST_FILE_BYTES:,} bytes")
        with self._path.open("ab") as file:
            file.write(data)
