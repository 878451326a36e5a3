"""What the meter keeps of a trial's conversation."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from meter.replies import SHAPES, Reply, error_event, plain, reply, request, stream, usage
from support.project import REAL_KEY

from paircost.errors import BadInputError
from paircost.meter.transcript import writer
from paircost.meter.transcript.reply_content import ReplyContent
from paircost.meter.transcript.writer import TranscriptWriter
from paircost.record.transcript import LONGEST_PART, Part, read_transcript
from paircost.usage import reader_for
from paircost.util import logs

ARGUMENTS = {"command": "ls é"}
CALL = Part("tool_call", '{"command":"ls é"}', "bash", "c1")
SPACED = json.dumps(ARGUMENTS)
SCHEMA = {"name": "bash", "description": "Runs."}
CONVERSATIONS = {
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [SCHEMA],
        "messages": [
            {"role": "user", "content": "Fix it."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "bash", "input": ARGUMENTS}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "a.py"}]},
        ],
    },
    "chat": {
        "tools": [{"type": "function", "function": SCHEMA}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Fix it."}]},
            {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "bash", "arguments": SPACED}}]},
            {"role": "tool", "tool_call_id": "c1", "content": "a.py"},
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **SCHEMA}],
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Fix it."}]},
            {"type": "function_call", "id": "fc1", "call_id": "c1", "name": "bash", "arguments": SPACED},
            {"type": "function_call_output", "call_id": "c1", "output": "a.py"},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [SCHEMA]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Fix it."}]},
            {"role": "model", "parts": [{"functionCall": {"name": "bash", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "bash", "response": {"output": "a.py"}}}]},
        ],
    },
    "converse": {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": SCHEMA}]},
        "messages": [
            {"role": "user", "content": [{"text": "Fix it."}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "bash", "input": ARGUMENTS}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "a.py"}]}}]},
        ],
    },
}


def chat_chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


def anthropic_block(index, block, kind, key, *pieces):
    deltas = [{"type": "content_block_delta", "index": index, "delta": {"type": kind, key: each}} for each in pieces]
    return [{"type": "content_block_start", "index": index, "content_block": block}, *deltas]


def responses_item(index, item, kind, *pieces):
    deltas = [{"type": f"response.{kind}.delta", "output_index": index, "delta": each} for each in pieces]
    return [{"type": "response.output_item.added", "output_index": index, "item": item}, *deltas]


HALVES = SPACED[:7], SPACED[7:]
STREAMS = {
    "anthropic": [
        *anthropic_block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", "H", "m."),
        *anthropic_block(1, {"type": "text", "text": ""}, "text_delta", "text", "I ", "look."),
        *anthropic_block(
            2, {"type": "tool_use", "id": "c1", "name": "bash", "input": {}}, "x", "partial_json", *HALVES
        ),
    ],
    "chat": [
        *(chat_chunk(reasoning_content=each) for each in ("H", "m.")),
        *(chat_chunk(content=each) for each in ("I ", "look.")),
        chat_chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "bash", "arguments": ""}}]),
        *(chat_chunk(tool_calls=[{"index": 0, "function": {"arguments": each}}]) for each in HALVES),
        "[DONE]",
    ],
    "responses": [
        *responses_item(0, {"type": "reasoning", "summary": []}, "reasoning_summary_text", "H", "m."),
        *responses_item(1, {"type": "message", "content": []}, "output_text", "I ", "look."),
        *responses_item(
            2, {"type": "function_call", "call_id": "c1", "name": "bash"}, "function_call_arguments", *HALVES
        ),
    ],
    "gemini": [
        {"candidates": [{"content": {"parts": [part]}}]}
        for part in (
            *({"text": each, "thought": True} for each in ("H", "m.")),
            *({"text": each} for each in ("I ", "look.")),
            {"functionCall": {"name": "bash", "args": ARGUMENTS}, "thoughtSignature": "x"},
        )
    ],
    "converse": [
        *({"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": each}}} for each in ("H", "m.")),
        *({"contentBlockIndex": 1, "delta": {"text": each}} for each in ("I ", "look.")),
        {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "c1", "name": "bash"}}},
        *({"contentBlockIndex": 2, "delta": {"toolUse": {"input": each}}} for each in HALVES),
    ],
}


@pytest.fixture
def path(harness, tmp_path, monkeypatch):
    monkeypatch.setattr(logs._handler, "secrets", (REAL_KEY,))
    path = tmp_path / "transcript.jsonl"
    harness.session.transcript = TranscriptWriter(path, harness.session.key)
    return path


def calls_in(path):
    """Each call's request and reply, as parts."""
    found = read_transcript(path)
    return [[[found.parts[n] for n in each] for each in (call.request, call.reply)] for call in found.exchanges]


