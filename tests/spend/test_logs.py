import json
import random

import pytest
from pytest import approx

from paircost.errors import BadInputError
from paircost.sources.sessions.lines import zstd


def total(inputs, outputs, model="test-model", began=1):
    counts = {"inputTokens": inputs, "outputTokens": outputs}
    return {"type": "cost-state", "startTime": began, "modelUsage": {model: counts}}


def compaction(logs, at):
    return logs.user("", at, type="system", subtype="compact_boundary", uuid=f"compaction-{at}")


def test_a_call_counts_once_however_often_it_is_written(logs):
    early = logs.reply("a", usage={"output_tokens": 1})
    logs.session("first", early, early, logs.reply("b", 1, model="<synthetic>"))
    logs.session("first", early, logs.reply("a"), name="a-later-copy.jsonl")
    fork = logs.session("fork", logs.reply("a", requestSessionId="first"), logs.reply("c", 9))
    fork.write_text(fork.read_text() + json.dumps(logs.reply("d", 10))[:-20])
    found = logs.spend()
    assert (found["calls"], found["total_usd"], found["lacks"]["broken_lines"]) == (2, approx(0.006), 1)
    assert {row["session"]: row["calls"] for row in found["by_session"]} == {"first": 1, "fork": 1}


def test_lines_that_a_strict_reader_refuses_are_read(logs):
    half_a_pair = logs.reply("a", content=[{"type": "text", "text": "cut \ud83d"}])
    path = logs.session("s", half_a_pair, logs.reply("b"), logs.reply("c"))
    path.write_text("".join(path.read_text().rsplit("\n", 2)))
    found = logs.spend()
    assert found["calls"] == 3
    assert "broken_lines" not in found["lacks"]


