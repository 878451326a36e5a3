"""Codex's rollout files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from paircost.pricing.tokens import Tokens
from paircost.sources.conversation import (
    COMPACTION,
    IMAGE_CHARS,
    INSTRUCTIONS,
    OPENING,
    OUTPUT,
    PROMPTS,
    SKILLS,
    SUMMARY_TOKENS,
    SYSTEM_PROMPT,
    TOOL,
    Conversation,
    Piece,
    Step,
    Thread,
    program_of,
    tool_detail,
)
from paircost.sources.sessions.lines import NOTHING, Count, LogFile, Reading, decoded, seconds
from paircost.usage.base import billed_tier
from paircost.util.json_values import as_dict, as_str

_MOST_ANCESTORS = 50
_REPLAY_S = 1  # an older child writes its parent's history at once, under new timestamps
_COMMAND_IN_CODE = re.compile(r"""\bcmd["']?\s*:\s*["'`](.{1,400})""")
_OPENINGS = {b"# AGENTS.md": INSTRUCTIONS, b"<user_instructions": INSTRUCTIONS, b"<skills_instructions": SKILLS}


class _Usage(Struct, gc=False, frozen=True):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class _Info(Struct, gc=False, frozen=True):
    total_token_usage: _Usage | None = None
    last_token_usage: _Usage | None = None


class _Part(Struct, gc=False):
    text: Raw = NOTHING


class _HistoryBase(Struct, gc=False):
    thread_id: str = ""
    end_byte_offset: int = 0


class _Settings(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None


class _Payload(_Settings, gc=False):
    type: str = ""
    # A session's.
    id: Any = None
    session_id: Any = None
    cwd: Any = None
    source: Any = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    history_base: _HistoryBase | None = None
    subagent_history_start_ordinal: int | None = None
    base_instructions: Raw = NOTHING
    thread_settings: _Settings | None = None
    # An item's.
    role: str | None = None
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    content: Raw = NOTHING
    encrypted_content: Raw = NOTHING
    arguments: Any = None
    input: Any = None
    output: Raw = NOTHING
    # A call's.
    response_id: str | None = None
    usage: _Usage | None = None
    info: _Info | None = None
    # A compaction's.
    message: Raw = NOTHING
    replacement_history: "list[_Payload] | None" = None
    compaction_response_id: str | None = None


class _Record(Struct, gc=False):
    type: str = ""
    timestamp: str | None = None
    ordinal: int | None = None
    payload: _Payload | None = None


_RECORD, _PARTS, _ARGUMENTS = Decoder(_Record), Decoder(list[_Part]), Decoder(dict[str, Any])


def read_rollout(log: LogFile, rollouts: Mapping[str, Path], reading: Reading) -> Conversation:
    """Read one thread. `rollouts` has every thread's file, since a fork only points to the history that it shares."""
    reader = _Reader(log, rollouts, reading)
    reader.read(log.path)
    return reader.conversation


class _Reader:
    def __init__(self, log: LogFile, rollouts: Mapping[str, Path], reading: Reading) -> None:
        self._thread = Thread([])
        self.conversation = Conversation(log.session, "codex", "", [self._thread])
        self._id, self._rollouts, self._reading = log.session, rollouts, reading
        self._replayed_at = seconds(log.started) or 0
        self._meta: _Payload | None = None
        self._parent: str | None = None
        self._replays = False  # the file begins with a copy of its parent's
        self._depth = 0  # above 0 in an ancestor's file
        self._model = ""
        self._tier: str | None = None
        self._system: list[Piece] = []
        self._pending: list[Piece] = []
        self._sent: list[Piece] | None = None  # what the call under way added, once its reply has begun
        self._restart = False
        self._tools: dict[str | None, tuple[str, str]] = {}
        self._has_records = False
        self._running_total: _Usage | None = None
        self._last_response: str | None = None
        self._last_ended_turn = False

    def read(self, path: Path, most_bytes: int | None = None) -> None:
        first = True
        for record in self._reading.records(path, _RECORD.decode, most_bytes):
            if (payload := record.payload) is None:
                continue
            match record.type:
                case "response_item":
                    self._on_item(payload)
                case "event_msg":
                    self._on_event(record, payload)
                case "token_usage_record" if payload.usage:
                    self._on_usage_record(record, payload, payload.usage)
                case "turn_context":
                    self._model, self._tier = payload.model or self._model, payload.service_tier or self._tier
                case "session_meta":
                    self._on_meta(payload, first)
                    first = False
                case "compacted":
                    self._on_compacted(record, payload)

    def _on_meta(self, meta: _Payload, first: bool) -> None:
        if not first:
            self._replays = self._replays or (meta.id != self._id and not self._thread.steps)
            return
        if not self._depth:
            self._describe(meta)
        base = meta.history_base
        if base and base.thread_id in self._rollouts and self._depth < _MOST_ANCESTORS:
            self._depth += 1
            self.read(self._rollouts[base.thread_id], base.end_byte_offset)
            self._depth -= 1

    def _describe(self, meta: _Payload) -> None:
        self._meta, self.conversation.project = meta, as_str(meta.cwd) or ""
        self._system = [(OPENING, SYSTEM_PROMPT, len(meta.base_instructions))]
        kind = as_dict(meta.source).get("subagent")
        spawn = as_dict(as_dict(kind).get("thread_spawn"))
        parent = meta.parent_thread_id or as_str(spawn.get("parent_thread_id"))
        self._parent = meta.forked_from_id or parent
        self._replays = bool(meta.forked_from_id) and not meta.history_base
        if parent or kind:
            self._thread.role, self._thread.name = "subagent", as_str(kind) or as_str(spawn.get("agent_role")) or ""
            root = as_str(meta.session_id)
            self.conversation.id = (root if root != self._id else None) or parent or self._id

    def _on_event(self, record: _Record, event: _Payload) -> None:
        if event.thread_settings:
            self._model, self._tier = event.thread_settings.model or self._model, event.thread_settings.service_tier
        elif event.type in ("task_complete", "user_message"):
            self._last_ended_turn = True
        elif (info := event.info) and info.last_token_usage and not self._has_records:
            self._on_running_count(record, info, info.last_token_usage)

    def _on_running_count(self, record: _Record, info: _Info, usage: _Usage) -> None:
        """Take in an older file's only counts. They repeat, so a call is one that moves the total."""
        if info.total_token_usage and info.total_token_usage == self._running_total:
            return
        self._running_total, marks = info.total_token_usage, self._reading.marks
        own = hash((self._id, info, None if info.total_token_usage else record.timestamp))
        copied = own in marks or hash((self._parent, info, None)) in marks or self._in_replay(record)
        marks.add(own)
        self._add_step(record, self._model, usage, not copied)

    def _in_replay(self, record: _Record) -> bool:
        """Return whether a record was copied from a parent whose own file cannot show that."""
        if not self._replays or self._parent in self._rollouts:
            return False
        at = seconds(record.timestamp) or 0
        self._replays = at < self._replayed_at + _REPLAY_S
        self._replayed_at = max(at, self._replayed_at)
        return self._replays

    def _on_usage_record(self, record: _Record, payload: _Payload, usage: _Usage) -> None:
        if not self._has_records and self._parent and len(self._thread.steps) == 1:
            self._thread.steps[0].paid = False  # it only repeated the parent's last count
        self._has_records = True
        key = hash(payload.response_id or (self._id, record.timestamp, usage))
        if payload.response_id is None or payload.response_id != self._last_response:
            self._last_response = payload.response_id
            self._add_step(record, payload.model or self._model, usage, key not in self._reading.outputs)
            if payload.service_tier and self._thread.steps:
                self._thread.steps[-1].tier = billed_tier(payload.service_tier)
        if not self._depth:
            self._reading.outputs[key] = usage.output_tokens or 0

    def _add_step(self, record: _Record, model: str, usage: _Usage, is_new: bool) -> None:
        prompt, output = usage.input_tokens or 0, usage.output_tokens or 0
        if not prompt and not output:
            return
        read = min(usage.cached_input_tokens or 0, prompt)
        written = min(usage.cache_write_input_tokens or 0, prompt - read)
        added = self._sent
        if added is None:
            added, self._pending = self._pending, []
        if self._restart or not self._thread.steps:
            added = self._system + added
        at = seconds(record.timestamp)
        own_from = self._meta and self._meta.subagent_history_start_ordinal
        inherited = self._depth or (record.ordinal is not None and record.ordinal < (own_from or 0))
        step = Step(model, Tokens(prompt - read - written, output, read, written), added, at, self._restart)
        step.paid = is_new and not inherited and (at or 0) >= self._reading.since
        step.tier = "priority" if self._tier == "fast" else billed_tier(self._tier)
        self._thread.steps.append(step)
        self._sent, self._restart, self._last_ended_turn = None, False, False

    def _on_item(self, item: _Payload) -> None:
        if item.type.endswith("_output"):
            source, detail = self._tools.get(item.call_id, (TOOL + "unknown", ""))
            self._pending.append((source, detail, _chars(item.output)))
        elif item.role in ("user", "developer", "system"):
            self._pending += _pieces_of(item)
        elif item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call"):
            if self._sent is None:
                self._sent, self._pending = self._pending, []
            given = item.arguments or item.input or ""
            if item.call_id:
                self._tools[item.call_id] = TOOL + _tool_name(item), _detail(given)
            self._pending.append((OUTPUT, "", len(item.content) + len(item.encrypted_content) // 3 + len(str(given))))

    def _on_compacted(self, record: _Record, payload: _Payload) -> None:
        steps, at = self._thread.steps, seconds(record.timestamp)
        if payload.compaction_response_id:
            logged = payload.compaction_response_id == self._last_response
        else:  # the call before it was no turn's end, and asked for no tool
            logged = not self._last_ended_turn and all(source == OUTPUT for source, _, _ in self._pending)
        if steps and logged:
            self.conversation.threads.append(Thread([steps.pop()], "compaction"))
        elif steps and steps[-1].paid:
            guess = Tokens(cache_read=steps[-1].tokens.prompt, output=SUMMARY_TOKENS)
            self._reading.lacking_compactions.append(Step(self._model, guess, [], at))
        kept = [piece for item in (payload.replacement_history or [])[:-1] for piece in _pieces_of(item)]
        self._pending, self._sent, self._restart = [*kept, (COMPACTION, "", len(payload.message))], None, True


def _pieces_of(message: _Payload) -> list[Piece]:
    pieces = []
    for part in decoded(_PARTS, message.content) or ():
        start = bytes(memoryview(part.text)[1:30])
        detail = next((detail for mark, detail in _OPENINGS.items() if start.startswith(mark)), None)
        if detail or message.role != "user" or start.startswith(b"<environment_context"):
            pieces.append((OPENING, detail or SYSTEM_PROMPT, len(part.text)))
        else:
            pieces.append((PROMPTS, "", len(part.text) or IMAGE_CHARS))
    return pieces


def _chars(output: Raw) -> int:
    if len(output) > IMAGE_CHARS and memoryview(output)[0] == ord("["):
        return sum(len(part.text) or IMAGE_CHARS for part in decoded(_PARTS, output) or ())
    return len(output)


def _tool_name(call: _Payload) -> str:
    name = call.name or call.type.removesuffix("_call")
    return f"{call.namespace.rstrip('_')}__{name}" if call.namespace and call.namespace.startswith("mcp__") else name


def _detail(given: object) -> str:
    if not isinstance(given, str):
        return ""
    if (arguments := decoded(_ARGUMENTS, given)) is not None:
        return tool_detail(arguments)
    return program_of(found[1].partition('"')[0]) if (found := _COMMAND_IN_CODE.search(given)) else ""
