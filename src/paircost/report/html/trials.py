"""The list of trials, and the way down into each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from paircost.analysis.scores import groups_of
from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial
from paircost.record.rows import GateResult
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.calls import call_blocks
from paircost.report.figures import count, dollars
from paircost.report.html.excerpts import Excerpt, Excerpts
from paircost.report.html.render import render
from paircost.sources.codes import encode
from paircost.sources.frame import TrialFrame

MOST_LISTED = 10_000
MOST_LISTED_OF_A_TABLE = 1_000  # its rows have nothing beneath them
ROOM_FOR_DETAIL = 5_000_000  # characters
_PAGE = 200
_MOST_CALLS = 200
_EXCERPTS_IN_A_TRIAL = 5
_EXCERPT_BYTES = 1_000, 20_000


class TrialLine(NamedTuple):
    row: int
    unit: str
    arm: str
    outcome: str
    cost: str
    status: str  # why it does not count
    trial: str
    detail: str  # markup


@dataclass(frozen=True)
class TrialList:
    pages: list[tuple[str, list[TrialLine]]]
    notes: list[str]

    @property
    def rows(self) -> set[int]:
        return {line.row for _, lines in self.pages for line in lines}


def trial_list(frame: TrialFrame, details: bool) -> TrialList:
    listed = _by_interest(frame)[: MOST_LISTED if frame.recording else MOST_LISTED_OF_A_TABLE]
    opened = dict(_details(frame, listed, details))
    by_workload = defaultdict(list)
    for row in sorted(listed):
        by_workload[frame.columns["workload"][row]].append(_line(frame, row, opened.get(row, "")))
    pages = [page for name, lines in by_workload.items() for page in _pages(name, lines)]
    return TrialList(pages, list(_notes(frame, len(listed), len(opened), details)))


def _pages(workload: str, lines: list[TrialLine]) -> Iterator[tuple[str, list[TrialLine]]]:
    for start in range(0, len(lines), _PAGE):
        page = lines[start : start + _PAGE]
        yield workload + f": {page[0].unit} to {page[-1].unit}" * (len(lines) > _PAGE), page


def _by_interest(frame: TrialFrame) -> list[int]:
    """The dearest of each workload, arm and outcome, then the next dearest: so a rare failure is never crowded out."""
    columns = frame.columns
    if not len(frame):
        return []
    outcome = np.nan_to_num(columns["success"], nan=2).astype(np.int64) + 3 * columns["valid"]
    entries = groups_of(encode(columns["workload"])[1], encode(columns["arm"])[1])
    kind = groups_of(entries.index, outcome).index
    order = np.lexsort((-np.nan_to_num(columns["cost_usd"], nan=np.inf), kind))
    rank = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    rows: list[int] = order[np.argsort(rank, kind="stable")[:MOST_LISTED]].tolist()
    return rows


def _notes(frame: TrialFrame, listed: int, opened: int, details: bool) -> Iterator[str]:
    chosen = "the dearest of each workload, arm and outcome"
    if listed < len(frame):
        yield f"Listed here: {listed:,} of the {len(frame):,} trials, {chosen}. “paircost trials” lists them all."
    if frame.recording is None:
        yield "The source holds no calls, changes or gate output."
    elif opened < listed:
        yield (
            f"To keep the page light, only {opened:,} of the trials open: {chosen}. "
            "The others give their id, which names their folder under trials/ and their calls in the record."
        )
    if frame.recording and not (details and frame.recording.folder):
        yield "Prompts, answers, changes and gate output are left out of this copy."


def _line(frame: TrialFrame, row: int, detail: str) -> TrialLine:
    cell = {name: column[row] for name, column in frame.columns.items()}
    unit = f"pair {cell['pair']}" if cell["task"] == cell["workload"] else cell["task"]
    invalid = ": ".join(filter(None, ["invalid", cell.get("invalid_reason")]))
    status = invalid if not cell["valid"] else "" if cell["role"] == "measured" else cell["role"]
    outcome = {1: "passed", 0: "failed"}.get(cell["success"], "unscored")
    cost = "unknown" if math.isnan(cell["cost_usd"]) else dollars(Decimal(str(cell["cost_usd"])))
    return TrialLine(row, unit, cell["arm"], outcome, cost, status, cell["trial"] if frame.recording else "", detail)


def _details(frame: TrialFrame, rows: list[int], details: bool) -> Iterator[tuple[int, str]]:
    if frame.recording is None or not rows:
        return
    folder = ResultsFolder(frame.recording.folder.path.resolve()) if details and frame.recording.folder else None
    planned = {start.id: start.lock["plan"]["workloads"] for start in frame.recording.starts}
    room = ROOM_FOR_DETAIL
    most_bytes = int(np.clip(room / len(rows) / _EXCERPTS_IN_A_TRIAL, *_EXCERPT_BYTES))
    for row, recorded in zip(rows, frame.recording.read_again(frame.columns["trial"][rows]), strict=True):
        prompt = planned.get(recorded.attempt.start_id, {}).get(recorded.attempt.workload, {}).get("prompt", "")
        excerpts = Excerpts(folder.trial(recorded.trial.id), most_bytes, prompt) if folder else None
        markup = render("trial.html", parts=list(_parts(recorded, excerpts)))
        yield row, markup
        if (room := room - len(markup)) < 0:
            return


def _parts(recorded: RecordedTrial, excerpts: Excerpts | None) -> Iterator[Block | Excerpt]:
    """With no `excerpts`, nothing that a user, an agent or a server wrote: an error or a note may quote any of them."""
    yield Paragraph(_facts(recorded))
    if excerpts and recorded.attempt.detail:
        yield Paragraph(recorded.attempt.detail)
    yield Heading("Calls")
    calls = [call if excerpts else call.model_copy(update={"error": None}) for call in recorded.costed_calls]
    for block in call_blocks(calls, recorded.trial.subscription) if calls else [Paragraph("None was recorded.")]:
        if isinstance(block, Table) and len(block.rows) > _MOST_CALLS:
            yield replace(block, rows=block.rows[:_MOST_CALLS])
            yield Paragraph(f"{len(block.rows) - _MOST_CALLS:,} more are in the record, and in this total:")
        else:
            yield block
    if excerpts:
        yield Heading("Prompt and answer")
        yield from excerpts.prompts()
        yield excerpts.of("Answer", excerpts.folder.answer)
        if recorded.trial.exit_code != 0:
            yield excerpts.of("Standard error", excerpts.folder.stderr, ending=True)
        yield Heading("Changes")
        yield from excerpts.changes()
    yield from _gates(recorded, excerpts)


def _facts(recorded: RecordedTrial) -> str:
    attempt, trial, draft = recorded.attempt, recorded.trial, recorded.draft
    facts = [
        f"Trial {trial.id}",
        f"pair {attempt.pair}, attempt {attempt.number}",
        trial.turns is not None and count(trial.turns, "turn"),
        trial.duration_s is not None and f"{trial.duration_s:,.1f} s",
        f"exit {trial.exit_code}" if trial.ending == "exited" else trial.ending.replace("_", " "),
        f"cost from the {trial.cost_basis}",
        draft and f"draft {draft.outcome}",
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str))


def _gates(recorded: RecordedTrial, excerpts: Excerpts | None) -> Iterator[Block | Excerpt]:
    at_banking = recorded.draft.score if recorded.draft and recorded.draft.at_banking else None
    for heading, score in (("Gates", recorded.score), ("Gates, on the current tree", at_banking)):
        if score is None or not score.gates:
            continue
        yield Heading(heading)
        for gate in score.gates:
            yield Paragraph(_gate_line(gate) + (f" {gate.note}" if excerpts and gate.note else ""), "strong")
            if excerpts:
                yield from excerpts.gate_output(score.id, gate.name)


def _gate_line(gate: GateResult) -> str:
    result = {True: "passed", False: "failed", None: "broke"}[gate.passed]
    code = f", exit {gate.exit_code}" if gate.exit_code else ""
    return f"{gate.name} {result}{code}{'' if gate.distance is None else f', at distance {gate.distance:g}'}."
