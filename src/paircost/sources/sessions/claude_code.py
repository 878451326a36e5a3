"""Claude Code's session files and its `stream-json` output."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from paircost.pricing.tokens import Tokens
from paircost.sources.conversation import (
    COMPACTION,
    IMAGE_CHARS,
    INSTRUCTIONS,
    MCP,
    OPENING,
    OUTPUT,
    PROMPTS,
    SKILLS,
    SYSTEM_PROMPT,
    TOOL,
    Conversation,
    Piece,
    Step,
    Thread,
    definition_detail,
    tool_detail,
)
from paircost.sources.sessions import claude_records as records
from paircost.sources.sessions.claude_records import Block, Message, Progress, Record, Usage
from paircost.sources.sessions.claude_totals import SessionTotals
from paircost.sources.sessions.lines import LogFile, Reading, decoded, seconds
from paircost.usage.base import billed_tier

_ATTACHMENTS = {
    "instructions": (OPENING, INSTRUCTIONS),
    "nested_memory": (OPENING, INSTRUCTIONS),
    "skill_listing": (OPENING, SKILLS),
    "agent_listing_delta": (OPENING, SYSTEM_PROMPT),
    "environment": (OPENING, SYSTEM_PROMPT),
    "deferred_tools_delta": (OPENING, "names of deferred tools"),
    "mcp_instructions_delta": (OPENING, "MCP servers' instructions"),
}
_USUAL = frozenset({None, "", "standard", "global", "not_available"})
_AGENT_TYPE = re.compile(r'"agentType":\s*"([^"]{1,100})"')
_UNKNOWN_TOOL = (TOOL + "unknown", "")
_DELEGATING = (TOOL + "Agent", TOOL + "Task")
_COMPACTING = "agent-acompact-"
_SIDE_AGENTS = {"agent-aprompt_suggestion-": "suggested prompts", "agent-aside_question-": "side questions"}
_NO_TOKENS = Tokens()


def read_session(files: Sequence[LogFile], reading: Reading) -> Conversation:
    """Read a session's files: its own, its subagents', and any copies of them."""
    conversation = Conversation(files[0].session, "claude-code", "")
    totals = SessionTotals(reading, conversation.id, seconds(files[0].started))
    # Subagents last, since one that shares its parent's context repeats the parent's calls.
    for log in sorted(files, key=lambda log: _is_subagents(log.path)):
        reader = _FileReader(log, reading, totals)
        reader.read()
        conversation.threads += reader.threads()
        conversation.servers_called |= reader.servers_called()
        conversation.project = conversation.project or reader.folder
    conversation.project = conversation.project or files[0].path.parent.name
    totals.delegations -= sum(
        thread.role == "subagent" and any(step.paid for step in thread.steps) for thread in conversation.threads
    )
    totals.forget_compactions(sum(log.path.name.startswith(_COMPACTING) for log in files))
    conversation.threads += totals.unlogged_threads()
    return conversation.since(reading.since)


def _is_subagents(path: Path) -> bool:
    return path.name.startswith("agent-")


class _Agent:
    """The main agent or a subagent, as far as it has been read."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.pending: list[Piece] = []  # what its next call adds to the prompt
        self.reply_chars = 0  # of its last reply, which comes before those
        self.restart = False
        self.new_opening = False


