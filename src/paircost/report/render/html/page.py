"""The pages of a report, a grind and a ladder: their sections in reading order, each with its charts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from paircost.analysis.ladder.result import LadderResult, fit
from paircost.errors import BadInputError
from paircost.finding import Finding
from paircost.report.blocks import Block, Heading, Paragraph, SectionId
from paircost.report.documents.grind import GrindReport
from paircost.report.documents.ladder import afterwards_blocks, ladder_blocks, refit_blocks
from paircost.report.model import REHEARSAL, REHEARSAL_MARK, Report
from paircost.report.render.html.bars import gate_bars, money_bars, success_bars
from paircost.report.render.html.charts import Chart
from paircost.report.render.html.pairs import forest, pair_plots
from paircost.report.render.html.render import render
from paircost.report.render.html.routing import cliff_charts, frontier_plot
from paircost.report.render.html.trials import TrialList, trial_list
from paircost.sources.frame import TrialFrame

_FRONTIER = Heading("Cost and success", id="frontier")
_MOST_TRIALS_FITTED_UNASKED = 50_000


@dataclass
class _Section:
    heading: Heading
    blocks: list[Block] = field(default_factory=list)
    charts: Sequence[Chart | None] = ()  # None where there was nothing to draw


def to_html(report: Report, frame: TrialFrame, *, details: bool = True) -> str:
    """Return a report's page. Without `details` it has no prompts, answers, changes or gate output."""
    report = report if details else report.without_quotes()
    top, *sections = _split_at_headings(report.blocks())
    trials = trial_list(frame, details)
    for section in sections:
        section.charts = _charts(section.heading, report, frame)
    if report.data.get("overlap") and report.analysis.metric == "cost":
        sections += _fitted_ladder(frame)
    if pairs := pair_plots(report.analysis, trials.rows):
        sections.append(_Section(Heading("Pair by pair", id="pairs"), charts=[pairs]))
    sections.sort(key=lambda section: get_args(SectionId).index(section.heading.id))
    return _page(top, sections, report.rehearsal, trials, report.findings)


def grind_to_html(status: GrindReport, frame: TrialFrame) -> str:
    """Return a grind's page. It has no pairs, so its status stands in place of a verdict."""
    trials = trial_list(frame, details=True)
    anchors = {frame.columns["trial"][row]: f"t{row}" for row in trials.rows}
    top, *sections = _split_at_headings(status.blocks(anchors))
    return _page(top, [*sections, *_fitted_ladder(frame, of_grind=True)], frame.rehearsal, trials)


def ladder_to_html(frame: TrialFrame, result: LadderResult) -> str:
    top, *sections = _split_at_headings(ladder_blocks(frame, result))
    if plot := frontier_plot(result):
        sections.insert(0, _Section(_FRONTIER, charts=[plot]))
    return _page(top, sections, frame.rehearsal)


def _page(
    top: _Section, rest: list[_Section], rehearsal: bool, trials: TrialList | None = None, found: Sequence[Finding] = ()
) -> str:
    banner = REHEARSAL if rehearsal else ""
    return str(render("page.html", top=top, sections=rest, rehearsal=banner, trials=trials, findings=found))


def _split_at_headings(blocks: Iterable[Block]) -> list[_Section]:
    """Return the sections, first the one under the title. The rehearsal mark is dropped: a page has a banner."""
    sections: list[_Section] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(_Section(block))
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


def _fitted_ladder(frame: TrialFrame, *, of_grind: bool = False) -> Iterator[_Section]:
    """Fit a ladder to the trials, and yield its section if passing a task from one arm to another pays."""
    if len(frame) > _MOST_TRIALS_FITTED_UNASKED:
        yield _Section(_FRONTIER, [Paragraph("Left out at this size. “paircost ladder --html” draws it.")])
        return
    try:
        result = fit(frame)
    except BadInputError:  # such as with no success, or a single task
        return
    for section in _split_at_headings(refit_blocks(result) if of_grind else afterwards_blocks(frame, result)):
        section.charts = [frontier_plot(result, of_grind=of_grind)]
        yield section
