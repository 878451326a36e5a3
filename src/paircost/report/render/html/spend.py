"""The page of `paircost spend`."""

from collections.abc import Iterable

from paircost.report.blocks import Block, Heading, Paragraph
from paircost.report.documents import spend as words
from paircost.report.documents.spend import SpendReport
from paircost.report.figures import dollars
from paircost.report.render.html.charts import Bar, Bars, Tone
from paircost.report.render.html.page import _page as page_of
from paircost.report.render.html.page import _Section as Section

_MOST_BARS, _MOST_SOURCES_IN_DETAIL, _MOST_PARTS, _MOST_SESSIONS = 12, 6, 5, 15
_MOST_PERIODS = 36


def spend_to_html(report: SpendReport) -> str:
    spend = report.spend
    top = Section(Heading("Where the dollars went", 1), [words.headline(report), *words.caveats(report)])
    periods = [(row.name, row.known_usd) for row in spend.by_period(spend.period)][-_MOST_PERIODS:]
    sections = [
        *(_sources(report) if spend.total.usd else ()),
        *_levers(report),
        Section(
            Heading(f"By {spend.period}"),
            charts=[Bars({"": _bars(report, periods)}, "A week is named by its Monday." * (spend.period == "week"))],
        ),
        Section(Heading(f"By {report.project}"), [words.row_table(report, report.project, spend.by_project())]),
        Section(Heading("By model"), [words.row_table(report, "model", spend.by_model())]),
        Section(
            Heading(f"The dearest {report.session}s"), [words.session_table(report, spend.sessions[:_MOST_SESSIONS])]
        ),
    ]
    return page_of(top, sections, report.rehearsal)


def _sources(report: SpendReport) -> Iterable[Section]:
    sources = list(report.spend.total.by_source().items())
    shown = [(words.source_label(source), usd) for source, usd in sources[:_MOST_BARS]]
    if rest := sources[_MOST_BARS:]:
        shown.append((f"{len(rest)} smaller sources", sum(usd for _, usd in rest)))
    caption = (
        "Every call sends the whole conversation again, so each part of it is charged for every call that carried it. "
        "The parts add up to the total. The split is estimated from the growth of each prompt."
    )
    yield Section(Heading("What the calls carried"), charts=[Bars({"": _bars(report, shown)}, caption)])
    parts = {
        words.source_label(source): [
            (words.short_name(words.detail_label(source, detail), 40), usd) for detail, usd in details[:_MOST_PARTS]
        ]
        for source, _ in sources[:_MOST_SOURCES_IN_DETAIL]
        if len(details := report.details(source)) > 1
    }
    if parts:
        longest = max(usd for group in parts.values() for _, usd in group)
        groups = {name: _bars(report, group, longest=longest) for name, group in parts.items()}
        caption = f"Up to {_MOST_PARTS} parts of each large source."
        yield Section(Heading("The dearest parts"), charts=[Bars(groups, caption)])
    if lost := [(words.CAUSES[cause].capitalize(), usd) for cause, usd in report.lost_cache()]:
        usd = sum(usd for _, usd in lost)
        caption = (
            f"When the provider's cache is lost, a call pays the full rate for what it could have read cheaply. That "
            f"took about {dollars(usd)}, or {report.share(usd)} of the total. It is within the sums above."
        )
        yield Section(Heading("Lost cache"), charts=[Bars({"": _bars(report, lost, "doubt")}, caption)])


def _levers(report: SpendReport) -> Iterable[Section]:
    if report.levers:
        advice = "“paircost spend --plan DIR --lever NAME” writes the experiment that measures one."
        blocks: list[Block] = [Paragraph(words.NOT_MEASURED, "strong"), words.lever_table(report)]
        yield Section(Heading("What might save money"), [*blocks, Paragraph(f"The savings overlap. {advice}")])


def _bars(report: SpendReport, sums: list[tuple[str, float]], tone: Tone = "arm", longest: float = 0) -> list[Bar]:
    longest = longest or max((usd for _, usd in sums), default=0) or 1
    return [Bar(name, 100 * usd / longest, f"{dollars(usd)} · {report.share(usd)}", tone) for name, usd in sums]
