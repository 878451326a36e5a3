"""Many conversations' spend, by source, project, model, period and session."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

from paircost.analysis.spend.attribution import Attribution, attribute
from paircost.analysis.spend.rates import RateBook
from paircost.sources.conversation import Conversation

Period = Literal["day", "week", "month"]
UNDATED = "undated"
_PERIOD_NAMES: dict[Period, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}


@dataclass(slots=True)
class Row:
    """The calls of one project, model, period or session."""

    name: str = ""
    calls: int = 0
    unpriced_calls: int = 0
    known_usd: float = 0

    @property
    def usd(self) -> float | None:
        """What the priced calls cost, or None if no call has a price."""
        return None if self.unpriced_calls and self.unpriced_calls == self.calls else self.known_usd


@dataclass(slots=True)
class Session(Row):
    """One session's calls, with those of its subagents."""

    client: str = ""
    project: str = ""
    day: date | None = None  # its first


@dataclass
class Spend:
    """The attribution of each client's conversations, and a row for each session."""

    by_client: dict[str, Attribution] = field(default_factory=dict)
    sessions: list[Session] = field(default_factory=list)  # the dearest first

    @cached_property
    def total(self) -> Attribution:
        total = Attribution()
        for attribution in self.by_client.values():
            total.add(attribution)
        return total

    @property
    def usd(self) -> float | None:
        return self.total.usd if self.total.uses or not self.total.unpriced else None

    @property
    def days(self) -> list[date]:
        return sorted({day for _, day in self.total.uses if day})

    @property
    def period(self) -> Period:
        """The length of period that gives a short table."""
        span = (self.days[-1] - self.days[0]).days if self.days else 0
        return "day" if span < 14 else "week" if span < 92 else "month"

    def by_project(self) -> list[Row]:
        rows = (Row(each.project, each.calls, each.unpriced_calls, each.known_usd) for each in self.sessions)
        return _dearest_first(_merged(rows))

    def by_model(self) -> list[Row]:
        priced = [Row(model, use.calls, 0, use.usd) for (model, _), use in self.total.uses.items()]
        return _dearest_first(_merged([*priced, *(Row(model, n, n) for model, n in self.total.unpriced.items())]))

    def by_period(self, period: Period) -> list[Row]:
        """Return the priced calls by local day, by week from Monday, or by month."""
        name = _PERIOD_NAMES[period]
        rows = (Row(name(day) if day else UNDATED, use.calls, 0, use.usd) for (_, day), use in self.total.uses.items())
        return sorted(_merged(rows), key=lambda row: row.name)


def summarise(conversations: Iterable[Conversation], book: RateBook) -> Spend:
    by_client: defaultdict[str, Attribution] = defaultdict(Attribution)
    sessions: dict[str, Session] = {}
    for each in conversations:
        result = attribute(each, book)
        if result.uses or result.unpriced:
            by_client[each.client].add(result)
            session = sessions.setdefault(each.id, Session(each.id, client=each.client, project=each.project))
            session.calls += result.calls
            session.unpriced_calls += result.unpriced.total()
            session.known_usd += result.usd
            session.day = min(filter(None, (session.day, *(day for _, day in result.uses))), default=None)
    return Spend(dict(by_client), sorted(sessions.values(), key=lambda session: -session.known_usd))


def _merged(rows: Iterable[Row]) -> Iterable[Row]:
    merged: dict[str, Row] = {}
    for row in rows:
        sums = merged.setdefault(row.name, Row(row.name))
        sums.calls += row.calls
        sums.unpriced_calls += row.unpriced_calls
        sums.known_usd += row.known_usd
    return merged.values()


def _dearest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.known_usd)
