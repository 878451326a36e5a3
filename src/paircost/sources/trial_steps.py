"""A trial as steps: each call with what its request added and what the model replied, sorted into threads.

The wire does not say which calls belong together, so this goes by what their requests share.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial
from paircost.record.rows import Call, CallState
from paircost.record.transcript import Exchange, Part, Transcript, read_transcript
from paircost.sources.conversation import Role

MODELS_OWN = frozenset({"assistant", "thinking", "tool_call"})
_CALLS_IN_A_COMPACTION = 4  # Gemini CLI makes two, and a subagent's may come between
_THREADS_SEARCHED = 64
_LINES_COMPARED = 5
_TELLING_LINE = 20  # characters


@dataclass(frozen=True, slots=True)
class Entry:
    """A part in its place in a conversation."""

    part: Part
    answers: Part | None = None  # the tool call of a result
    is_summary: bool = False  # a compaction wrote it
    seen: bool = False  # an earlier step sent it or got it


@dataclass(slots=True)
class TrialStep:
    """One call. Without a transcript, it has no entries and no reply."""

    call: Call
    thread: int = 0
    role: Role = "main"
    restart: bool = False  # its prompt does not extend its thread's last, so `added` is the whole of it
    added: list[Entry] = field(default_factory=list)
    reply: list[Part] = field(default_factory=list)


@dataclass(eq=False)
class _Thread:
    number: int
    role: Role
    last: Exchange
    answered: Exchange | None = None  # the last that was billed
    seen: set[int] = field(default_factory=set)


def trial_steps(recorded: RecordedTrial, folder: ResultsFolder | None) -> list[TrialStep]:
    """Return a step for each call that the trial's agent made, in order."""
    transcript = read_transcript(folder.trial(recorded.trial.id).transcript) if folder else Transcript([], [])
    return steps_of(recorded.metered_calls, transcript)


def steps_of(calls: Sequence[Call], transcript: Transcript) -> list[TrialStep]:
    threads, exchanges = _Threads(transcript), {exchange.call_id: exchange for exchange in transcript.exchanges}
    return [
        threads.step(call, exchanges[call.id])
        if call.id in exchanges
        else TrialStep(call, -call.subagent, "subagent" if call.subagent else "main")
        for call in calls
        if call.state not in (CallState.FREE, CallState.REFUSED)
    ]


