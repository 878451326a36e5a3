"""The price of one token of each class, for a call."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from paircost.pricing.card import MILLION, NoPriceError, PriceCard, Rates
from paircost.pricing.library import list_price
from paircost.pricing.tokens import TOKEN_CLASSES, Tokens
from paircost.sources.conversation import Step
from paircost.sources.price_file import card_in, without_provider

_QUARTER_HOUR = 900  # every time zone's midnight falls on one


@dataclass(frozen=True, slots=True)
class TokenRates:
    """USD for one token, or one search. The rates that nobody has stated are named in `unknown`."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float
    web_searches: float = 0
    unknown: tuple[str, ...] = ()

    def cost(self, tokens: Tokens) -> float:
        return float(sum(getattr(self, name) * count for name, count in tokens.by_class().items()))

    def cover(self, tokens: Tokens, web_searches: int = 0) -> bool:
        counts = tokens.by_class() | {"web_searches": web_searches}
        return not any(counts[name] for name in self.unknown)


@dataclass(frozen=True, slots=True)
class DayRates:
    """A model's rates on one day, each with the length of prompt above which it applies. The longest is first."""

    model_and_day: tuple[str, date | None]
    by_length: list[tuple[int, TokenRates]]

    def for_prompt(self, tokens: float) -> TokenRates | None:
        for above, rates in self.by_length:
            if tokens > above:
                return rates
        return None


class RateBook:
    """The given cards, and for any other model its list price on the day of the call."""

    def __init__(self, cards: Mapping[str, PriceCard]) -> None:
        self._cards = dict(cards)
        self._by_time: dict[tuple[object, ...], DayRates] = {}
        self._by_day: dict[tuple[object, ...], DayRates] = {}

    def of(self, step: Step) -> DayRates:
        key = step.model, step.at and step.at // _QUARTER_HOUR, step.tier, step.region
        if (found := self._by_time.get(key)) is None:
            day = None if step.at is None else date.fromtimestamp(step.at)
            found = self._by_time[key] = self.on(day, step.model, step.tier, step.region)
        return found

    def on(self, day: date | None, model: str, tier: str | None = None, region: str | None = None) -> DayRates:
        key = day, model, tier, region
        if key not in self._by_day:
            name = without_provider(model)
            card = card_in(self._cards, model) or card_in(self._cards, name)
            card = card or (list_price(name, day or date.today()) if name else None)
            self._by_day[key] = DayRates((model, day), _by_length(card, model, tier, region) if card else [])
        return self._by_day[key]


def _by_length(card: PriceCard, model: str, tier: str | None, region: str | None) -> list[tuple[int, TokenRates]]:
    try:
        tariff, factor = card.tariff(model, tier), card.factor(model, region)
    except NoPriceError:
        return []

    def converted(rates: Rates) -> TokenRates:
        stated = {name: None if (rate := rates.of(name)) is None else rate * factor / MILLION for name in TOKEN_CLASSES}
        stated["web_searches"] = None if card.web_searches is None else card.web_searches / 1000
        unknown = tuple(name for name, rate in stated.items() if rate is None)
        return TokenRates(**{name: float(rate or 0) for name, rate in stated.items()}, unknown=unknown)

    longer = sorted(tariff.long_context, key=lambda rates: -rates.above)
    return [*((rates.above, converted(rates)) for rates in longer), (-1, converted(tariff))]
