"""What LiteLLM states of a call. The headers and shapes are those of its version 1.108."""

from dataclasses import replace
from decimal import Decimal

import pytest
from meter.replies import SHAPES, reply, request, stream, usage

from paircost.pricing.tokens import Tokens
from paircost.record.rows import CallState
from paircost.usage.gateway import gateway_statement


def through_litellm(api, streamed, counts=None, **stated):
    answer = reply(api, streamed, counts or usage(api, 1000, 100))
    headers = {f"X-LiteLLM-{name.replace('_', '-')}": value for name, value in stated.items()}
    return replace(answer, headers=answer.headers | headers)


@pytest.mark.parametrize(("api", "streamed"), SHAPES)
def test_the_model_that_the_gateway_called_is_priced_and_not_the_one_in_the_body(harness, api, streamed):
    call = harness.call(api, streamed, through_litellm(api, streamed, model_name="anthropic/dear"))
    assert (call.usage[0].model, call.cost_usd, call.gateway) == ("dear", Decimal("0.006"), "forwarded")


@pytest.mark.parametrize(("api", "streamed"), SHAPES)
def test_a_reply_from_the_gateways_cache_is_free_though_it_repeats_a_cost(harness, api, streamed):
    answer = through_litellm(api, streamed, usage(api, 1000, 100) | {"cost": 0.5}, cache_key="eaf4")
    call = harness.call(api, streamed, answer)
    assert (call.state, call.gateway, call.tokens) == (CallState.COMPLETE, "cached", Tokens())
    assert call.cost_usd == call.held_usd == 0


def test_a_stated_cost_needs_no_price(harness):
    answer = through_litellm("chat", False, model_name="azure/ours", response_cost="3.7500000000000003e-05")
    assert harness.call("chat", False, answer).cost_usd == Decimal("0.0000375")


@pytest.mark.parametrize("cost", ["0", "0.0", "None", "", "nan", "inf", "-1", "1e9"])
def test_what_is_no_cost_or_no_model_is_not_taken_for_one(cost):
    stated = gateway_statement({"x-litellm-response-cost": cost, "x-litellm-model-name": "openai/*"})
    assert (stated.cost_usd, stated.model, stated.cached) == (None, None, False)


def test_its_usage_chunk_is_kept_from_a_client_that_did_not_ask(harness):
    def chunk(delta, finish=None, **fields):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **fields}

    shown = [chunk({"content": "hi"}, usage=usage("chat", 1000, 1)), chunk({}, "stop")]
    path, body = request("chat", True)
    del body["stream_options"]
    got = harness.post(path, body, stream(*shown, chunk({}, usage=usage("chat", 1000, 100)), "[DONE]"))
    assert got.body == stream(*shown, "[DONE]").body
    assert harness.session.cost_usd == Decimal("0.003")
