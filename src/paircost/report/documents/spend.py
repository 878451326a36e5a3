"""The output of `paircost spend`: one screen, its longer tables, and its JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from paircost.analysis.spend.attribution import Cause
from paircost.analysis.spend.context import NOT_ITEMISED, TRIMMED_TO_TOKENS
from paircost.analysis.spend.gaps import Gap
from paircost.analysis.spend.levers import Lever
from paircost.analysis.spend.summary import Period, Row, Session, Spend
from paircost.pricing.book import undated
from paircost.report.blocks import Block, Headline, Paragraph, Table
from paircost.report.figures import dollars
from paircost.report.source_labels import source_label
from paircost.sources.conversation import MCP, OPENING, OUTPUT, PROMPTS, SUBAGENTS
from paircost.util.printable import printable
from paircost.util.wording import join_truncated, pluralize

FORMAT_VERSION = 1
NOT_MEASURED = (
    "These are not measurements. Each replays the same calls, but an agent acts differently after a change, and may "
    "do worse."
)
CAUSES: dict[Cause, str] = {
    "short-pause": "pauses of 5 to 60 minutes",
    "long-pause": "pauses of over an hour",
    "model-changed": "a change of model",
    "opening-changed": "changed tools or instructions",
    "history-changed": "edited or compacted history",
    "new-prompt": "new prompts",
    "unexplained": "an unknown event",
}
_TRIMMED = {"bash": "Bash results", "read": "Read results", "mcp": "MCP results", "tools": "tools' results"}
_GAPS = {
    "output_tokens": ("output token", "some "),
    "compactions": ("compaction", ""),
    "subagents": ("subagent", ""),
    "side_calls": ("session", "the side calls (such as titles) of "),
    "broken_lines": ("broken line", ""),
    "unreadable_files": ("unreadable file", ""),
}
_MOST_SOURCES, _MOST_LEVERS, _MOST_NAMED, _MOST_DETAILS = 7, 4, 3, 20


@dataclass(frozen=True)
class SpendReport:
    """Everything that `spend` shows."""

    spend: Spend
    levers: Sequence[Lever]
    gaps: Sequence[Gap] = ()
    of_trials: bool = False
    rehearsal: bool = False

    @property
    def session(self) -> str:
        return "trial" if self.of_trials else "session"

    @property
    def project(self) -> str:
        return "arm" if self.of_trials else "project"

    def share(self, usd: float) -> str:
        percent = 100 * usd / (self.spend.total.usd or 1)
        return "<1%" if 0 < percent < 0.5 else f"{percent:.0f}%"

    def details(self, source: str) -> list[tuple[str, float]]:
        """Return the parts of a source, the dearest first."""
        return sorted(self._parts_by_source[source], key=lambda part: -part[1])

    @cached_property
    def _parts_by_source(self) -> defaultdict[str, list[tuple[str, float]]]:
        parts = defaultdict(list)
        for (source, detail), usd in self.spend.total.parts.items():
            if usd > 0:
                parts[source].append((detail, usd))
        return parts

    def lost_cache(self) -> list[tuple[Cause, float]]:
        return sorted((item for item in self.spend.total.lost_cache.items() if item[1]), key=lambda item: -item[1])


def detail_label(source: str, detail: str) -> str:
    if source == OPENING and detail.startswith(MCP):
        return f"{detail.removeprefix(MCP)} (MCP server)"
    return detail or {OUTPUT: "sent again in later calls", PROMPTS: "written by the user"}.get(source, "unnamed")


def lever_label(lever: Lever) -> str:
    match lever.kind:
        case "model":
            return f"In place of {undated(lever.model)}"
        case "cache-ttl":
            return f"Keep the cache for {'an hour' if lever.subject == '1h' else '5 minutes'}"
        case "drop-mcp":
            return "Remove this unused MCP server"
    return f"Cut {_TRIMMED[lever.subject]} at {TRIMMED_TO_TOKENS:,} tokens"


def cost_of(row: Row) -> str:
    return "no price" if row.usd is None else dollars(row.usd) + "+" * bool(row.unpriced_calls)


def short_name(path: str, most: int = 28) -> str:
    """Return as many of a path's last names as fit."""
    end = path[1 - most :]
    return path if len(path) <= most else "…" + end[max(end.find("/", 0, -1), 0) :]


