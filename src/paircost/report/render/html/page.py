"""The pages of a report, a grind and a ladder: their sections in reading order, each with its charts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from paircost.analysis.ladder.result import LadderResult, fit
from paircost.errors import BadInputError
from paircost.finding import Finding
from paircost.report.blocks import Block, Heading, Paragraph, SectionId
from paircost.report.documents.grind import GrindReport
from paircost.report.documents.ladder import afterwards_blocks, ladder_blocks, refit_blocks
from paircost.report.model import REHEARSAL, REHEARSAL_MARK, Report
from paircost.report.render.html.arms import TONES, arm_decisions
from paircost.report.render.html.bars import gate_bars, money_bars, success_bars
from paircost.report.render.html.charts import Chart, Tone
from paircost.report.render.html.pairs import forest, pair_plots
from paircost.report.render.html.render import render
from paircost.report.render.html.routing import cliff_charts, frontier_plot
from paircost.report.render.html.trials import TrialList, trial_list
from paircost.sources.frame import TrialFrame

_FRONTIER = Heading("Cost and success", id="frontier")
_MOST_TRIALS_FITTED_UNASKED = 50_000
_SENTENCE_END, _OPTION = re.compile(r"(?<=\.) "), re.compile(r"(?<!\S)--[a-z]")


@dataclass
class Section:
    heading: Heading
    blocks: list[Block] = field(default_factory=list)
    charts: Sequence[Chart | None] = ()  # None where there was nothing to draw
    tone: Tone | None = None  # of the decision that it opens with


def to_html(report: Report, frame: TrialFrame, *, details: bool = True) -> str:
    """Return a report's page. Without `details` it has no prompts, answers, changes or gate output."""
    report = report if details else report.without_quotes()
    top, *sections = _split_at_headings(_without_advice(report, frame).blocks())
    trials = trial_list(frame, details)
    for section in sections:
        section.charts = _charts(section.heading, report, frame)
        if section.heading.id == "decisions":
            chart, section.blocks = arm_decisions(report, section.blocks)
            section.charts = [chart]
    top.tone = TONES[{None: "undecided", report.analysis.baseline: "keep"}.get(report.recommended, "switch")]
    if report.data.get("overlap") and report.analysis.metric == "cost":
        sections += _fitted_ladder(frame)
    if pairs := pair_plots(report.analysis, trials.rows):
        sections.append(Section(Heading("Pair by pair", id="pairs"), charts=[pairs]))
    sections.sort(key=lambda section: get_args(SectionId).index(section.heading.id))
    return page_of(top, sections, report.rehearsal, trials, report.findings)


def grind_to_html(status: GrindReport, frame: TrialFrame) -> str:
    """Return a grind's page. It has no pairs, so its status stands in place of a verdict."""
    trials = trial_list(frame, details=True)
    anchors = {frame.columns["trial"][row]: f"t{row}" for row in trials.rows}
    top, *sections = _split_at_headings(status.blocks(anchors))
    return page_of(top, [*sections, *_fitted_ladder(frame, of_grind=True)], frame.rehearsal, trials)


def ladder_to_html(frame: TrialFrame, result: LadderResult) -> str:
    top, *sections = _split_at_headings(ladder_blocks(frame, result))
    if plot := frontier_plot(result):
        sections.insert(0, Section(_FRONTIER, charts=[plot]))
    return page_of(top, sections, frame.rehearsal)


def _without_advice(report: Report, frame: TrialFrame) -> Report:
    """Drop the advice on options that reading a source gives. It is for whoever ran the command, not for a reader."""

    def cut(text: str) -> str:
        first, *rest = _SENTENCE_END.split(text)
        return " ".join([first, *(sentence for sentence in rest if not _OPTION.search(sentence))])

    of_source = set(frame.findings)
    findings = [replace(each, message=cut(each.message)) if each in of_source else each for each in report.findings]
    summary = [  # a plan's question is its author's, and may well name an option
        replace(each, text=cut(each.text)) if type(each) is Paragraph and not frame.plan else each
        for each in report.summary
    ]
    return replace(report, summary=summary, findings=findings)


def page_of(
    top: Section, rest: list[Section], rehearsal: bool, trials: TrialList | None = None, found: Sequence[Finding] = ()
) -> str:
    banner = REHEARSAL if rehearsal else ""
    return str(render("page.html", top=top, sections=rest, rehearsal=banner, trials=trials, findings=found))


def _split_at_headings(blocks: Iterable[Block]) -> list[Section]:
    """Return the sections, first the one under the title. The rehearsal mark is dropped: a page has a banner."""
    sections: list[Section] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(Section(block))
        elif block is not REHEARSAL_MARK:
            sections[-1].blocks.append(block)
    return sections


def _charts(heading: Heading, report: Report, frame: TrialFrame) -> Sequence[Chart | None]:
    match heading.id:
        case "cost":
            return [forest(report.analysis)]
        case "money":
            return [money_bars(report.data["money"], heading.arm)]
        case "success":
            return [success_bars(report.analysis)]
        case "gates":
            return [gate_bars(report.data["stages"], report.analysis.baseline)]
        case "solvers" if report.data["cliffs"]:
            return list(cliff_charts(report.data["cliffs"], frame, report.analysis.baseline))
    return []


def _fitted_ladder(frame: TrialFrame, *, of_grind: bool = False) -> Iterator[Section]:
    """Fit a ladder to the trials, and yield its section if passing a task from one arm to another pays."""
    if len(frame) > _MOST_TRIALS_FITTED_UNASKED:
        yield Section(_FRONTIER, [Paragraph("No ladder was fitted, as there are so many trials.")])
        return
    try:
        result = fit(frame)
    except BadInputError:  # such as with no success, or a single task
        return
    for section in _split_at_headings(refit_blocks(result) if of_grind else afterwards_blocks(frame, result)):
        section.charts = [frontier_plot(result, of_grind=of_grind)]
        yield section
