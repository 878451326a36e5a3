"""Trials as the attribution of cost takes them: sizes and labels from their transcripts, and the meter's dollars."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from paircost.pricing.card import PriceCard
from paircost.pricing.tokens import Tokens, Usage
from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial, open_recording
from paircost.record.rows import Start
from paircost.record.transcript import Part
from paircost.sources import conversation as sources
from paircost.sources.conversation import Conversation, Piece, Step, Thread
from paircost.sources.trial_steps import MODELS_OWN, Entry, TrialStep, trial_steps
from paircost.util.json_values import Json, as_dict, parse_json

# How each client sets these off within a longer text.
_WITHIN_THE_OPENING = {
    sources.SKILLS: re.compile(
        r"<(skills_instructions|available_skills)>.*?(?:</\1>|\Z)"
        r"|The following skills are available.*?\n\n- .*?(?=\n\n[^-]|\Z)",
        re.DOTALL,
    ),
    sources.INSTRUCTIONS: re.compile(
        r"<loaded_context>.*?(?:</loaded_context>|\Z)"
        r"|(?:Codebase and user instructions are shown|# AGENTS\.md instructions for|\nInstructions from: ).*",
        re.DOTALL,
    ),
}
_COMMAND_IN_CODE = re.compile(r'\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")')  # Codex's `exec` tool takes JavaScript


def trial_conversations(path: Path) -> tuple[Iterator[Conversation], Mapping[str, PriceCard]]:
    """Return every trial of a results folder, warm-ups and invalid attempts too, and the locked prices."""
    folder = ResultsFolder(path)

    def conversations() -> Iterator[Conversation]:
        with open_recording(folder) as recording:
            for recorded in recording.each_trial():
                yield conversation_of(recorded, folder, recording.starts, recorded.spend.recorded)

    with open_recording(folder) as recording:
        late = {price.model: price.card for price in recording.late_prices}
        return conversations(), late | locked_cards(recording.starts)


def locked_cards(starts: Sequence[Start]) -> dict[str, PriceCard]:
    return {model: PriceCard.model_validate(card) for start in starts for model, card in start.lock["prices"].items()}


def conversation_of(
    recorded: RecordedTrial, folder: ResultsFolder | None, starts: Sequence[Start], usd: Decimal
) -> Conversation:
    """Return one trial. What `usd` holds beyond its calls, such as a gateway's hidden spend, is a side call."""
    trial = recorded.trial
    arm = next(
        (start.lock["plan"]["arms"].get(trial.arm) for start in starts if start.id == recorded.attempt.start_id), None
    )
    servers = list(as_dict(as_dict(arm).get("mcp_servers")))
    threads: dict[tuple[int, str], Thread] = {}
    steps = trial_steps(recorded, folder)
    for step in steps:
        if step.call.counted_usage or step.call.counted_usd or not step.call.has_cost:
            thread = threads.setdefault((step.thread, step.role), Thread([], step.role))
            split = step.role == "main" and step.call.counted_usage
            pieces = _pieces(step, servers, whole=step.restart or not thread.steps) if split else ()
            thread.steps.append(_step(step, list(pieces)))
    metered = sum(call.counted_usd for call in recorded.metered_calls if call.has_cost)
    if usd > metered:
        rest = Step(trial.model or "", Tokens(), [], trial.created_at.timestamp(), usd=float(usd - metered), calls=0)
        threads[0, "rest"] = Thread([rest], "side")
    elif usd < metered:  # a gateway's ledger says that the same calls cost less
        for priced in (each for thread in threads.values() for each in thread.steps):
            priced.usd = priced.usd and priced.usd * float(usd / metered)
    tools = {part.name for step in steps for part in step.reply if part.kind == "tool_call"}
    called = {_definition_detail(tool, servers) for tool in tools}
    return Conversation(trial.id, as_dict(arm).get("agent", ""), trial.arm, list(threads.values()), called)


def tool_arguments(call: Part) -> Json:
    """Return a tool call's arguments by name. Code that runs a command counts as that command."""
    if arguments := as_dict(parse_json(call.text.encode(errors="replace"))):
        return arguments
    found = _COMMAND_IN_CODE.search(call.text)
    return {"command": parse_json(found[1].encode(errors="replace"))} if found else {}


def _step(step: TrialStep, pieces: list[Piece]) -> Step:
    call, usages = step.call, step.call.counted_usage
    if not call.has_cost:
        return Step("", call.tokens, pieces, call.created_at.timestamp(), step.restart)
    last = usages[-1] if usages else Usage(call.requested_model or "", Tokens())
    return Step(
        model=last.model,
        tokens=sum((usage.tokens for usage in usages), Tokens()),
        added=pieces,
        at=call.created_at.timestamp(),
        restart=step.restart,
        usd=float(call.counted_usd),
        estimated=call.estimated_usd is not None,
        tier=last.tier,
        region=last.region,
        web_searches=sum(usage.web_searches for usage in usages),
    )


def _pieces(step: TrialStep, servers: Sequence[str], *, whole: bool) -> Iterator[Piece]:
    """Yield what a step adds. In a `whole` prompt, the client's own text before the model's first is the opening."""
    users = [at for at, entry in enumerate(step.added) if entry.part.kind == "user" and not entry.is_summary]
    first_own = next((at for at, entry in enumerate(step.added) if entry.part.kind in MODELS_OWN), len(step.added))
    prompt = max((at for at in users if at < first_own), default=None)
    for at, entry in enumerate(step.added):
        part = entry.part
        if part.kind == "tool":
            yield sources.OPENING, _definition_detail(part.name, servers), part.length
        elif whole and at < first_own and at != prompt and part.kind in ("system", "user") and not entry.is_summary:
            yield from _opening_pieces(part)
        else:
            yield _piece(entry)


def _piece(entry: Entry) -> Piece:
    part, call = entry.part, entry.answers
    length = sources.IMAGE_CHARS if part.kind == "attachment" else part.length
    if entry.is_summary:
        return sources.COMPACTION, "", length
    if call or part.kind == "tool_result":
        name = call.name if call else part.name or "unknown"
        return sources.TOOL + name, sources.tool_detail(tool_arguments(call)) if call else "", length
    return sources.OUTPUT if part.kind in MODELS_OWN else sources.PROMPTS, "", length


def _opening_pieces(part: Part) -> Iterator[Piece]:
    text = part.text
    for detail, pattern in _WITHIN_THE_OPENING.items():
        rest = pattern.sub("", text)
        if len(rest) < len(text):
            yield sources.OPENING, detail, len(text) - len(rest)
        text = rest
    yield sources.OPENING, sources.SYSTEM_PROMPT, len(text) + part.left_out


def _definition_detail(tool: str, servers: Sequence[str]) -> str:
    """Return the MCP server of a tool, which each client names in its own way, or else that it is built in."""
    words = re.sub(r"[\W_]+", "_", tool).removeprefix("mcp_")
    for server in servers:
        if words.startswith(re.sub(r"[\W_]+", "_", server) + "_"):
            return sources.MCP + server
    return sources.definition_detail(tool.replace(".", "__"))