def headline(report: SpendReport) -> Headline:
    spend, total, days = report.spend, report.spend.total, report.spend.days
    dates = "" if not days else f", on {days[0]}" if len(days) == 1 else f", from {days[0]} to {days[-1]}"
    counts = f"{pluralize(total.calls, 'model call')} in {pluralize(len(spend.sessions), report.session)}{dates}."
    if spend.usd is None:
        return Headline.of("The cost is unknown", counts)
    cost = f"At least {dollars(spend.usd)}" if total.unpriced else dollars(spend.usd)
    return Headline.of(f"{cost} {'as metered' if report.of_trials else 'at API prices'}", counts)


def caveats(report: SpendReport) -> list[Block]:
    """Return what the total leaves out or estimates."""
    total, notes = report.spend.total, []
    if total.unpriced:
        models = join_truncated((printable(model or "an unnamed model", 40) for model in total.unpriced), 3)
        advice = "" if report.of_trials else " State it with --prices."
        notes.append(f"Not in the total: {pluralize(total.unpriced.total(), 'call')} with no price ({models}).{advice}")
    if report.gaps:
        notes.append(f"Not in the total, since the logs lack them: {'; '.join(map(_gap_label, report.gaps))}.")
    if total.estimated_usd:
        notes.append(f"Of the total, {dollars(total.estimated_usd)} is estimated, for replies that were cut short.")
    return [Paragraph(note) for note in notes]


def lever_table(report: SpendReport, levers: Sequence[Lever]) -> Table:
    rows = [
        [lever.name, lever_label(lever), dollars(lever.saving_usd), report.share(lever.saving_usd)] for lever in levers
    ]
    return Table(["Lever to test", "", "Replayed saving", ""], rows, 2)


def row_table(report: SpendReport, title: str, rows: Iterable[Row]) -> Table:
    cells = [[row.name, f"{row.calls:,}", cost_of(row), report.share(row.known_usd) * bool(row.usd)] for row in rows]
    return Table([title.capitalize(), "Calls", "Cost", "Share"], cells)


def session_table(report: SpendReport, sessions: Iterable[Session], *, whole_ids: bool) -> Table:
    rows = [
        [
            each.name if whole_ids else _session_label(report, each),
            short_name(each.project, 12 if whole_ids else 16),
            str(each.day or ""),
            f"{each.calls:,}",
            cost_of(each),
        ]
        for each in sessions
    ]
    return Table([report.session.capitalize(), report.project.capitalize(), "Began", "Calls", "Cost"], rows, 2)


def one_screen(report: SpendReport) -> list[Block]:
    spend = report.spend
    blocks: list[Block] = [headline(report), *caveats(report)]
    if spend.total.usd:
        blocks += [_source_table(report), Paragraph(_lost_cache_line(report), "item")]
    sessions = [
        Row(_session_label(report, each), each.calls, each.unpriced_calls, each.known_usd)
        for each in spend.sessions[:_MOST_NAMED]
    ]
    blocks += [
        _line(f"{report.project.capitalize()}s", spend.by_project()),
        _line("Models", [replace(row, name=undated(row.name)) for row in spend.by_model()]),
        _line(f"Latest {spend.period}s", spend.by_period(spend.period)[::-1][:_MOST_NAMED]),
        _line(f"Dearest {report.session}s", sessions),
    ]
    if report.levers:
        advice = "To measure one, add --plan DIR [--lever NAME]. For more detail, --by or --html."
        lesser_models = [lever for lever in report.levers if lever.kind == "model"][1:]
        levers = [lever for lever in report.levers if lever not in lesser_models][:_MOST_LEVERS]
        blocks += [lever_table(report, levers), Paragraph(f"{NOT_MEASURED} {advice}")]
    return blocks


def table_by(report: SpendReport, by: str) -> list[Block]:
    """Return one whole table in place of the screen."""
    spend = report.spend
    periods: dict[str, Period] = {"day": "day", "week": "week", "month": "month"}
    if by == "source":
        rows = [
            [source_label(source), short_name(detail_label(source, detail), 34), dollars(usd)]
            for source in list(spend.total.by_source())[:_MOST_DETAILS]
            for detail, usd in report.details(source)[:5]
        ]
        table = Table(["Source", "Its dearest parts", "Estimated"], rows, 2)
    elif by == "session":
        table = session_table(report, spend.sessions[:_MOST_DETAILS], whole_ids=True)
    elif by in periods:
        table = row_table(report, by, spend.by_period(periods[by]))
    else:
        table = row_table(report, *((by, spend.by_model()) if by == "model" else (report.project, spend.by_project())))
    more = {"session": len(spend.sessions), "source": len(spend.total.by_source())}.get(by, 0) - _MOST_DETAILS
    return [headline(report), *caveats(report), table, *[Paragraph(f"{more:,} more are in --json.")] * (more > 0)]


