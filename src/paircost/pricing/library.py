"""List prices from the genai-prices library, turned into cards that a lock can hold."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from paircost.pricing.book import BEDROCK_NAME, undated, without_client_suffix
from paircost.pricing.card import PriceCard

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_RATE_KEYS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write_5m": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
# A card cannot express these charges, so a model that has one counts as unlisted.
_UNSUPPORTED_CHARGES = (
    *("requests_kcount", "output_reasoning_mtok", "output_citation_mtok", "audio_hours", "input_audio_hours"),
    *("input_image_mtok", "output_image_mtok", "input_video_mtok", "output_video_mtok"),
)
# OpenAI's regional hosts charge more than its list, and the library does not say how much.
_REGIONAL_HOST = re.compile(r"https://\w+\.api\.openai\.com\b")
VERTEX_REGIONAL = "vertex-regional"  # any location but `global`
_SAME, _TENTH_MORE, _FIFTH_MORE = Decimal(1), Decimal("1.1"), Decimal("1.2")


def list_price(model: str, on: date, upstream: str | None = None) -> PriceCard | None:
    """Return the price at the provider that `upstream` names, or else at the model's maker."""
    if _REGIONAL_HOST.match(upstream or ""):
        return None
    name = without_client_suffix(model.lower())
    if (named := BEDROCK_NAME.fullmatch(name)) and named["area"] == "us-gov.":
        # The library gives GovCloud the price of any other region.
        card = list_price(name.replace("us-gov.", "global."), on) if named["maker"] == "anthropic." else None
        return card and card.scaled(_FIFTH_MORE)
    provider = _seller(name, upstream)
    if (info := _listed(provider, name)) is None:
        return None
    if provider.id == "openrouter" and info.id.endswith(":free"):
        return PriceCard(input=Decimal(0), output=Decimal(0), context_window=info.context_window)
    return _card(info, on, _regions(provider.id, info.id))


def first_list_price(model: str, on: date, upstreams: Iterable[str | None]) -> PriceCard | None:
    return next(filter(None, (list_price(model, on, upstream) for upstream in upstreams)), None)


def provider_at(upstream: str | None) -> "Provider | None":
    if upstream is None:
        return None
    return next((provider for provider in _providers() if _serves(provider, upstream)), None)


def same_listed_model(one: str, other: str, upstream: str | None) -> bool:
    """Return whether the library has one entry for both names, as for an alias and its snapshot."""
    provider = _seller(one.lower(), upstream)
    first, second = (_listed(provider, name.lower()) for name in (one, other))
    return first is not None and first is second


def _serves(provider: "Provider", upstream: str) -> bool:
    """Return whether the address is the provider's. The library's pattern also fits api.openai.com.example.net."""
    found = re.match(provider.api_pattern, upstream)
    if found is None:
        return False
    top_level = "(?:ai|cn)" if found[0].endswith(".") else ""  # which Moonshot's pattern leaves open
    return "/" in found[0].partition("//")[2] or bool(
        found[0].endswith(":") or re.match(rf"{top_level}(?::\d+)?(?:/|$)", upstream[found.end() :])
    )


def _listed(provider: "Provider", name: str) -> "ModelInfo | None":
    """Return the library's entry for exactly this model, if it has one."""
    spellings = {name, undated(name)}
    if provider.id == "aws" and (named := BEDROCK_NAME.fullmatch(name)):
        name = name.rpartition("/")[2]
        areas, versions = ("", named["area"] or ""), ("", named["version"] or "")
        spellings = {area + named["maker"] + named["model"] + version for area in areas for version in versions}
        spellings.add(named["model"])
    info = provider.find_model(name, all_providers=_providers())
    return info if info and spellings & {info.id.lower(), *_exact_names(info.match, name)} else None


def _seller(name: str, upstream: str | None) -> "Provider":
    if BEDROCK_NAME.fullmatch(name):  # no one else uses such names
        return next(seller for seller in _providers() if seller.id == "aws")
    return provider_at(upstream) or _maker_of(name)


