from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given
from hypothesis import strategies as st
from support.project import RATES

from paircost.meter.budget import worst_case
from paircost.pricing import library
from paircost.pricing.book import PriceBook, name_to_price
from paircost.pricing.card import NoPriceError, PriceCard
from paircost.pricing.library import list_price
from paircost.pricing.tokens import TOKEN_CLASSES, Tokens, Usage
from paircost.usage.base import DEFAULT_UPSTREAMS, RequestLimits

DAY = date(2027, 1, 2)
OPENROUTER = "https://openrouter.ai/api/v1"
OWN_MODELS = [("claude-sonnet-4-6", "3"), ("gpt-5", "1.25"), ("gemini-2.5-flash", "0.3")]
tokens = st.builds(Tokens, *[st.integers(0, 200_000)] * 5)
rates = st.fixed_dictionaries(dict.fromkeys(TOKEN_CLASSES, st.integers(0, 10**6).map(lambda n: Decimal(n) / 10**4)))


def cost(card, used, **rest):
    return PriceBook({"m": card}).cost([Usage("m", used, **rest)])


@given(rates, tokens, tokens)
def test_cost_is_exact_and_adds_up(stated, first, second):
    card = PriceCard(**stated)
    assert cost(card, first) * 10**6 == sum(stated[name] * count for name, count in first.by_class().items())
    assert cost(card, first + second) == cost(card, first) + cost(card, second)
    assert PriceCard.model_validate_json(card.model_dump_json()) == card


@given(rates, rates, rates, st.integers(1, 800_000), tokens, st.sampled_from([None, "fast"]), st.booleans())
def test_no_call_costs_more_than_its_worst_case(base, long, fast, above, used, tier, pinned):
    card = PriceCard(**base, long_context=[long | {"above": above}], tiers={"fast": fast}, regions={"us": 1.1})
    region = "us" if pinned else None
    worst = worst_case(card, "m", RequestLimits("m", tier, used.output, region=region), used.prompt)
    assert worst >= max(cost(card, used, tier=served, region=region) for served in (None, tier))


def _libraries_cost(provider, model, used, tier, searches):
    written = used.cache_write_5m + used.cache_write_1h
    counts = {"input_tokens": used.prompt, "output_tokens": used.output, "cache_read_tokens": used.cache_read}
    counts |= {"cache_write_tokens": written, "cache_write_1h_tokens": used.cache_write_1h, "web_searches": searches}
    info = provider.find_model(model, all_providers=providers)
    by_the_hour = any("TimeOf" in repr(price.constraint) for price in info.prices) if type(info.prices) is list else 0
    return max(
        genai_prices.calc_price(
            genai_prices.Usage(**{name: count for name, count in counts.items() if count}),
            model,
            provider_id=provider.id,
            genai_request_timestamp=datetime.combine(DAY, time(hour), UTC),
            price_context=tier and {"speed": tier, "service_tier": tier},
        ).total_price
        for hour in range(24 if by_the_hour else 1)
    )


def test_cards_agree_with_the_price_library_on_every_model_that_it_lists(monkeypatch):
    listed = checked = 0
    for provider in providers:
        monkeypatch.setattr(library, "provider_at", lambda _upstream, provider=provider: provider)
        for model in (info.id.lower() for info in provider.models):
            listed += 1
            if (card := list_price(model, DAY)) is None:
                continue
            checked += 1
            for tier, tariff in ((None, card), *card.tiers.items()):
                edges = [long.above + step for long in tariff.long_context for step in (0, 1)]
                for prompt in (5000, *edges):
                    used = Tokens(0, 700, 1100, 130, 17 if tariff.cache_write_1h else 0)
                    used, searches = replace(used, input=prompt - used.prompt), 3 if card.web_searches else 0
                    theirs = _libraries_cost(provider, model, used, tier, searches)
                    assert cost(card, used, tier=tier, web_searches=searches) == theirs, (provider.id, model, tier)
    assert checked > 0.9 * listed


@pytest.mark.parametrize(
    ("model", "upstream", "input_rate"),
    [
        ("claude-opus-5-5", None, "4"),
        ("claude-haiku-4-5-20251001", "https://gateway.example.com", "1"),
        ("gpt-5-2025-08-07", None, "1.25"),
        ("gemini-2.5-flash", None, "0.3"),
        *((model, api, rate) for api, (model, rate) in zip(DEFAULT_UPSTREAMS.values(), OWN_MODELS, strict=True)),
        ("text-embedding-3-small", None, "0.02"),
        ("anthropic/claude-opus-5.5", OPENROUTER, "4"),
        ("anthropic/claude-4.5-opus-20251124", OPENROUTER, "5"),
        ("openai/gpt-oss-120b:free", OPENROUTER, "0"),
    ],
)
def test_names_as_providers_write_them(model, upstream, input_rate):
    assert list_price(model, DAY, upstream).input == Decimal(input_rate)


@pytest.mark.parametrize(
    ("model", "upstream"),
    [
        *((model, None) for model in ("opus", "claude-opus-5-9", "claude-opus-5-5-turbo", "gpt-5-ultra", "llama3", "")),
        *((model, None) for model in ("gpt-image-1", "gemini-2.5-flash-image", "whisper-1")),
        ("openrouter/auto", OPENROUTER),
        ("anthropic/claude-opus-5.5:online", OPENROUTER),
        ("gpt-5.5", "https://eu.api.openai.com/v1"),
    ],
)
def test_no_price_is_guessed(model, upstream):
    assert list_price(model, DAY, upstream) is None


def test_a_tier_has_no_price_before_the_day_it_is_listed_from():
    assert "flex" in list_price("gpt-5.6-sol", DAY).tiers
    assert "flex" not in list_price("gpt-5.6-sol", date(2026, 9, 1)).tiers


@pytest.mark.parametrize(
    ("model", "factor"), [("claude-opus-5-5", "1.1"), ("claude-sonnet-5", "1.1"), ("claude-haiku-4-5", 1)]
)
def test_inference_in_the_us_costs_more_from_claude_4_6(model, factor):
    assert list_price(model, DAY).regions["us"] == Decimal(factor)


def test_a_rate_that_is_left_out_is_unknown_unless_the_model_is_free():
    with pytest.raises(NoPriceError, match="cache_read"):
        cost(PriceCard(input=1, output=2), Tokens(cache_read=1))
    assert cost(PriceCard(input=0, output=0), Tokens(1, 1, 1, 1, 1), tier="priority", region="us") == 0


def test_a_card_once_used_never_changes():
    cards = iter([PriceCard(**RATES), PriceCard(input=9, output=9)])
    book = PriceBook({}, lambda _model: next(cards))
    assert book.card("m") == book.card("m") == PriceCard(**RATES)


@pytest.mark.parametrize(
    ("served", "requested", "same"),
    [
        ("m-20260101", "m", True),
        ("m-2026-01-01", "m-latest", True),
        ("m", "maker/m", True),
        ("m", "m-20260101", True),
        ("m-20240513", "m-20260101", False),
        ("m-mini", "m", False),
    ],
)
def test_a_snapshot_is_priced_under_the_name_that_was_asked_for(served, requested, same):
    assert name_to_price(served, requested) == (requested if same else served)
