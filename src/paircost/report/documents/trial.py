"""One trial, step by step: the wording that `paircost show` and the page share, and its JSON."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from paircost.pricing.tokens import Tokens
from paircost.record.recording import RecordedTrial
from paircost.record.rows import Call, CallState
from paircost.record.transcript import Part
from paircost.report.figures import dollars
from paircost.sources.trial_conversations import tool_arguments
from paircost.sources.trial_steps import MODELS_OWN, Entry, TrialStep
from paircost.util.wording import join_truncated, pluralize

FORMAT_VERSION = 1
NO_TRANSCRIPT = "This trial has no transcript, so only its calls are shown."
TOKEN_LABELS = {
    "input": "new input",
    "cache_read": "cache read",
    "cache_write_5m": "cache write",
    "cache_write_1h": "cache write (1 h)",
    "output": "output",
}
_SPEAKERS = {
    "user": "User",
    "assistant": "Model",
    "thinking": "Thinking",
    "system": "From the client",
    "summary": "Summary",
}
_CLIENTS_OWN = re.compile(r"\s*(<(system-reminder|\w+_context)>|# AGENTS\.md instructions for)")
_ROLES = {"main": "", "subagent": "subagent", "compaction": "compaction", "side": "side call"}


class Passage(NamedTuple):
    """A labelled piece of a step, for reading."""

    label: str
    text: str
    kind: str
    left_out: int = 0  # characters that the transcript lacks


def passages(step: TrialStep, *, opening: bool = False) -> Iterator[Passage]:
    """Yield what is new in a step. The system prompt and the tools are only counted, unless `opening` is wanted."""
    new = [entry for entry in step.added if not entry.seen and (entry.is_summary or entry.part.kind not in MODELS_OWN)]
    if step.restart and any(entry.seen and entry.part.kind not in ("tool", "system") for entry in step.added):
        yield Passage("The prompt was rebuilt, with parts of the earlier one.", "", "note")
    if not opening:
        fixed = [entry.part for entry in new if entry.part.kind in ("tool", "system")]
        if tools := [part.name for part in fixed if part.kind == "tool"]:
            size = f"{sum(part.length for part in fixed):,} characters"
            label = f"System prompt and {pluralize(len(tools), 'tool')}, {size}"
            yield Passage(label, join_truncated(tools, 20), "tool")
            new = [entry for entry in new if entry.part.kind not in ("tool", "system")]
    for kind, run in groupby(map(_passage, new), lambda passage: passage.kind):
        if kind == "system":  # a client may add a dozen reminders in a row
            notes = list(run)
            yield Passage(
                notes[0].label, "\n".join(note.text for note in notes), kind, sum(note.left_out for note in notes)
            )
        else:
            yield from run
    yield from (_passage(Entry(part)) for part in step.reply)


def _passage(entry: Entry) -> Passage:
    part = entry.part
    kind = "system" if part.kind == "user" and _CLIENTS_OWN.match(part.text) else part.kind
    label, text = _SPEAKERS.get(kind, part.name or "Other"), part.text
    if entry.is_summary:
        label = "Summary"
    elif part.kind == "tool":
        label = f"Tool {part.name}"
    elif part.kind == "tool_call":
        label, text = f"Calls {part.name}", arguments_for_reading(part)
    elif part.kind == "tool_result":
        label = f"Result of {entry.answers.name if entry.answers else part.name or 'a tool'}"
    elif part.kind == "attachment":
        label = f"Attachment ({part.name})"
    return Passage(label, text, kind, part.left_out)


def arguments_for_reading(call: Part) -> str:
    arguments = tool_arguments(call) if call.text.startswith("{") else {}
    if len(arguments) == 1 and isinstance(only := next(iter(arguments.values())), str):
        return only
    return "\n".join(f"{name}: {value}" for name, value in arguments.items()) or call.text


def step_kind(step: TrialStep) -> str:
    """Return what sets a step apart from the main agent's answered calls, if anything."""
    call = step.call
    state = "" if call.state is CallState.COMPLETE else call.state.replace("_", " ")
    cached = "from the gateway's cache" * (call.gateway == "cached")
    return ", ".join(filter(None, [_ROLES[step.role], "retry" * call.retry, cached, state]))


def cost_text(call: Call) -> str:
    if not call.has_cost:
        return "cost unknown"
    return "about " * bool(call.estimated_usd) + dollars(call.counted_usd)


def tokens_of(call: Call) -> Tokens:
    return sum((usage.tokens for usage in call.counted_usage), Tokens())


def tokens_text(call: Call) -> str:
    counts = tokens_of(call).by_class()
    return ", ".join(f"{counts[name]:,} {label}" for name, label in TOKEN_LABELS.items() if counts[name])


def model_of(call: Call) -> str | None:
    return call.usage[-1].model if call.usage else call.requested_model


def facts(recorded: RecordedTrial) -> str:
    attempt, trial, draft = recorded.attempt, recorded.trial, recorded.draft
    known = [
        f"Trial {trial.id}",
        f"pair {attempt.pair}, attempt {attempt.number}",
        trial.turns is not None and pluralize(trial.turns, "turn"),
        trial.duration_s is not None and f"{trial.duration_s:,.1f} s",
        f"exit {trial.exit_code}" if trial.ending == "exited" else trial.ending.replace("_", " "),
        f"cost from the {trial.cost_basis}",
        draft and f"draft {draft.outcome}",
    ]
    return " · ".join(fact for fact in known if isinstance(fact, str))


def trial_json(recorded: RecordedTrial, steps: Sequence[TrialStep], rehearsal: bool) -> dict[str, Any]:
    attempt, trial = recorded.attempt, recorded.trial
    return {
        "format_version": FORMAT_VERSION,
        "rehearsal": rehearsal,
        "trial": trial.id,
        "arm": trial.arm,
        **attempt.model_dump(include={"workload", "task", "pair", "role", "invalid_reason"}),
        "success": recorded.score and recorded.score.success,
        "cost_usd": _float(trial.cost_usd),
        "cost_basis": trial.cost_basis,
        "steps": [_step_json(number, step) for number, step in enumerate(steps, 1)],
    }


def _step_json(number: int, step: TrialStep) -> dict[str, Any]:
    call = step.call
    sent = [entry for entry in step.added if not entry.seen]
    return {
        "step": number,
        "call": call.id,
        "role": step.role,
        "thread": step.thread,
        "model": model_of(call),
        "state": call.state,
        "error": call.error,
        "tokens": tokens_of(call).by_class(),
        "cost_usd": float(call.counted_usd) if call.has_cost else None,
        "estimated": call.estimated_usd is not None,
        "sent": [
            (entry.part._replace(name=entry.answers.name) if entry.answers else entry.part)._asdict() for entry in sent
        ],
        "reply": [part._asdict() for part in step.reply],
    }


def _float(usd: Decimal | None) -> float | None:
    return None if usd is None else float(usd)
