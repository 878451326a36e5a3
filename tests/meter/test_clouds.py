"""Bedrock's and Vertex's replies, through the meter."""

import json
from base64 import b64encode
from decimal import Decimal

import pytest
from meter.replies import Reply, plain, reply, usage

from paircost.meter.clouds import CLOUDS
from paircost.record.rows import CallState
from paircost.usage.aws_event_stream import CONTENT_TYPE, encode_frame

CLAUDE = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 100, "messages": []}
COUNTS = {"inputTokens": 1000, "outputTokens": 100}  # $0.003
TEXT = ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hello"}})
STOP = ("messageStop", {"stopReason": "end_turn"})
THROTTLED = ("throttlingException", {"message": "Slow down."}, "exception")


def frames(*events, **headers):
    pieces = [encode_frame(kind, json.dumps(payload).encode(), *rest) for kind, payload, *rest in events]
    return Reply(pieces, {"Content-Type": CONTENT_TYPE, **headers})


def chunks(*events, **headers):
    return frames(*(("chunk", {"bytes": b64encode(json.dumps(each).encode()).decode()}) for each in events), **headers)


def claude_stream(**headers):
    lines = reply("anthropic", True, usage("anthropic", 1000, 100)).body.splitlines()
    return chunks(*(json.loads(line[6:]) for line in lines if line.startswith(b"data: ")), **headers)


def converse(**fields):
    return plain({"stopReason": "end_turn", "usage": COUNTS | fields.pop("usage", {}), **fields})


def cached(*lifetimes):
    return {"system": [{"cachePoint": {"type": "default", "ttl": ttl}} for ttl in lifetimes]}


WRITES = {"cacheReadInputTokens": 5000, "cacheWriteInputTokens": 2000}
SPLIT = {"cacheDetails": [{"ttl": "1h", "inputTokens": 500}, {"ttl": "5m", "inputTokens": 1500}]}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 1000, "outputTokenCount": 100}}


@pytest.mark.parametrize(
    ("action", "body", "answer", "usd"),
    [
        ("invoke-with-response-stream", CLAUDE, claude_stream(), "0.003"),
        ("invoke-with-response-stream", CLAUDE, claude_stream(**{"X-Amzn-Bedrock-Service-Tier": "priority"}), "0.006"),
        ("invoke", CLAUDE, reply("anthropic", False, usage("anthropic", 1000, 100)), "0.003"),
        ("invoke", {"texts": ["a"]}, plain({}, **{"X-Amzn-Bedrock-Input-Token-Count": "1000"}), "0.002"),
        ("invoke-with-response-stream", {"prompt": "a"}, chunks({"generation": "b"}, METRICS), "0.003"),
        ("converse-stream", {}, frames(TEXT, STOP, ("metadata", {"usage": COUNTS})), "0.003"),
        ("converse", {}, converse(serviceTier={"type": "priority"}), "0.006"),
        ("converse", cached("5m", "1h"), converse(usage=WRITES | SPLIT), "0.00975"),
        ("converse", cached("1h"), converse(usage=WRITES), "0.012"),
    ],
)
def test_a_reply_is_priced_and_passed_on_as_it_came(harness, action, body, answer, usd):
    bytewise = Reply([answer.body[at : at + 37] for at in range(0, len(answer.body), 37)], answer.headers)
    got = harness.post(f"/model/m/{action}", body, bytewise)
    (call,) = harness.session.calls
    assert (call.state, call.requested_model, call.cost_usd) == (CallState.COMPLETE, "m", Decimal(usd))
    assert got.body == answer.body


@pytest.mark.parametrize(
    ("body", "answer", "state"),
    [
        ({}, frames(TEXT), CallState.INCOMPLETE),
        ({}, frames(TEXT, STOP), CallState.NO_USAGE),
        ({}, frames(TEXT, ("modelStreamErrorException", {"message": "Oh."}, "exception")), CallState.FAILED),
        ({"guardrailConfig": {"guardrailIdentifier": "g"}}, converse(), CallState.UNPRICED),
        (cached("5m", "1h"), converse(usage=WRITES), CallState.UNPRICED),
    ],
)
def test_a_cost_that_is_not_known_holds_its_reserve(harness, body, answer, state):
    harness.post("/model/m/converse-stream", body, answer)
    (call,) = harness.session.calls
    assert call.state is state and call.held_usd == call.reserved_usd > 0


@pytest.mark.parametrize(
    "refusal", [frames(THROTTLED), plain({}, 400, **{"x-amzn-ErrorType": "ServiceQuotaExceededException:http://x/"})]
)
def test_throttling_is_waited_out(harness, refusal):
    async def answer(_seen):
        return refusal if len(harness.seen) == 1 else claude_stream()

    harness.new_session(on_errors="wait", wait_s=30)
    assert harness.post("/model/m/invoke-with-response-stream", CLAUDE, answer).body == claude_stream().body
    assert [(call.status, call.cost_usd) for call in harness.session.calls] == [(429, 0), (200, Decimal("0.003"))]


def test_a_pdf_in_few_tokens_is_believed(harness):
    document = {"document": {"format": "pdf", "source": {"bytes": "A" * 50_000}}}
    harness.post("/model/m/converse", {"messages": [{"content": [document]}]}, converse(usage={"inputTokens": 70}))
    assert harness.session.calls[0].state is CallState.COMPLETE


@pytest.mark.parametrize(("location", "status"), [("global", 200), ("us-east5", 402)])
def test_a_vertex_region_with_no_price_is_refused_before_it_is_sent(harness, location, status):
    path = f"/v1/projects/p/locations/{location}/publishers/anthropic/models/m:rawPredict"
    assert harness.post(path, CLAUDE, reply("anthropic", False, usage("anthropic", 1000, 100))).status == status
    assert len(harness.seen) == (status == 200)


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize(
    ("method", "path"),
    [("GET", "/v1/projects/p/locations/global/datasets"), ("POST", "/async-invoke"), ("POST", "/fine_tuning/jobs")],
)
def test_a_cloud_gets_nothing_but_model_calls(harness, name, method, path):
    harness.new_session(cloud=CLOUDS[name]({}, "command", "m", None))
    assert harness.post(path, None, method=method).status == 404
    assert harness.seen == []