def write(to, content, *events, reply_id=None):
    reader, said = reader_for("/v1/responses", content), ReplyContent()
    reader.reply_id = reply_id
    said.feed(stream(*events).body)
    to.add("call", SimpleNamespace(content=content, subagent=False, headers={}), reader, said)


@pytest.mark.parametrize(("api", "streamed"), SHAPES)
def test_a_call_is_kept_with_its_row_in_every_api(harness, path, api, streamed):
    answer = reply(api, streamed, usage(api, 1000, 100), text="Done.").compressed("gzip")
    call = harness.call(api, streamed, answer, **CONVERSATIONS[api])
    ((sent, said),) = calls_in(path)
    assert [part.text for part in sent[1:]] == ["Be brief.", "Fix it.", CALL.text, "a.py"]
    assert said == [Part("assistant", "Done." * (1 + (api == "gemini" and streamed)))]
    assert read_transcript(path).exchanges[0].call_id == call.id


@pytest.mark.parametrize("api", STREAMS)
def test_a_stream_is_put_together_and_the_clients_copy_of_it_is_not_stored_again(tmp_path, api):
    to = TranscriptWriter(path := tmp_path / "t", "key")
    write(to, {}, *STREAMS[api])
    write(to, CONVERSATIONS[api])
    (_, said), (sent, _) = calls_in(path)
    call = CALL._replace(id="") if api == "gemini" else CALL
    assert said == [Part("thinking", "Hm."), Part("assistant", "I look."), call]
    assert [part.kind for part in sent] == ["tool", "system", "user", "tool_call", "tool_result"]
    assert (sent[0].name, sent[3], sent[4].text, sent[4].id) == ("bash", call, "a.py", call.id)
    assert path.read_text().count("ls é") == 1


def test_keys_are_masked_on_both_sides_even_when_split_between_events(harness, path):
    pieces = [chat_chunk(content=each) for each in (REAL_KEY[:9], REAL_KEY[9:])]
    said = [{"role": "user", "content": f"env: {harness.session.key} {REAL_KEY}"}]
    harness.call("chat", True, stream(*pieces), messages=said)
    assert calls_in(path) == [[[Part("user", "env: [hidden] [hidden]")], [Part("assistant", "[hidden]")]]]


def test_failed_and_cut_calls_are_kept_and_free_ones_are_not(harness, path):
    harness.post("/v1/messages/count_tokens", {"messages": []}, plain({"input_tokens": 1}))
    harness.call("anthropic", False, plain({"error": {}}, 400))
    harness.call("anthropic", True, stream(*STREAMS["anthropic"][:5], error_event("anthropic", "overload")))
    harness.call("anthropic", True, stream(*STREAMS["anthropic"][3:6], cut=True))
    assert [[part.text for part in said] for _, said in calls_in(path)] == [[], ["Hm.", "I "], ["I look."]]


def test_a_request_that_continues_a_stored_reply_has_its_history(tmp_path):
    to = TranscriptWriter(path := tmp_path / "t", "key")
    write(to, {"input": "a"}, chat_chunk(content="b"), reply_id="r1")
    write(to, {"input": "elsewhere"})
    write(to, {"input": "c", "previous_response_id": "r1"}, chat_chunk(content="d"), reply_id="r2")
    write(to, {"input": "e", "previous_response_id": "r2"})
    assert [part.text for part in calls_in(path)[-1][0]] == list("abcde")