def spend_as_json(report: SpendReport) -> dict[str, Any]:
    spend, total = report.spend, report.spend.total

    def rows(key: str, listed: Iterable[Row]) -> list[dict[str, Any]]:
        return [
            {key: row.name, "usd": row.usd, "calls": row.calls, "unpriced_calls": row.unpriced_calls} for row in listed
        ]

    def parts(source: str) -> list[dict[str, Any]]:
        return [
            {"part": detail_label(source, name), "usd": usd} for name, usd in report.details(source)[:_MOST_DETAILS]
        ]

    return {
        "format_version": FORMAT_VERSION,
        "rehearsal": report.rehearsal,
        "total_usd": spend.usd,
        "estimated_usd": total.estimated_usd,
        "calls": total.calls,
        "unpriced_calls": total.unpriced.total(),
        "sessions": len(spend.sessions),
        "not_in_total": [asdict(gap) for gap in report.gaps],
        "by_source": [
            {"source": source, "usd": usd, "estimated": source != SUBAGENTS, "dearest_parts": parts(source)}
            for source, usd in total.by_source().items()
        ],
        "lost_cache_usd": sum(total.lost_cache.values()),
        "lost_cache_by_cause": [{"cause": cause, "usd": usd} for cause, usd in report.lost_cache()],
        "levers": [
            {"lever": lever.name, "replayed_saving_usd": lever.saving_usd, "client": lever.client, "model": lever.model}
            for lever in report.levers
        ],
        "by_project": rows("project", spend.by_project()),
        "by_model": rows("model", spend.by_model()),
        "by_day": rows("day", spend.by_period("day")),
        "by_session": [
            row | {"client": each.client, "project": each.project, "began": each.day and each.day.isoformat()}
            for row, each in zip(rows("session", spend.sessions), spend.sessions, strict=True)
        ],
    }


def _source_table(report: SpendReport) -> Table:
    sources = list(report.spend.total.by_source().items())
    shown = sources if len(sources) <= _MOST_SOURCES else sources[: _MOST_SOURCES - 1]
    rows = [
        [printable(source_label(source), 34), _dearest_part(report, source), dollars(usd), report.share(usd)]
        for source, usd in shown
    ]
    if rest := sum(usd for _, usd in sources[len(shown) :]):
        rows.append([f"{len(sources) - len(shown)} smaller sources", "", dollars(rest), report.share(rest)])
    return Table(["What the calls carried", "Dearest part", "Estimated", ""], rows, 2)


def _dearest_part(report: SpendReport, source: str) -> str:
    detail = report.details(source)[0][0]
    unnamed = detail == NOT_ITEMISED or (not detail and source != OUTPUT)
    return "" if unnamed else short_name(detail_label(source, detail), 25)


def _lost_cache_line(report: SpendReport) -> str:
    if not (lost := report.lost_cache()):
        return "Lost cache: none."
    usd = sum(usd for _, usd in lost)
    causes = ", ".join(f"{CAUSES[cause]} ({dollars(usd)})" for cause, usd in lost[:_MOST_NAMED])
    return f"Lost cache took {dollars(usd)} ({report.share(usd)}) of that, after {causes}."


def _line(title: str, rows: Sequence[Row]) -> Paragraph:
    named = (f"{short_name(row.name or 'unnamed', 24)} {cost_of(row)}" for row in rows)
    return Paragraph(f"{title}: {join_truncated(named, _MOST_NAMED) or 'none priced'}.", "item")


def _session_label(report: SpendReport, session: Session) -> str:
    # Codex's ids begin with the time, so two can share their first eight characters.
    return session.name if report.of_trials else session.name[: 13 if session.client == "codex" else 8]


def _gap_label(gap: Gap) -> str:
    noun, before = _GAPS[gap.kind]
    count = round(gap.count, 2 - len(str(gap.count))) if gap.kind == "output_tokens" else gap.count
    return before + pluralize(count, noun) + (f" (about {dollars(gap.about_usd)})" if gap.about_usd else "")
