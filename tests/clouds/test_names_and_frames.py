"""AWS's frames, checked against botocore's decoder, and the prices of the names that clouds and clients use."""

import json
from base64 import b64encode
from datetime import date
from decimal import Decimal

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from paircost.pricing.book import name_to_price, stands_for
from paircost.pricing.library import list_price
from paircost.usage.aws_event_stream import EventStreamDecoder, encode_frame

DAY = date(2027, 1, 4)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


@QUICK
@given(
    st.lists(st.dictionaries(st.text(max_size=5), st.text(max_size=40), max_size=3), max_size=5), st.integers(1, 300)
)
def test_a_stream_gives_the_same_events_however_it_is_split(events, size):
    payloads = [json.dumps({"bytes": b64encode(json.dumps(each, indent=1).encode()).decode()}) for each in events]
    stream = b"".join(encode_frame("chunk", payload.encode()) for payload in payloads)
    (theirs := EventStreamBuffer()).add_data(stream)
    assert [frame.payload.decode() for frame in theirs] == payloads
    decoder = EventStreamDecoder()
    decoded = b"".join(decoder.feed(stream[at : at + size]) for at in range(0, len(stream), size))
    assert [json.loads(event.removeprefix(b"data: ")) for event in decoded.split(b"\n\n")[:-1]] == events


@QUICK
@given(st.integers(0, 120), st.integers(1, 255))
def test_nothing_is_read_from_a_damaged_frame_on(at, change):
    good = encode_frame("metadata", b'{"usage":{"inputTokens":1000,"outputTokens":100}}')
    damaged = bytearray(good)
    damaged[at] ^= change
    assert EventStreamDecoder().feed(good + damaged + good) == EventStreamDecoder().feed(good)


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("global.anthropic.claude-opus-5-5", "4"),
        ("us.anthropic.claude-opus-5-5", "4.4"),
        ("anthropic.claude-opus-5-5", "4.4"),
        ("us-gov.anthropic.claude-opus-5-5", "4.8"),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "1.1"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "3"),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-4-6", "3.3"),
        ("openai.gpt-5.5", "5.5"),
        ("us.amazon.nova-micro-v1:0", "0.035"),
        ("us.anthropic.claude-sonnet-4-6-ultra", None),
        ("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123", None),
        ("claude-sonnet-4-6[1m]", "3"),
        ("gemini-3.1-pro-preview-customtools", "2"),
    ],
)
def test_a_name_has_the_price_of_where_it_runs(model, rate):
    card = list_price(model, DAY)
    assert (card and card.input) == (rate and Decimal(rate))


@pytest.mark.parametrize(
    ("model", "region", "factor"),
    [
        ("claude-haiku-4-5@20251001", "vertex-regional", "1.1"),
        ("claude-opus-4-1@20250805", "vertex-regional", "1"),
        ("claude-opus-5-5", "azure-us", "1.1"),
        ("claude-opus-5-5", "azure-eu", None),
        ("gpt-5.5", "azure-eu", "1.1"),
        ("gpt-6.2-sol", "azure-us", "1.1"),
        ("gpt-6.2-sol", "azure-eu", "1.2"),
    ],
)
def test_a_region_has_its_premium(model, region, factor):
    assert list_price(model, DAY).regions.get(region) == (factor and Decimal(factor))


@pytest.mark.parametrize(
    ("served", "requested", "priced"),
    [
        ("claude-haiku-4-5-20251001", "eu.anthropic.claude-haiku-4-5-20251001-v1:0", None),
        ("gpt-6.3-astra", "global.openai.gpt-6.3-astra", None),
        ("claude-opus-5-5", "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc123", None),
        ("claude-opus-4-8", "eu.anthropic.claude-opus-5-5", "eu.anthropic.claude-opus-4-8"),
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5@20251001", None),
        ("gemini-3.1-pro-preview", "gemini-3.1-pro-preview-customtools", None),
        ("other", "qwen.gguf", "other"),
    ],
)
def test_a_reply_is_priced_where_the_request_sent_it(served, requested, priced):
    assert name_to_price(served, requested) == (priced or requested)


@pytest.mark.parametrize(
    ("declared", "asked", "same"),
    [
        ("claude-sonnet-4-6[1m]", "claude-sonnet-4-6", True),
        ("opusplan", "us.anthropic.claude-sonnet-5-6", True),
        ("opus[1m]", "claude-opus-5-5", True),
        ("opus", "claude-sonnet-5-6", False),
        ("claude-opus-5-5", "us.anthropic.claude-opus-5-5", True),
        ("global.anthropic.claude-opus-5-5", "us.anthropic.claude-opus-5-5", False),
        ("claude-opus-5", "claude-opus-5-5", False),
    ],
)
def test_a_client_may_spell_its_model_another_way(declared, asked, same):
    assert stands_for(declared, asked) == same