def _maker_of(name: str) -> "Provider":
    """Return the model's maker, or else OpenAI, since no rule claims names such as text-embedding-3-small."""
    claiming = [maker for maker in _providers() if maker.model_match and maker.model_match.is_match(name)]
    return claiming[0] if claiming else next(maker for maker in _providers() if maker.id == "openai")


def _regions(seller: str, model: str) -> dict[str, Decimal]:
    """Return the regional factors, which the library leaves out. Azure's are from LiteLLM 1.116's model table."""
    version = tuple(map(int, re.findall(r"\d+", model)[:2]))
    if seller in ("anthropic", "google", "azure") and model.startswith("claude-"):
        us_only = _SAME if version and version < (4, 6) else _TENTH_MORE
        on_vertex = _SAME if version and version < (4, 5) else _TENTH_MORE
        return {"us": us_only, "azure-us": _TENTH_MORE, VERTEX_REGIONAL: on_vertex}
    if seller in ("openai", "azure") and re.match(r"gpt-\d|o\d", model):
        in_eu = {"azure-eu": _FIFTH_MORE if (6,) <= version < (6, 3) else _TENTH_MORE} if version < (6, 4) else {}
        return {"azure-us": _TENTH_MORE, **in_eu}
    return {}


def _providers() -> "list[Provider]":
    from genai_prices.data import providers  # a third of a second, which a locked run seldom needs

    return providers


def _exact_names(clause: Any, name: str) -> Iterator[str]:
    """Yield the names that a match rule spells out. Its prefix rules would also price any unknown longer name."""
    for kind, value in vars(clause).items():
        if kind in ("or_", "and_"):
            for inner in value:
                yield from _exact_names(inner, name)
        elif kind != "regex":
            yield value.lower()
        elif re.fullmatch(value, name):
            yield name


def _card(info: "ModelInfo", on: date, regions: dict[str, Decimal]) -> PriceCard | None:
    # With off-peak discounts, the peak rate: the hour at which a trial ran must not move its cost.
    hours = [datetime.combine(on, time(hour), UTC) for hour in range(24)]
    peak = max(hours, key=lambda moment: _rate(info.get_prices(moment).input_mtok, 0) or 0)
    prices = info.get_prices(peak)
    if prices.input_mtok is None or any(getattr(prices, key) for key in _UNSUPPORTED_CHARGES):
        return None
    tiers = {
        tier: _tariff(info.get_prices(peak, variant.when))
        for variant in info.price_variants or ()
        if variant.constraint is None or variant.constraint.active(peak)
        for key, tier in variant.when.items()
        if key in ("speed", "service_tier") and tier != "default" and len(variant.when) == 1
    }
    return PriceCard(
        **_tariff(prices),
        tiers=tiers,  # type: ignore[arg-type]
        regions=regions,
        web_searches=_rate(prices.web_searches_kcount, 0),
        file_searches=_rate(prices.storage_searches_kcount, 0),
        context_window=info.context_window,
    )


def _tariff(prices: "ModelPrice") -> dict[str, Any]:
    starts = {tier.start for key in _RATE_KEYS.values() for tier in getattr(getattr(prices, key), "tiers", ())}
    long_context = [{"above": start, **_rates(prices, start + 1)} for start in sorted(starts)]
    return {**_rates(prices, 0), "long_context": long_context}


def _rates(prices: "ModelPrice", prompt_tokens: int) -> dict[str, Decimal | None]:
    rates = {name: _rate(getattr(prices, key), prompt_tokens) for name, key in _RATE_KEYS.items()}
    # The library lists a cache rate only where it differs from plain input, and no output rate for embeddings.
    implied = {"cache_read": rates["input"], "cache_write_5m": rates["input"], "output": Decimal(0)}
    return {name: implied.get(name) if rate is None else rate for name, rate in rates.items()}


def _rate(price: Any, prompt_tokens: int) -> Decimal | None:
    if price is None or isinstance(price, Decimal):
        return price
    rate: Decimal = next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base)
    return rate
