"""Changes that might save money, each priced by replaying the same calls. An agent would not make the same calls."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from paircost.analysis.spend.attribution import Attribution
from paircost.analysis.spend.rates import RateBook
from paircost.analysis.spend.summary import Spend
from paircost.sources.conversation import MCP, OPENING, TOOL

Kind = Literal["model", "cache-ttl", "drop-mcp", "trim"]
_CLIENTS = ("claude-code", "codex")
_LEAST_SHARE = 0.005  # of the client's bill
# A pattern for a model's name, and the next smaller models, of which the first that is listed and cheaper is tried.
_SMALLER = {
    r"claude-(?:fable|mythos)()": ("claude-opus-5-5",),
    r"claude-opus-(\d(?:-\d\b)?)": ("claude-sonnet-{}", "claude-sonnet-5-5"),
    r"claude-sonnet-(\d(?:-\d\b)?)": ("claude-haiku-{}", "claude-haiku-4-5"),
    r"gpt-([\d.]+)-(?:astra|sol)": ("gpt-{}-terra", "gpt-{}-luna", "gpt-5.6-terra"),
    r"gpt-([\d.]+)-terra": ("gpt-{}-luna", "gpt-5.6-luna"),
    r"gpt-([\d.]+)(?:-codex(?:-max)?)?(?:-20[\d-]+)?$": ("gpt-{}-mini", "gpt-5.4-mini"),
}


@dataclass(frozen=True)
class Lever:
    """A change to one client's setup."""

    kind: Kind
    subject: str  # the smaller model, the lifetime, the server, or whose results are cut
    client: str
    model: str  # the one to make the change to
    saving_usd: float
    calls_per_pause: int | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.subject}"


def ranked_levers(spend: Spend, book: RateBook) -> list[Lever]:
    levers = [
        lever
        for client, attribution in spend.by_client.items()
        if client in _CLIENTS and attribution.uses
        for lever in _levers(client, attribution, book)
        if lever.saving_usd > _LEAST_SHARE * attribution.usd
    ]
    return sorted(levers, key=lambda lever: -lever.saving_usd)


def _levers(client: str, spent: Attribution, book: RateBook) -> Iterator[Lever]:
    models = _latest_first(spent)
    model = models[0]
    smaller_models: dict[str, Lever] = {}
    for each in models:
        savings = ((smaller, _saving_on(smaller, each, spent, book)) for smaller in _smaller_than(each))
        if found := next(((smaller, saving) for smaller, saving in savings if saving > 0), None):
            lever = smaller_models.get(found[0], Lever("model", found[0], client, each, 0))
            smaller_models[found[0]] = replace(lever, saving_usd=lever.saving_usd + found[1])
    yield from smaller_models.values()
    if client == "claude-code":
        calls_per_pause = max(spent.calls // spent.short_pauses, 1) if spent.short_pauses else None
        for lifetime, saving in spent.saved_by_lifetime.items():
            yield Lever("cache-ttl", lifetime, client, model, saving, calls_per_pause)
    for (source, detail), usd in spent.parts.items():
        if source == OPENING and detail.startswith(MCP) and detail not in spent.servers_called:
            yield Lever("drop-mcp", detail.removeprefix(MCP), client, model, usd)
    trimmed: defaultdict[str, float] = defaultdict(float)
    for source, usd in spent.excess.items():
        if subject := _limit_for(client, source.removeprefix(TOOL)):
            trimmed[subject] += usd
    yield from (Lever("trim", subject, client, model, usd) for subject, usd in trimmed.items())


def _latest_first(spent: Attribution) -> list[str]:
    """Return the models, by what they cost in the last week of the logs."""
    last = max(day or date.min for _, day in spent.uses)
    recent: defaultdict[str, float] = defaultdict(float)
    for (model, day), use in spent.uses.items():
        recent[model] += use.usd * ((last - (day or last)).days < 7)
    return sorted(recent, key=lambda model: -recent[model])


def _limit_for(client: str, tool: str) -> str | None:
    """Return the results that the client has a limit for, among which are this tool's."""
    if client == "codex":
        return "tools"
    return "mcp" if tool.startswith("mcp__") else tool.lower() if tool in ("Bash", "Read") else None


def _smaller_than(model: str) -> Iterator[str]:
    for pattern, names in _SMALLER.items():
        if found := re.match(pattern, model):
            yield from (name.format(found[1]) for name in names)


def _saving_on(smaller: str, model: str, spent: Attribution, book: RateBook) -> float:
    saving = 0.0
    for (name, day), use in spent.uses.items():
        if name == model:
            rates = book.on(day, smaller).for_prompt(use.tokens.prompt / (use.calls or 1))
            if rates is None or not rates.cover(use.tokens):
                return 0
            saving += use.usd - rates.cost(use.tokens)
    return saving