def test_long_texts_and_attachments_keep_their_size_only(harness, path):
    image = {"type": "image", "source": {"data": "A" * 50_000}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "x" * 300_000}, image]}
    harness.call("anthropic", False, messages=[{"role": "user", "content": [result]}])
    text, attached = calls_in(path)[0][0]
    assert (len(text.text), text.length) == (LONGEST_PART, 300_000)
    assert (attached.kind, attached.text, attached.id, attached.length // 1000) == ("attachment", "", "c1", 50)


def test_near_its_limit_a_transcript_keeps_sizes_and_then_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_FULL_TEXT_BYTES", 3_000)
    monkeypatch.setattr(writer, "LARGEST_FILE_BYTES", 6_000)
    to = TranscriptWriter(path := tmp_path / "t", "key")
    for number in range(20):
        write(to, {"input": f"{number:1000}"})
    parts = read_transcript(path).parts
    assert [len(part.text) for part in parts[2:4]] == [1000, 200]
    assert {part.length for part in parts} == {1000}
    assert 5_600 < path.stat().st_size <= 6_000


def test_a_transcript_that_cannot_be_written_costs_no_call(harness, path):
    path.mkdir()
    assert harness.call("chat", False).cost_usd > 0
    assert harness.got.status == 200


def test_a_reply_that_is_no_json_is_passed_on_and_kept_as_empty(harness, path):
    harness.post(*request("chat", True), Reply([b"data: {broken\n\n", *stream(chat_chunk(content="a")).pieces]))
    assert calls_in(path)[0][1] == [Part("assistant", "a")]


def test_a_half_written_line_is_left_out_and_damage_or_a_later_format_is_named(tmp_path):
    write(TranscriptWriter(path := tmp_path / "t", "key"), {"input": "a"})
    whole = path.read_text()
    path.write_text(whole + '{"part":1,"kind":"us')
    assert len(calls_in(path)) == 1
    for text, fault in ((whole + '{"call":"x","reply":[7]}\n', "line 4"), ('{"format_version":2}\n', "later")):
        path.write_text(text)
        with pytest.raises(BadInputError, match=fault):
            read_transcript(path)


@given(st.lists(st.tuples(st.sampled_from("st"), st.text("abc", max_size=6), st.sampled_from("abc")), max_size=12))
def test_any_order_of_requests_reads_back_as_it_was_sent(tmp_path_factory, calls):
    to = TranscriptWriter(path := tmp_path_factory.mktemp("t") / "t", "key")
    for system, messages, said in calls:
        listed = [{"role": "assistant", "content": each} for each in messages]
        write(to, {"system": system, "messages": listed}, chat_chunk(content=said))
    read = [tuple("".join(part.text for part in parts) for parts in call) for call in calls_in(path)]
    assert read == [(system + messages, said) for system, messages, said in calls]


def _words(value):
    if isinstance(value, dict):
        return {*value, *_words(list(value.values()))}
    return {word for each in value for word in _words(each)} if isinstance(value, list) else {value} - {0, 1, 2}


WORDS = st.sampled_from([*sorted(_words([*CONVERSATIONS.values(), *STREAMS.values()])), "output", "message", "\ud83d"])
SHAPELESS = st.recursive(
    WORDS | st.sampled_from([None, 1, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


def _with_one_value_replaced(draw, value):
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 5)) == 0:
        return draw(SHAPELESS)
    changed, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed[key] = _with_one_value_replaced(draw, value[key])
    return changed


@given(st.data())
def test_no_shape_of_request_or_event_breaks_it(tmp_path_factory, data):
    to = TranscriptWriter(path := tmp_path_factory.mktemp("t") / "t", "key")
    for api, content in CONVERSATIONS.items():
        said = ReplyContent()
        for event in _with_one_value_replaced(data.draw, {"events": STREAMS[api]}), {"events": STREAMS[api]}:
            for each in event["events"] if isinstance(event, dict) and isinstance(event.get("events"), list) else ():
                said.feed(f"data: {json.dumps(each)}\n\n".encode())
        odd = _with_one_value_replaced(data.draw, content)
        sent = SimpleNamespace(content=odd if isinstance(odd, dict) else {}, subagent=False, headers={})
        to.add("call", sent, reader_for("/", sent.content), said)
    assert len(calls_in(path)) == len(CONVERSATIONS)