class _FileReader:
    def __init__(self, log: LogFile, reading: Reading, totals: SessionTotals) -> None:
        self.folder = self._within_folder = ""
        self._path, self._reading, self._totals = log.path, reading, totals
        self._own = _Agent(_thread_of(log.path))
        self._subagents: dict[str | None, _Agent] = {}
        self._further: list[Thread] = []
        self._calls: dict[str, Step] = {}
        self._unfinished: dict[str, int] = {}  # the characters of replies whose count was taken in mid-stream
        self._tools: dict[str | None, tuple[str, str]] = {}  # the source and detail of each call's result
        self._called = Counter[str]()  # by source
        self._shapes: dict[str | None, list[Piece]] = {}
        self._shape: str | None = None
        self._timestamp = log.started

    def read(self) -> None:
        seen: set[str | None] = set()
        own, waiting = self._own, self._totals.waiting
        for record in self._reading.records(self._path, records.decode):
            kind = record.type
            if kind == "progress":
                if type(data := record.data) is Progress and type(data.message) is Record:
                    self._on_progress(record, data.agent_id, data.message)
                continue
            if record.timestamp:
                self._timestamp = record.timestamp
                if waiting:
                    self._totals.went_on(seconds(record.timestamp))
            repeated = record.uuid in seen and record.uuid is not None
            seen.add(record.uuid)
            agent = self._agent_of(record) if record.is_sidechain or record.parent_tool_use_id else own
            if kind == "assistant":
                self._on_reply(record, agent, repeated)
            elif repeated:
                continue
            elif kind == "user":
                self._on_input(record, agent)
            else:
                self._on_other(record, agent)

    def threads(self) -> list[Thread]:
        """Return the threads. A call that an earlier file held is paid for there, but for any further output."""
        outputs, totals = self._reading.outputs, self._totals
        for call_id, step in self._calls.items():
            output, counted = step.tokens.output, outputs.get(key := hash(call_id))
            if counted is None:
                outputs[key] = output
                totals.calls.append((step, self._unfinished.get(call_id)))
                continue
            step.paid = False
            totals.note_copy(step, call_id)
            if output > counted:
                outputs[key] = output
                rest = replace(step, tokens=Tokens(output=output - counted), added=[], calls=0, web_searches=0)
                rest.paid = True
                self._further.append(Thread([rest], self._own.thread.role, self._own.thread.name))
                totals.calls.append((rest, None))
        self._called.update(map(itemgetter(0), self._tools.values()))
        totals.delegations += sum(self._called[source] for source in _DELEGATING)
        totals.note_file(self._calls)
        return [self._own.thread, *(agent.thread for agent in self._subagents.values()), *self._further]

    def servers_called(self) -> set[str]:
        return {definition_detail(source.removeprefix(TOOL)) for source in self._called}

    def _agent_of(self, record: Record) -> _Agent:
        if self._own.thread.role != "main":
            return self._own
        return self._subagent(record.agent_id or record.parent_tool_use_id, record.parent_tool_use_id)

    def _subagent(self, agent_id: str | None, tool_call: str | None) -> _Agent:
        if agent_id not in self._subagents:
            self._subagents[agent_id] = _Agent(Thread([], "subagent", self._tools.get(tool_call, _UNKNOWN_TOOL)[1]))
        return self._subagents[agent_id]

    def _on_progress(self, outer: Record, agent_id: str, record: Record) -> None:
        if record.type == "assistant":
            self._timestamp = record.timestamp or outer.timestamp or self._timestamp
            self._on_reply(record, self._subagent(agent_id, outer.progress_of), repeated=False)

    def _on_reply(self, record: Record, agent: _Agent, repeated: bool) -> None:
        """Take in one block of a reply. Each repeats the call's counts."""
        message = record.message
        if type(message) is not Message or (usage := message.usage) is None or message.model == "<synthetic>":
            return
        call_id = message.id or record.uuid or f"{self._path} {len(self._calls)}"
        if (step := self._calls.get(call_id)) is None:
            step = self._calls[call_id] = self._new_step(record, message.model or "", agent)
            self._unfinished[call_id] = 0
            self._count(step, usage)
        elif (usage.output_tokens or 0) > step.tokens.output:
            self._count(step, usage)
        if usage.iterations:
            self._count_iterations(call_id, step, usage)
        chars = 0
        if type(content := message.content) is not list:
            chars = 0 if repeated else len(content or "")
        elif not repeated:
            for block in content:
                if block.type == "tool_use":
                    detail = tool_detail(decoded(records.ARGUMENTS, block.input) or {})
                    self._tools[block.id] = TOOL + block.name, detail.removeprefix(self._within_folder)
                    chars += len(block.input) + len(block.name)
                else:
                    chars += len(block.text) or len(block.thinking) or len(block.content)
        agent.reply_chars += chars
        if message.stop_reason:
            self._unfinished.pop(call_id, None)
        elif call_id in self._unfinished:
            self._unfinished[call_id] += chars

    def _new_step(self, record: Record, model: str, agent: _Agent) -> Step:
        added, steps = agent.pending, agent.thread.steps
        if agent.reply_chars:
            added.insert(0, (OUTPUT, "", agent.reply_chars))
        if agent.restart or not steps:
            added[:0] = self._shapes.get(self._shape, ())
            self._set_folder(record.cwd)
        steps.append(step := Step(model, _NO_TOKENS, added, seconds(self._timestamp) or self._now(), agent.restart))
        step.new_opening = agent.new_opening
        agent.pending, agent.reply_chars, agent.restart, agent.new_opening = [], 0, False, False
        if record.request_session_id:
            self._totals.note_copy(step, parent=record.request_session_id)
        if record.requested_model:
            self._totals.served_by[record.requested_model] = model
        return step

    def _set_folder(self, folder: str | None) -> None:
        if folder and not self.folder:
            self.folder, self._within_folder = folder, folder + "/"

    def _count(self, step: Step, usage: Usage) -> None:
        step.tokens = _tokens(usage)
        if usage.speed not in _USUAL or usage.service_tier not in _USUAL:
            step.tier = billed_tier(usage.speed or None) or billed_tier(usage.service_tier or None)
        if usage.inference_geo not in _USUAL:
            step.region = usage.inference_geo
        if usage.server_tool_use:
            step.web_searches = usage.server_tool_use.web_search_requests or 0

    def _count_iterations(self, call_id: str, step: Step, usage: Usage) -> None:
        """Count what a call's top-level counts leave out: an advisor, or the provider's own compaction."""
        for number, part in enumerate(usage.iterations or ()):
            if part.type in ("compaction", "advisor_message") and (key := f"{call_id} {number}") not in self._calls:
                extra = Step(part.model or step.model, _tokens(part), [], step.at, region=step.region, calls=0)
                self._calls[key] = extra
                advised = part.type == "advisor_message"
                self._further.append(
                    Thread([extra], "subagent", "advisor") if advised else Thread([extra], "compaction")
                )

    def _on_input(self, record: Record, agent: _Agent) -> None:
        if type(record.message) is not Message or agent.thread.role != "main":
            return
        content = record.message.content
        source = COMPACTION if record.is_compact_summary else PROMPTS
        if not isinstance(content, list):
            agent.pending.append((source, "", len(content or "")))
            return
        for block in content:
            if block.type == "tool_result":
                tool, detail = self._tools.get(block.tool_use_id, _UNKNOWN_TOOL)
                agent.pending.append((tool, detail, _result_chars(block)))
            else:
                agent.pending.append((source, "", len(block.text) or IMAGE_CHARS))

    def _on_other(self, record: Record, agent: _Agent) -> None:
        if record.model_usage:
            self._totals.note_total(record.start_time, record.model_usage, self._now())
        elif record.subtype == "compact_boundary":
            agent.pending, agent.reply_chars, agent.restart = [], 0, True
            last = agent.thread.steps[-1] if agent.thread.steps else None
            before = record.compact_metadata.pre_tokens if record.compact_metadata else 0
            self._totals.note_compaction(record.uuid, last, before or 0, self._now())
        elif record.subtype == "init":
            self._set_folder(record.cwd)
        elif agent.thread.role != "main":
            return
        elif record.attachment and (chars := len(record.rendered)):
            agent.pending.append((*_ATTACHMENTS.get(record.attachment.type, (PROMPTS, "added by the client")), chars))
        elif record.shape:
            self._shapes[record.shape_hash] = self._opening(record.shape)
            self._shape = self._shape or record.shape_hash
        elif record.type == "api-request":
            agent.new_opening, self._shape = record.shape_hash != self._shape, record.shape_hash

    def _opening(self, shape: records.Shape) -> list[Piece]:
        pieces = []
        for definition in shape.tools or ():
            if (tool := decoded(records.TOOL, definition)) and not tool.defer_loading:
                pieces.append((OPENING, detail := definition_detail(tool.name), len(definition)))
                if detail.startswith(MCP):
                    self._reading.mcp_tools.setdefault(detail.removeprefix(MCP), {})[tool.name] = bytes(definition)
        return [*pieces, (OPENING, SYSTEM_PROMPT, len(shape.system))]

    def _now(self) -> float | None:
        """Return the time of the last record that gave one. A short `stream-json` run has only its file's."""
        if (at := seconds(self._timestamp)) is None:
            with suppress(OSError):
                return self._path.stat().st_mtime
        return at


