"""The page of `paircost spend`."""

from collections.abc import Iterable

from paircost.report.blocks import Block, Heading, Paragraph
from paircost.report.documents import spend as words
from paircost.report.documents.spend import SpendReport
from paircost.report.figures import dollars
from paircost.report.render.html.charts import Bar, Bars, Tone, left_out
from paircost.report.render.html.page import Section, page_of
from paircost.report.source_labels import source_label

_MOST_BARS, _MOST_SOURCES_IN_DETAIL, _MOST_PARTS, _MOST_SESSIONS = 12, 6, 5, 10
_MOST_PERIODS = 36


def spend_to_html(report: SpendReport) -> str:
    spend = report.spend
    top = Section(Heading("Where the dollars went", 1), [words.headline(report), *words.caveats(report)])
    periods = [(row.name, row.known_usd) for row in spend.by_period(spend.period)][-_MOST_PERIODS:]
    sources = list(_sources(report)) if spend.total.usd else []
    projects, sessions = spend.by_project(), spend.sessions[:_MOST_SESSIONS]
    dearest = [(words.short_name(row.name), row.known_usd) for row in projects[:_MOST_BARS] if row.usd is not None]
    sections = [
        *sources[:1],
        *_levers(report),
        *sources[1:],
        _chart(f"By {spend.period}", _bars(periods), "A week is named by its Monday." * (spend.period == "week")),
        _chart(f"By {report.project}", _bars(dearest), left_out(len(dearest), len(projects), f"{report.project}s")),
        Section(Heading("By model"), [words.row_table(report, "model", spend.by_model())]),
        Section(Heading(f"The dearest {report.session}s"), [words.session_table(report, sessions, whole_ids=False)]),
    ]
    return page_of(top, sections, report.rehearsal)


def _sources(report: SpendReport) -> Iterable[Section]:
    sources = list(report.spend.total.by_source().items())
    shown = [(source_label(source), usd) for source, usd in sources[:_MOST_BARS]]
    if rest := sources[_MOST_BARS:]:
        shown.append((f"{len(rest)} smaller sources", sum(usd for _, usd in rest)))
    caption = (
        "Every call sends the whole conversation again, so each part of it is charged for every call that carried it. "
        "The parts add up to the total. The split is estimated from the growth of each prompt."
    )
    yield _chart("What the calls carried", _bars(shown), caption)
    parts = {
        source_label(source): [
            (words.short_name(words.detail_label(source, detail), 28), usd) for detail, usd in details[:_MOST_PARTS]
        ]
        for source, _ in sources[:_MOST_SOURCES_IN_DETAIL]
        if len(details := report.details(source)) > 1
    }
    if parts:
        groups = {name: _bars(group) for name, group in parts.items()}
        caption = f"Up to {_MOST_PARTS} parts of each large source, each source on its own scale."
        yield Section(Heading("The dearest parts"), charts=[Bars(groups, caption)])
    if lost := [(f"After {words.CAUSES[cause]}", usd) for cause, usd in report.lost_cache()]:
        usd = sum(usd for _, usd in lost)
        caption = (
            f"When the provider's cache is lost, a call pays the full rate for what it could have read cheaply. That "
            f"took about {dollars(usd)}, or {report.share(usd)} of the total. It is within the sums above."
        )
        yield _chart("Lost cache", _bars(lost, "doubt"), caption)


def _levers(report: SpendReport) -> Iterable[Section]:
    if report.levers:
        advice = "“paircost spend --plan DIR --lever NAME” writes the experiment that measures one."
        blocks: list[Block] = [Paragraph(words.NOT_MEASURED, "strong"), words.lever_table(report, report.levers)]
        yield Section(Heading("What might save money"), [*blocks, Paragraph(f"The savings overlap. {advice}")])


def _chart(title: str, bars: list[Bar], caption: str) -> Section:
    return Section(Heading(title), charts=[Bars({"": bars}, caption) if bars else None])


def _bars(sums: list[tuple[str, float]], tone: Tone = "arm") -> list[Bar]:
    longest = max((usd for _, usd in sums), default=0) or 1
    return [Bar(name, 100 * usd / longest, dollars(usd), tone) for name, usd in sums]