class _Threads:
    """Places each call in a thread, in the order that they were made."""

    def __init__(self, transcript: Transcript) -> None:
        self._parts = transcript.parts
        self._uses_tools = any(part.kind == "tool" for part in self._parts)
        self._threads: deque[_Thread] = deque(maxlen=_THREADS_SEARCHED)  # the last used first
        self._count = 0
        self._recent: deque[tuple[TrialStep, Exchange]] = deque(maxlen=_CALLS_IN_A_COMPACTION)
        self._summaries: set[int] = set()
        self._calls_by_id = {part.id: part for part in self._parts if part.kind == "tool_call" and part.id}

    def step(self, call: Call, exchange: Exchange) -> TrialStep:
        thread = self._thread_of(exchange)
        before, numbers, restart = thread.answered, exchange.request, False
        if before and _extends(exchange, before) and self._opening_length(exchange) == self._opening_length(before):
            numbers = exchange.messages[len(before.messages) :]
        elif before:
            restart = True
            self._mark_compaction(exchange, thread)
        reply = [self._parts[number] for number in exchange.reply]
        repeated = restart or exchange.messages == thread.last.messages
        added = list(self._entries(numbers, thread, repeated))
        only_sums_up = any(part.kind == "summary" for part in reply) and not any(p.kind in MODELS_OWN for p in reply)
        step = TrialStep(call, thread.number, "compaction" if only_sums_up else thread.role, restart, added, reply)
        thread.last = exchange
        thread.seen.update(numbers, exchange.reply)
        if call.counted_usage:
            thread.answered = exchange
        self._recent.append((step, exchange))
        return step

    def _thread_of(self, exchange: Exchange) -> _Thread:
        alike = [thread for thread in self._threads if thread.last.subagent == exchange.subagent]
        extended = [
            thread for thread in alike if _extends(exchange, thread.last) and self._same_agent(exchange, thread)
        ]
        found = max(extended, key=lambda thread: len(thread.last.messages), default=None)
        found = found or next((thread for thread in alike if self._carries_on(exchange, thread)), None)
        if found:
            self._threads.remove(found)
        else:
            found = _Thread(self._count, self._role_of_new(exchange), exchange)
            self._count += 1
        self._threads.appendleft(found)
        return found

    def _same_agent(self, exchange: Exchange, thread: _Thread) -> bool:
        names = [[self._parts[number].name for number in each.tools] for each in (exchange, thread.last)]
        same_tools = bool(exchange.tools) and names[0] == names[1]
        return same_tools or self._system_prompt(exchange) == self._system_prompt(thread.last)

    def _carries_on(self, exchange: Exchange, thread: _Thread) -> bool:
        """Return whether a request is the thread's next, though its history was rewritten."""
        if any(self._parts[number].id and number in exchange.messages for number in thread.last.reply):
            return self._same_agent(exchange, thread)
        return thread.role == "main" and self._system_prompt(exchange) == self._system_prompt(thread.last)

    def _role_of_new(self, exchange: Exchange) -> Role:
        if exchange.subagent:
            return "subagent"
        if self._uses_tools and not any(self._parts[number].kind == "tool" for number in exchange.request):
            return "side"
        # An agent that starts while the main one waits for a tool is that tool's work.
        main = next((thread for thread in self._threads if thread.role == "main"), None)
        waiting = main and any(self._parts[number].kind == "tool_call" for number in main.last.reply)
        return "subagent" if waiting else "main"

    def _mark_compaction(self, exchange: Exchange, thread: _Thread) -> None:
        """Mark the last call whose reply stands in a rewritten history, and whose own request does not."""
        new = [number for number in exchange.messages if number not in thread.seen]
        for step, earlier in reversed(self._recent):
            kinds = {part.kind for part in step.reply}
            carried = not earlier.messages or earlier.messages[-1] in exchange.messages
            if "tool_call" in kinds or carried or (step.role == "subagent" and step.thread != thread.number):
                continue
            said = "\n".join(part.text for part in step.reply if part.kind == "assistant")
            lines = [line for line in _untagged(said) if len(line) >= _TELLING_LINE][-_LINES_COMPARED:]
            holders = [number for number in new if self._parts[number].kind in ("user", "assistant")]
            if holders := [number for number in holders if any(line in self._parts[number].text for line in lines)]:
                self._summaries.update(holders)
                for other, sent in self._recent:
                    if other is step or (other.role == "side" and sent.system == earlier.system):
                        other.role = "subagent" if thread.role == "subagent" else "compaction"
                return

    def _entries(self, numbers: list[int], thread: _Thread, repeated: bool) -> Iterator[Entry]:
        """Yield the parts in their places. Unless the prompt is `repeated`, the same text twice is two entries."""
        unanswered: defaultdict[str, deque[Part]] = defaultdict(deque)  # by name, where calls have no id
        for number in numbers:
            part, answers = self._parts[number], None
            if part.kind == "tool_call" and not part.id:
                unanswered[part.name].append(part)
            elif part.kind in ("tool_result", "attachment"):
                answers = unanswered[part.name].popleft() if unanswered[part.name] else self._calls_by_id.get(part.id)
            is_summary = part.kind == "summary" or number in self._summaries
            yield Entry(part, answers, is_summary, number in thread.seen and (repeated or part.kind in MODELS_OWN))

    def _opening_length(self, exchange: Exchange) -> int:
        """Compared in place of the text, in which a client may change an id or a checksum at each call."""
        return sum(len(self._parts[number].text) for number in (*exchange.tools, *exchange.system))

    def _system_prompt(self, exchange: Exchange) -> int | None:
        prompts = (number for number in exchange.system if self._parts[number].kind == "system")
        return max(prompts, key=lambda number: len(self._parts[number].text), default=None)


def _extends(exchange: Exchange, earlier: Exchange) -> bool:
    return exchange.messages[: len(earlier.messages)] == earlier.messages


def _untagged(text: str) -> list[str]:
    """Return a text's lines, parted at tags too, since a client may strip those from a summary."""
    return [line.strip() for line in text.replace("<", "\n").replace(">", "\n").splitlines()]