def _tokens(usage: Usage) -> Tokens:
    split, written = usage.cache_creation, usage.cache_creation_input_tokens
    short, long = (split.ephemeral_5m_input_tokens or 0, split.ephemeral_1h_input_tokens or 0) if split else (0, 0)
    if written is not None and written != short + long:  # the split is the stream's first, and the total its last
        long = written - min(short, written) if long > short else min(long, written)
        short = written - long
    return Tokens(usage.input_tokens or 0, usage.output_tokens or 0, usage.cache_read_input_tokens or 0, short, long)


def _result_chars(result: Block) -> int:
    chars = len(result.content)
    if chars > IMAGE_CHARS and memoryview(result.content)[0] == ord("["):
        blocks = decoded(records.BLOCKS, result.content) or ()
        return sum(len(block.text) or IMAGE_CHARS for block in blocks) or chars
    return chars


def _thread_of(path: Path) -> Thread:
    """Return the empty thread of a file. Some versions log their own side calls as subagents."""
    if not _is_subagents(path):
        return Thread([])
    if path.name.startswith(_COMPACTING):
        return Thread([], "compaction")
    if name := next((name for prefix, name in _SIDE_AGENTS.items() if path.name.startswith(prefix)), None):
        return Thread([], "side", name)
    found = None
    with suppress(OSError):
        found = _AGENT_TYPE.search(path.with_suffix(".meta.json").read_text(encoding="utf-8", errors="replace"))
    return Thread([], "subagent", found[1] if found else "")
