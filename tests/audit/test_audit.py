"""What the report says about the run itself."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.upstream import error, message

from paircost.agents.claude_log import read_log
from paircost.analysis.breakdown import PairedBills, share_of_variance
from paircost.sources.tallies import Bill, Bills


def messages(report):
    return {finding["kind"]: finding["message"] for finding in report["findings"]}


def test_the_difference_is_split_by_class_model_and_turns(project):
    def reply(_number, seen):
        if seen.json["model"] != "test-model":
            return message("claude-haiku-4-5", input_tokens=1000, output_tokens=0)
        cached = "cache_read_input_tokens" if seen.json["arm"] == "new" else "cache_creation_input_tokens"
        return message(input_tokens=0, output_tokens=100, **{cached: 30_000})

    project.upstream.answer_calls(reply)
    project.agent("call(); ARM == 'new' and call(model='claude-haiku-4-5'); solve()")
    project.run()
    assert "Where the money went" in project.cli("report", project.results, "--full").stdout
    report = project.report()
    (money,) = report["money"]

    def differences(table):
        return {name: means["difference"] for name, means in money[table].items()}

    assert differences("usd_by_class") == pytest.approx(
        {"input": 0.001, "output": 0, "cache_read": 0.006, "cache_write_5m": -0.075}
    )
    assert differences("usd_by_model") == pytest.approx({"test-model": -0.069, "claude-haiku-4-5": 0.001})
    assert money["usd_by_turns"] == pytest.approx({"number_of_turns": 0.076, "cost_of_a_turn": -0.144})
    assert "read 30,000 tokens from the cache in new and 0 in plain" in messages(report)["uneven_cache"]


parts = st.dictionaries(st.sampled_from(["input", "output", "other"]), st.floats(0, 100))
bills = st.builds(lambda by, turns: Bill(sum(by.values()), by, by, turns, 0), parts, st.integers(0, 50))


@given(st.lists(st.tuples(bills, bills), min_size=1, max_size=8))
def test_each_split_adds_up_to_the_whole_difference(pairs):
    split = PairedBills(pairs).break_down()
    whole = pytest.approx(np.mean([arm.usd - baseline.usd for baseline, arm in pairs]), abs=1e-7)
    assert sum(split["usd_by_turns"].values()) == whole
    for table in ("usd_by_class", "usd_by_model"):
        assert sum(means["difference"] for means in split[table].values()) == whole


def test_subagents_that_a_client_leaves_out_are_counted_and_the_gap_is_shown(project):
    costs = {"plain": [1.0], "new": [0.4, 0.45, 0.45]}
    project.upstream.answer_calls(lambda _n, seen: message(input_tokens=0, output_tokens=seen.json["max_tokens"]))
    project.agent(f"""
        if "--version" in sys.argv:
            sys.exit(print("1.0.0"))
        for usd in {costs}[ARM]:
            call(model="test-model", max_tokens=round(usd * 100_000))
        print(json.dumps({{"type": "result", "total_cost_usd": {costs}[ARM][0]}}))
    """)
    project.both_arms(agent="claude-code", command=[sys.executable, "agent.py"])
    project.run()
    report = project.report()
    assert report["comparisons"][0]["change_pct"] == pytest.approx(30)
    assert "the client's total, $0.800, is $1.80 below the meter's" in messages(report)["client_gap"]


@pytest.mark.parametrize(
    ("turns", "total"),
    [
        ([[(0.20, 100, 100)], [(0.25, 130, 30)], [(0.32, 170, 40)]], 0.32),
        ([[(0.20, 100, 100)], [(0.25, 130, 130)], [(0.32, 170, 170)]], 0.77),
        ([[(0.20, 100, 100)], [(0.05, 30, 30)]], 0.25),
        ([[(0.50, 300, 100), (0.50, 300, 20)]], 0.50),
        ([[(0.20, 100, 100)], []], None),
    ],
    ids=["running totals", "restarting, rising", "restarting, falling", "two results", "killed"],
)
def test_a_resumed_sessions_total(tmp_path, turns, total):
    for number, results in enumerate(turns):
        events = [
            {"total_cost_usd": usd, "modelUsage": {"m": {"outputTokens": in_all}}, "usage": {"output_tokens": new}}
            for usd, in_all, new in results
        ]
        (tmp_path / str(number)).write_text("".join(json.dumps({"type": "result"} | e) + "\n" for e in events) + '{"ty')
    cost = read_log(sorted(tmp_path.iterdir())).cost_usd
    assert (cost and float(cost)) == total


def test_trials_of_one_arm_that_start_differently_are_named_with_their_share_of_the_variance(project):
    counter = project.root / "count"
    project.agent(f"""
        with open({str(counter)!r}, "a") as count:
            count.write(ARM == "plain" and "x" or "")
            long = ARM == "plain" and count.tell() % 2
        context = [{{"role": "user", "content": os.getcwd() + os.environ["PAIRCOST_TRIAL"]}}]
        call(system="Be careful." + (" Mind the flag." if long else ""), messages=context)
    """)
    tokens = iter([3000, 1000, 4000, 2000])
    project.upstream.answer_calls(
        lambda _n, seen: message(input_tokens=next(tokens), output_tokens=0) if seen.json["arm"] == "plain" else None
    )
    project.plan(design={"pairs": 4})
    project.run()
    report = project.report()
    assert report["split_starts"] == [
        {"workload": "fix", "arm": "plain", "part": "system", "forms": 2, "variance_share": pytest.approx(0.8)}
    ]
    assert (
        "80% of the variance" in messages(report)["split_start"] and "Mind the flag" in messages(report)["split_start"]
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 1000)), min_size=3, max_size=30))
def test_with_two_starts_the_share_is_the_squared_correlation(trials):
    starts, costs = zip(*trials, strict=True)
    share = share_of_variance(["task"] * len(trials), [str(start) for start in starts], costs)
    if len(set(costs)) == 1:
        assert share is None
    else:
        assert share == pytest.approx(np.corrcoef(starts, costs)[0, 1] ** 2 if len(set(starts)) == 2 else 0, abs=1e-9)


def test_two_runs_joined_are_exploratory_and_keep_their_baseline_and_findings(project):
    project.upstream.answer_calls(lambda number, _seen: error(400) if number == 1 else None)
    project.plan(baseline="new")
    project.run("--out", "one")
    project.run("--out", "two")
    report = json.loads(project.cli("report", "one", "two", "--json", "--strict", status=1).stdout)
    assert (report["exploratory"], report["baseline"], report["comparisons"][0]["n"]) == (True, "new", 4)
    assert "upstream_400" in messages(report)


@given(st.lists(bills, max_size=8))
def test_packed_bills_come_back_whole(listed):
    packed = Bills()
    for bill in listed:
        packed.append(bill)
    assert [packed[row] for row in range(len(listed))] == listed


def test_a_regions_premium_is_no_gap_between_the_client_and_the_meter(project):
    project.agent("""
        if "--version" in sys.argv:
            sys.exit(print("1.0.0"))
        call(model="test-model")
        print(json.dumps({"type": "result", "total_cost_usd": 0.003 if ARM == "plain" else 0.002}))
    """)
    project.both_arms(agent="claude-code", command=[sys.executable, "agent.py"], provider="foundry", region="us")
    project.plan(design={"pairs": 1}, prices={"test-model": {"regions": {"azure-us": 1.1}}})
    project.run()
    gaps = [each["message"] for each in project.report()["findings"] if each["kind"] == "client_gap"]
    assert len(gaps) == 1 and gaps[0].startswith("new's client")
