"""One model's list prices, and the arithmetic on them."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from paircost.errors import BadInputError
from paircost.pricing.tokens import Usage

Price = Annotated[Decimal, Field(ge=0, le=1_000_000)]
MILLION = 1_000_000
_THOUSAND = 1_000


class NoPriceError(BadInputError):
    """Something was, or would be, billed at a rate that nobody has stated."""

    def __init__(self, model: str, key: str | None = None) -> None:
        table = f'[prices."{model}"]'
        super().__init__(
            f"There is no `{key}` price for the model {model}. State it under {table}."
            if key
            else f"There is no price for the model {model}. Use its full name, or state its `input` and `output` "
            f"prices in USD per million tokens under {table} (0 for a local model)."
        )


class Rates(BaseModel):
    """USD per million tokens. A rate that is left out is unknown."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write_5m: Price | None = None
    cache_write_1h: Price | None = None

    def of(self, token_class: str) -> Decimal | None:
        rate: Decimal | None = getattr(self, token_class)
        # Where fresh input is free, as on a local model, cached input is too.
        return self.input if rate is None and self.input == 0 else rate

    def scaled(self, factor: Decimal) -> Self:
        """Return it with every token rate multiplied."""
        rates = {name: getattr(self, name) for name in Rates.model_fields}
        return self.model_copy(update={name: rate * factor for name, rate in rates.items() if rate})

    def dearest_input(self) -> Decimal:
        return max(
            self.input, *(rate or Decimal(0) for rate in (self.cache_read, self.cache_write_5m, self.cache_write_1h))
        )


class LongContextRates(Rates):
    """Rates for the whole of a call whose prompt, cached tokens included, is longer than `above`."""

    above: PositiveInt


class Tariff(Rates):
    """The rates of one service tier, with those for long prompts."""

    long_context: list[LongContextRates] = []

    def scaled(self, factor: Decimal) -> Self:
        long_context = [rates.scaled(factor) for rates in self.long_context]
        return super().scaled(factor).model_copy(update={"long_context": long_context})

    def for_prompt(self, prompt_tokens: int) -> Rates:
        passed = [rates for rates in self.long_context if prompt_tokens > rates.above]
        return max(passed, key=lambda rates: rates.above) if passed else self


class PriceCard(Tariff):
    """All of a model's prices: the standard tier, other tiers, regions and tool fees."""

    tiers: dict[str, Tariff] = {}
    regions: dict[str, Price] = {}  # a factor on every token rate
    web_searches: Price | None = None  # USD per thousand
    file_searches: Price | None = None
    max_output_tokens: PositiveInt | None = None
    context_window: PositiveInt | None = None

    @property
    def is_free(self) -> bool:
        return not self.input and not self.output

    def scaled(self, factor: Decimal) -> Self:
        tiers = {name: tariff.scaled(factor) for name, tariff in self.tiers.items()}
        return super().scaled(factor).model_copy(update={"tiers": tiers})

    def tariff(self, model: str, tier: str | None) -> Tariff:
        if tier in self.tiers:
            return self.tiers[tier]
        if tier is None or self.is_free:
            return self
        raise NoPriceError(model, f"tiers.{tier}")

    def factor(self, model: str, region: str | None) -> Decimal:
        if region in self.regions:
            return self.regions[region]
        if region is None or self.is_free:
            return Decimal(1)
        raise NoPriceError(model, f"regions.{region}")

    def itemise(self, usage: Usage) -> dict[str, Decimal]:
        """Return the dollars for each token class and tool fee that the usage holds."""
        rates = self.tariff(usage.model, usage.tier).for_prompt(usage.tokens.prompt)
        factor = self.factor(usage.model, usage.region)
        tokens = usage.tokens.by_class().items()
        items: list[tuple[str, Decimal | int, Decimal | None, int]]
        items = [(name, count * factor, rates.of(name), MILLION) for name, count in tokens if count]
        items.append(("web_searches", usage.web_searches, self.web_searches, _THOUSAND))
        items.append(("file_searches", usage.file_searches, self.file_searches, _THOUSAND))
        costs = {}
        for name, count, rate, per in items:
            if count:
                if rate is None:
                    raise NoPriceError(usage.model, name)
                costs[name] = count * rate / per
        return costs