def test_a_result_is_sized_by_what_was_sent(logs):
    calls = [
        {"type": "tool_use", "id": "1", "name": "Read", "input": {"file_path": "/work/app/shot.png"}},
        {"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "make test"}},
    ]
    image = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image", "source": "A" * 900_000}]}
    text = {"type": "tool_result", "tool_use_id": "2", "content": "x" * 4_500}
    results = logs.user([image]), logs.user([text], toolUseResult="y" * 200_000)
    logs.session("s", logs.reply("a", content=calls), *results, logs.reply("b", usage={"input_tokens": 4_300}))
    found = logs.spend()
    assert found["sources"]["tool:Read"] == approx(0.0032, rel=0.01) == found["sources"]["tool:Bash"]
    assert {"shot.png", "make test"} < {part["part"] for row in found["by_source"] for part in row["dearest_parts"]}


def test_a_subagent_counts_once_wherever_it_is_logged(logs):
    repeated = {"type": "progress", "data": {"agentId": "x", "message": logs.reply("sub")}}
    only_here = {"type": "progress", "data": {"agentId": "y", "message": logs.reply("other")}}
    logs.session("s", logs.reply("a"), repeated, repeated, only_here)
    logs.session("s", logs.reply("sub", isSidechain=True), name="s/subagents/agent-x.jsonl")
    found = logs.spend()
    assert (found["calls"], found["sessions"], found["sources"]["subagents"]) == (3, 1, approx(0.006))


def test_a_side_agent_that_repeats_its_parents_calls_pays_only_for_its_own(logs):
    logs.session("s", logs.reply("a"), compaction(logs, 5))
    for name in ("side_question", "compact"):
        logs.session("s", logs.reply("a"), logs.reply(name), name=f"s/subagents/agent-a{name}-1f.jsonl")
    found = logs.spend()
    assert found["sources"] == approx({"opening": 0.002, "output": 0.001, "other": 0.003, "compaction": 0.003})
    assert "compactions" not in found["lacks"]


@pytest.mark.parametrize("name", ["test-model", "test-model[1m]", "us.cloud.test-model-v1:0"])
def test_running_totals_supply_what_has_no_record(logs, name):
    before = logs.reply("a"), total(1000, 100, name)
    logs.session("s", *before, compaction(logs, 5), total(2000, 200, name), total(2000, 200, name), logs.reply("b", 9))
    found = logs.spend()
    assert (found["total_usd"], found["sources"]["compaction"]) == (approx(0.009), approx(0.003))
    logs.session("s", *before, compaction(logs, 9e5), total(2000, 200, name))
    assert logs.spend("--since", "2026-09-28")["sources"] == approx({"compaction": 0.003})


@pytest.mark.parametrize("names_its_parent", [True, False])
def test_a_fork_does_not_pay_for_the_total_that_it_inherits(logs, names_its_parent):
    logs.session("parent", logs.reply("a"), total(5000, 500))
    copied = [logs.reply("a", requestSessionId="parent")] * names_its_parent
    logs.session("fork", logs.user("Go on.", 50), *copied, logs.reply("b", 60), total(6000, 600))
    assert logs.spend()["total_usd"] == approx(0.018)


@pytest.mark.parametrize("parent_is_there", [True, False])
def test_an_interactive_fork_counts_afresh_and_begins_with_its_parents_timestamps(logs, parent_is_there):
    if parent_is_there:
        logs.session("parent", logs.user("Start.", 0.5), logs.reply("a", 1), total(5000, 500))
    copied = {"forkedFrom": {"sessionId": "parent"}, "requestSessionId": "parent"}
    own = logs.reply("b", 60), total(2000, 200, began=(1_790_078_400 + 50) * 1000)
    path = logs.session("fork", logs.user("Start.", **copied), logs.reply("a", 1, **copied), *own)
    found = logs.spend()
    cost = {row["session"]: row["usd"] for row in found["by_session"]}
    assert cost == approx({"parent": 0.015, path.stem: 0.006} if parent_is_there else {path.stem: 0.009})


def test_without_totals_it_says_what_the_log_lacks(logs):
    delegation = {"type": "tool_use", "id": "1", "name": "Task", "input": {"prompt": "x" * 3_500}}
    cut = logs.reply("a", content=[delegation], stop_reason=None)
    logs.session("s", cut, compaction(logs, 5))
    found = logs.spend()
    assert found["total_usd"] == approx(0.003)
    assert found["lacks"] == {"output_tokens": approx(900, abs=20), "compactions": 1, "subagents": 1, "side_calls": 1}
    assert "Not in the total" in logs.run()


def test_an_unknown_price_is_never_zero(logs):
    logs.session("odd", logs.reply("a", model="unheard-of"))
    assert logs.spend()["total_usd"] is None
    assert "The cost is unknown" in logs.run()
    logs.session("usual", logs.reply("b"))
    found = logs.spend()
    assert (found["unpriced_calls"], [row["usd"] for row in found["by_model"]]) == (1, [approx(0.003), None])
    assert "At least $0.003" in logs.run()


def test_since_counts_later_calls_and_keeps_their_context(logs):
    call = {"type": "tool_use", "id": "1", "name": "Read", "input": {}}
    result = logs.user([{"type": "tool_result", "tool_use_id": "1", "content": "x" * 9_000}])
    long = {"input_tokens": 4_100}
    logs.session(
        "s", logs.reply("a", content=[call]), result, logs.reply("b", usage=long), logs.reply("c", 9e5, usage=long)
    )
    found = logs.spend("--since", "2026-09-28")
    assert (found["calls"], found["sources"]["tool:Read"]) == (1, approx(0.006))
    assert "No model calls since 1h" in logs.run("--since", "1h")
    with pytest.raises(BadInputError, match="--since takes a date"):
        logs.run("--since", "yesterday")


def running_count(logs, calls, at):
    last = {"input_tokens": 1000, "cached_input_tokens": 500, "output_tokens": 100}
    info = {"total_token_usage": {name: calls * count for name, count in last.items()}, "last_token_usage": last}
    return logs.codex("event_msg", at, type="token_count", info=info)


@pytest.mark.parametrize(("parent_is_there", "calls"), [(True, 4), (False, 2)])
def test_an_older_codex_child_does_not_pay_for_its_parents_calls(logs, parent_is_there, calls):
    model = logs.codex("turn_context", model="test-model")
    parent = logs.codex("session_meta", id="parent", cwd="/work/app")
    if parent_is_there:
        logs.write("parent.jsonl", [parent, model, *(running_count(logs, n, n) for n in (1, 1, 2))])
    for child in ("one", "two"):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
        replay = [parent, model, running_count(logs, 1, 60), running_count(logs, 2, 60)]
        meta = logs.codex("session_meta", 60, id=child, source=source)
        logs.write(f"{child}.jsonl", [meta, *replay, running_count(logs, 3, 70)])
    found = logs.spend()
    assert (found["calls"], found["sessions"], found["total_usd"]) == (calls, 1, approx(calls * 0.0021))
    assert found["sources"]["subagents"] == approx(2 * 0.0021)


def test_a_compressed_rollout_is_read_or_named_as_unreadable(logs):
    path = logs.write("a.jsonl", [logs.codex("turn_context", model="test-model"), running_count(logs, 1, 1)])
    packed = zstd.compress(path.read_bytes())
    path.rename(logs.folder / "whole.jsonl.zst").write_bytes(packed)
    (logs.folder / "cut.jsonl.zst").write_bytes(packed[:-9])
    found = logs.spend()
    assert (found["calls"], found["lacks"]) == (1, {"unreadable_files": 1})


def test_codex_forks_that_name_each_other_are_read_once(logs):
    for name, other in ("ab", "ba"):
        meta = logs.codex("session_meta", id=name, history_base={"thread_id": other, "end_byte_offset": 9999})
        usage = {"input_tokens": 1000, "output_tokens": 100}
        logs.write(
            f"{name}.jsonl", [meta, logs.codex("token_usage_record", response_id=name, model="test-model", usage=usage)]
        )
    assert logs.spend()["total_usd"] == approx(0.006)


def test_no_value_in_any_field_breaks_it(logs):
    rng = random.Random(0)
    odd = [None, -1, 1e300, 10**30, "", "\x1b[2J", [], {}, [None], {"type": 1}, True, "0001-01-01T00:00:00Z"]
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
    shape = {"type": "api-request-shape", "shape": {"system": [], "tools": [{"name": "mcp__a__b"}]}}
    result = logs.user([{"type": "tool_result", "tool_use_id": "1", "content": "x"}])
    claude = [shape, logs.reply("a", content=[call]), result, compaction(logs, 1), logs.reply("b"), total(9000, 900)]
    item = logs.codex("response_item", type="function_call", name="shell", call_id="1", arguments='{"cmd": "ls"}')
    meta, compacted = logs.codex("session_meta", id="id", cwd="/"), logs.codex("compacted", message="x")
    codex = [meta, logs.codex("turn_context", model="test-model"), item, running_count(logs, 1, 1), compacted]

    def damaged(value):
        if rng.random() < 0.04:
            return rng.choice(odd)
        if isinstance(value, dict):
            return {key: f"{each}{rng.random()}" if key == "id" else damaged(each) for key, each in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    for number in range(300):
        lines = [damaged(record | {"sessionId": f"s{number}"}) for record in rng.choice([claude, codex])]
        (logs.folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert logs.spend()["calls"] > 100
    assert "\x1b" not in logs.run("--html", logs.prices.with_name("page.html"))


def test_a_resumed_sessions_side_calls_belong_to_the_day_that_made_them(logs):
    logs.session("s", logs.reply("a"), total(5000, 500), logs.reply("b", 9e5), total(7000, 700))
    assert [row["usd"] for row in logs.spend()["by_day"]] == approx([0.015, 0.006])
    assert logs.spend("--since", "2026-09-28")["total_usd"] == approx(0.006)


def test_since_parts_the_totals_of_one_day(logs):
    logs.session("s", logs.reply("a"), total(5000, 500), logs.reply("b", 60), total(7000, 700))
    assert logs.spend("--since", "2026-09-22T12:00:30Z")["total_usd"] == approx(0.006)


@pytest.mark.parametrize("name", ["test-model", "us.cloud.test-model-v1:0"])
def test_a_call_that_reaches_the_totals_a_day_late_counts_once(logs, name):
    first_day = logs.reply("a"), logs.reply("b"), total(1000, 100, name)
    logs.session("s", *first_day, logs.reply("c", 9e5), total(3000, 300, name))
    assert logs.spend()["total_usd"] == approx(0.009)


def test_calls_from_before_a_count_began_are_not_taken_from_it(logs):
    upgraded = total(2000, 200, began=(1_790_078_400 + 50) * 1000)
    logs.session("s", logs.reply("a"), logs.reply("b", 60), compaction(logs, 61), upgraded)
    assert logs.spend()["total_usd"] == approx(0.009)


@pytest.mark.parametrize("second", [total(1000, 300, began=None), total(2000, 400, began=None)])
def test_streamed_runs_of_one_session_count_once_whether_or_not_their_totals_run_on(logs, second):
    for number, result in enumerate([total(1000, 100, began=None), second]):
        reply = logs.reply(f"m{number}", number, stop_reason=None, usage={"output_tokens": 1})
        logs.session("s", reply, result, name=f"run{number}.jsonl")
    assert logs.spend()["total_usd"] == approx(0.008)


def test_a_model_that_only_the_totals_name_is_not_free(logs):
    both = total(1000, 100)
    both["modelUsage"]["unheard-of"] = {"inputTokens": 500}
    logs.session("s", logs.reply("a"), both)
    found = logs.spend()
    assert (found["unpriced_calls"], [row["usd"] for row in found["by_model"]]) == (1, [approx(0.003), None])


def test_a_session_that_opens_with_a_large_picture_is_found(logs):
    picture = logs.user([{"type": "image", "source": "A" * 5_000_000}])
    logs.write("s.jsonl", [picture | {"sessionId": "s"}, logs.reply("a")])
    assert logs.spend()["calls"] == 1


def test_a_whole_record_after_a_half_written_one_is_read(logs):
    path = logs.session("s", logs.reply("a"))
    cut, whole = (json.dumps({"parentUuid": None} | logs.reply(call), separators=(",", ":")) for call in "bc")
    path.write_bytes(b"\xef\xbb\xbf" + f"{path.read_text()}{cut[:-30]}{whole}\n".replace("\n", "\r\n").encode())
    found = logs.spend()
    assert (found["calls"], found["lacks"]["broken_lines"]) == (2, 1)


def test_a_server_that_only_a_subagent_calls_is_in_use(logs):
    tools = [{"name": f"mcp__{server}__find", "description": "x" * 2000} for server in ("idle", "used")]
    shape = {"type": "api-request-shape", "shapeHash": "1", "shape": {"system": [], "tools": tools}}
    logs.session("s", shape, logs.reply("a"))
    call = {"type": "tool_use", "id": "1", "name": "mcp__used__find", "input": {}}
    logs.session("s", logs.reply("b", content=[call]), name="s/subagents/agent-x.jsonl")
    assert [lever["lever"] for lever in logs.spend()["levers"]] == ["drop-mcp-idle"]


def test_names_stay_text_wherever_they_are_printed(logs):
    odd = "a\x1b[2J\n[red]\u202e"
    call = {"type": "tool_use", "id": "1", "name": odd, "input": {"file_path": odd}}
    result = logs.user([{"type": "tool_result", "tool_use_id": "1", "content": "x" * 3000}])
    later = logs.reply("b", usage={"input_tokens": 2000}), logs.reply("c", model=odd)
    logs.write("s.jsonl", [logs.reply("a", content=[call]), result, *later], sessionId="s", cwd=odd)
    logs.write("caf\udce9/t.jsonl", [logs.reply("d")], sessionId="t")
    for by in ([], *(["--by", by] for by in ("source", "project", "model", "session"))):
        printed = logs.run(*by, "--html", logs.prices.with_name("page.html"))
        assert printed.replace("\n", "").isprintable()
        assert "[red]" in printed
        assert not any(line.lstrip().startswith("[red]") for line in printed.splitlines())
