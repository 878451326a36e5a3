"""One trial's steps as plain text."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from paircost.record.recording import RecordedTrial
from paircost.report.documents import trial as wording
from paircost.report.documents.trial import Passage
from paircost.report.figures import dollars
from paircost.report.model import REHEARSAL
from paircost.sources.trial_steps import TrialStep
from paircost.util.printable import printable
from paircost.util.wording import pluralize

_MOST_LINES = {"assistant": 20, "user": 12, "tool_call": 10, "system": 2}
_MOST_OTHER_LINES = 5
_LONGEST_LINE = 160


def trial_lines(recorded: RecordedTrial, steps: Sequence[TrialStep], *, rehearsal: bool, full: bool) -> Iterator[str]:
    """Yield the lines, with control characters spelled out. Long texts are cut, unless the `full` ones are wanted."""
    for line in _lines(recorded, steps, rehearsal, full):
        yield printable(line.expandtabs(4), 4 * len(line) if full else _LONGEST_LINE).rstrip()


def _lines(recorded: RecordedTrial, steps: Sequence[TrialStep], rehearsal: bool, full: bool) -> Iterator[str]:
    attempt, trial, score = recorded.attempt, recorded.trial, recorded.score
    outcome = {True: "passed", False: "failed", None: "unscored"}[score.success if score else None]
    status = f"invalid: {attempt.invalid_reason}" if attempt.invalid_reason else attempt.role
    cost = "cost unknown" if trial.cost_usd is None else dollars(trial.cost_usd)
    yield from [REHEARSAL, ""] * rehearsal
    yield f"{trial.arm} on {attempt.task}: {outcome}, {cost}{f' ({status})' * (status != 'measured')}"
    yield wording.facts(recorded)
    if steps and not any(step.added or step.reply for step in steps):
        yield wording.NO_TRANSCRIPT
    so_far, least = Decimal(0), ""
    for number, step in enumerate(steps, 1):
        call = step.call
        so_far, least = so_far + call.counted_usd, least if call.has_cost else "at least "
        cost = f"{wording.cost_text(call)} ({least}{dollars(so_far)} so far)"
        yield ""
        yield " · ".join(filter(None, [f"Step {number}", wording.step_kind(step), cost, wording.model_of(call)]))
        yield from (
            f"  {label}: {text}"
            for label, text in (("Tokens", wording.tokens_text(call)), ("Error", call.error))
            if text
        )
        for passage in wording.passages(step, opening=full):
            yield from _passage_lines(passage, full)
    yield ""
    yield f"{pluralize(len(steps), 'step')}, {least}{dollars(so_far)}.{' --full prints every text whole.' * (not full)}"
    if trial.cost_usd is not None and trial.cost_usd != so_far:
        yield f"The trial's cost, {dollars(trial.cost_usd)}, is the {trial.cost_basis}'s figure."


def _passage_lines(passage: Passage, full: bool) -> Iterator[str]:
    lines = [line for line in passage.text.splitlines() if full or line.strip()]
    most = len(lines) if full else _MOST_LINES.get(passage.kind, _MOST_OTHER_LINES)
    if len(lines) > most + 1:
        lines[most:] = [f"[{len(lines) - most:,} more lines; {len(passage.text):,} characters in all]"]
    if passage.left_out:
        lines.append(f"[{passage.left_out:,} characters are not kept]")
    if len(lines) <= 1 and len(passage.label) + len(passage.text) < _LONGEST_LINE // 2:
        yield f"  {': '.join([passage.label, *lines])}"
    else:
        yield f"  {passage.label}:"
        yield from (f"    {line}" for line in lines)
