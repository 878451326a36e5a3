"""The list of trials, and what each opens to: its cost, prompts, changes, gates and steps."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np

from paircost.analysis.scores import groups_of
from paircost.errors import BadInputError
from paircost.pricing.book import PriceBook
from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial
from paircost.record.rows import GateResult
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.documents.calls import call_blocks
from paircost.report.documents.trial import facts
from paircost.report.figures import dollars
from paircost.report.render.html.excerpts import Excerpt, Excerpts
from paircost.report.render.html.render import render
from paircost.report.render.html.steps import (
    TOKEN_CLASSES_EXPLAINED,
    CallByCall,
    ShownStep,
    call_by_call,
    rate_table,
    shown_steps,
)
from paircost.sources.frame import TrialFrame
from paircost.sources.trial_steps import TrialStep, trial_steps
from paircost.util.codes import encode

MOST_LISTED = 10_000
MOST_LISTED_OF_A_TABLE = 1_000  # its rows have nothing beneath them
_PAGE = 200
MOST_DETAIL_CHARS = 5_000_000
_EXCERPTS_IN_A_TRIAL = 10  # its steps count as several
_BYTES_FOR_A_STEP = 200  # of an excerpt's size, for each step that is shown
_EXCERPT_BYTES = 1_000, 20_000


class ListedTrial(NamedTuple):
    """One entry in the list of trials."""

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
    """The listed trials in named pages, with notes on what is left out."""

    pages: list[tuple[str, list[ListedTrial]]]
    notes: list[str]

    @property
    def rows(self) -> set[int]:
        return {trial.row for _, trials in self.pages for trial in trials}


def trial_list(frame: TrialFrame, details: bool) -> TrialList:
    listed = _rows_by_priority(frame)[: MOST_LISTED if frame.recording else MOST_LISTED_OF_A_TABLE]
    opened = dict(details_of(frame, listed, details))
    by_workload = defaultdict(list)
    for row in sorted(listed):
        by_workload[frame.columns["workload"][row]].append(_listed_trial(frame, row, opened.get(row, "")))
    pages = [page for name, trials in by_workload.items() for page in _pages(name, trials)]
    return TrialList(pages, list(_notes(frame, len(listed), len(opened), details)))


def _pages(workload: str, trials: list[ListedTrial]) -> Iterator[tuple[str, list[ListedTrial]]]:
    for start in range(0, len(trials), _PAGE):
        page = trials[start : start + _PAGE]
        yield workload + f": {page[0].unit} to {page[-1].unit}" * (len(trials) > _PAGE), page


def _rows_by_priority(frame: TrialFrame) -> list[int]:
    """Order rows by their rank in cost within each workload, arm and outcome, so a rare failure is always listed."""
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
            "The others give their id, for “paircost show”."
        )
    if frame.recording and not (details and frame.recording.folder):
        yield "Prompts, transcripts, changes and gate output are left out of this copy."
    if opened:
        yield TOKEN_CLASSES_EXPLAINED


def _listed_trial(frame: TrialFrame, row: int, detail: str) -> ListedTrial:
    values = {name: column[row] for name, column in frame.columns.items()}
    unit = f"pair {values['pair']}" if values["task"] == values["workload"] else values["task"]
    invalid = ": ".join(filter(None, ["invalid", values.get("invalid_reason")]))
    status = invalid if not values["valid"] else "" if values["role"] == "measured" else values["role"]
    outcome = {1: "passed", 0: "failed"}.get(values["success"], "unscored")
    cost = "unknown" if math.isnan(values["cost_usd"]) else dollars(Decimal(str(values["cost_usd"])))
    return ListedTrial(
        row, unit, values["arm"], outcome, cost, status, values["trial"] if frame.recording else "", detail
    )


def details_of(frame: TrialFrame, rows: list[int], details: bool) -> Iterator[tuple[int, str]]:
    """Yield each row with the markup that it opens to, until the page's size limit is reached."""
    run = frame.recording
    if run is None or not rows:
        return
    folder = ResultsFolder(run.folder.path.resolve()) if details and run.folder else None
    planned = {start.id: start.lock["plan"] for start in run.starts}
    remaining, listed, partners = MOST_DETAIL_CHARS, set(rows), _partners(frame, rows)
    most_bytes = int(np.clip(remaining / len(rows) / _EXCERPTS_IN_A_TRIAL, *_EXCERPT_BYTES))
    read = run.read_again(frame.columns["trial"][[each for row in rows for each in (row, *partners[row])]])
    for row in rows:
        recorded, *others = islice(read, 1 + len(partners[row]))
        others = [other for other in others if other.attempt.id == recorded.attempt.id]  # a grind's tries have none
        plan = planned.get(recorded.attempt.start_id, {"workloads": {}, "arms": {}})
        prompt = plan["workloads"].get(recorded.attempt.workload, {}).get("prompt", "")
        agent = plan["arms"].get(recorded.trial.arm, {}).get("agent", "")
        excerpts = Excerpts(folder.trial(recorded.trial.id), most_bytes, prompt, agent) if folder else None
        steps = _steps(recorded, folder)
        sides = {recorded.trial.arm: _costed(recorded, steps)}
        sides |= {other.trial.arm: _costed(other, _steps(other, folder)) for other in others}
        link = next((partner for partner in partners[row] if partner in listed), None)
        costs = call_by_call(sides, link, most_bytes // _BYTES_FOR_A_STEP)
        markup = render("trial.html", parts=list(_parts(recorded, costs, run.tally.prices, steps, excerpts)))
        yield row, markup
        if (remaining := remaining - len(markup)) < 0:
            return


def _partners(frame: TrialFrame, rows: list[int]) -> dict[int, list[int]]:
    """Return for each row its partner, if any: the baseline's trial of the same attempt, or else another arm's."""
    columns, baseline = frame.columns, frame.plan.baseline if frame.plan else None
    names = [name for name in ("workload", "task", "pair", "role", "attempt") if name in columns]
    keys = list(zip(*(columns[name].tolist() for name in names), strict=True))
    attempts: dict[tuple[object, ...], list[int]] = {keys[row]: [] for row in rows}
    for row, key in enumerate(keys):
        if key in attempts:
            attempts[key].insert(0 if columns["arm"][row] == baseline else len(attempts[key]), row)
    return {row: [other for other in attempts[keys[row]] if other != row][:1] for row in rows}


def _steps(recorded: RecordedTrial, folder: ResultsFolder | None) -> list[TrialStep]:
    try:
        return trial_steps(recorded, folder)
    except BadInputError:  # a damaged transcript, which `paircost show` explains
        return trial_steps(recorded, None)


def _costed(recorded: RecordedTrial, steps: list[TrialStep]) -> Sequence[TrialStep]:
    return list(map(TrialStep, recorded.costed_calls)) if recorded.trial.cost_basis == "ledger" else steps


def _parts(
    recorded: RecordedTrial, costs: CallByCall, prices: PriceBook, steps: list[TrialStep], excerpts: Excerpts | None
) -> Iterator[Block | Excerpt | CallByCall | ShownStep]:
    """Yield a trial's content. With no `excerpts`, leave out errors and notes too: they may quote private text."""
    yield Paragraph(facts(recorded))
    if excerpts and recorded.attempt.detail:
        yield Paragraph(recorded.attempt.detail)
    yield Heading("Cost")
    if costs.rows:
        yield costs
    calls = [call if excerpts else call.model_copy(update={"error": None}) for call in recorded.costed_calls]
    yield from rate_table(calls, prices)
    totals = call_blocks(calls, recorded.trial.subscription) if calls else [Paragraph("No call was recorded.")]
    yield from (block for block in totals if not isinstance(block, Table))
    if excerpts:
        yield Heading("Prompt and answer")
        yield from excerpts.prompts()
        yield excerpts.of("Answer", excerpts.folder.answer)
        if recorded.trial.exit_code != 0:
            yield excerpts.of("Standard error", excerpts.folder.stderr, ending=True)
        yield Heading("Changes")
        yield from excerpts.changes()
    yield from _gates(recorded, excerpts)
    if steps:
        most_bytes = excerpts.most_bytes if excerpts else _EXCERPT_BYTES[1] // 2
        yield Heading("Steps")
        yield from shown_steps(steps, most_bytes // _BYTES_FOR_A_STEP, 2 * most_bytes)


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
