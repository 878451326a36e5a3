"""The order of execution, and what a run leaves behind."""

import asyncio
import sys

import pytest
from support.project import REAL_KEY
from support.upstream import message


def test_warm_ups_come_first_the_order_alternates_and_only_measured_pairs_count(project):
    def reply(number, seen):
        tokens = 50_000 if number <= 2 else 1000 + number if seen.json["arm"] == "plain" else 500
        return message(input_tokens=tokens, output_tokens=0)

    project.upstream.answer_calls(reply)
    project.plan(design={"pairs": 3, "warmup": 1, "interval": "paired-t"})
    result = project.run()

    assert [call.json["arm"][0] for call in project.upstream.calls] == list("pnnppnnp")
    assert [(row["pair"], row["role"], row["arm"], row["position"]) for row in project.trials()[:4]] == [
        (0, "warmup", "plain", 0),
        (0, "warmup", "new", 1),
        (1, "measured", "new", 0),
        (1, "measured", "plain", 1),
    ]
    report = project.report()
    (comparison,) = report["comparisons"]
    assert (comparison["n"], comparison["verdict"], comparison["wins"]) == (3, "less", 3)
    assert comparison["change_pct"] == pytest.approx(100 * (1500 / (1004 + 1005 + 1008) - 1))
    assert report["spend_usd"] == pytest.approx((100_000 + 1500 + 3017) * 2e-6)
    assert "4/4 pairs, $0.209 of $10.00" in result.stderr and "left" in result.stderr
    assert "rehearsal" not in (result.stdout + result.stderr).lower()


def test_three_arms_rotate_from_the_baseline(project):
    project.plan(design={"pairs": 3}, baseline="new", arms={"third": project.arm("third")})
    project.run()
    assert "".join(call.json["arm"][0] for call in project.upstream.calls) == "ptn" + "tnp" + "npt"


def test_pairs_run_at_once_up_to_the_limit_but_never_the_trials_of_one_pair(project):
    at_once, most = 0, 0

    async def slowly(_request, _seen):
        nonlocal at_once, most
        at_once += 1
        most = max(most, at_once)
        for _ in range(300):
            await asyncio.sleep(0.01)
            if most == 3 or len(project.upstream.calls) <= 2:
                break
        await asyncio.sleep(0.1)
        at_once -= 1
        return message()

    project.upstream.answer = slowly
    project.plan(design={"pairs": 6, "warmup": 1, "concurrency": 3})
    project.run()
    assert most == 3
    trials = project.recording().trials
    for first in (each for each in trials if each.trial.position == 0):
        (second,) = (each for each in trials if each.attempt is first.attempt and each is not first)
        assert first.score.created_at <= second.trial.created_at
    assert all(each.trial.created_at > trials[1].score.created_at for each in trials[2:])


def test_only_runs_the_named_workloads_and_a_finished_run_spends_no_more(project):
    project.plan(workloads={"other": project.workload(pairs=1)})
    assert "Did you mean `other`?" in project.run("--only", "others", status=2).stderr
    assert "INCOMPLETE" in project.run("--only", "other").stdout
    assert {each.attempt.workload for each in project.recording().trials} == {"other"}
    project.run()
    project.run()
    assert len(project.upstream.calls) == len(project.recording().trials) == 6


def test_each_trial_starts_fresh_and_never_holds_the_real_key(project):
    project.env |= {"USERS_SECRET": "private", "ANTHROPIC_API_KEY": REAL_KEY}
    project.write("../home/.netrc", "")
    project.agent("""
        call(env=dict(os.environ), files=os.listdir(), home=os.listdir(os.environ["HOME"]))
        print(dict(os.environ))
        solve()
        open(os.environ["HOME"] + "/left-behind", "w")
    """)
    project.run()

    sent = [call.json for call in project.upstream.calls]
    assert all((each["files"], each["home"]) == (["README"], []) for each in sent)
    for variable in ("PAIRCOST_TRIAL", "PAIRCOST_METER_KEY", "HOME"):
        assert len({each["env"][variable] for each in sent}) == 4
    env = sent[0]["env"]
    assert "USERS_SECRET" not in env and env["PAIRCOST_PROMPT"] == "Fix it."
    assert env["ANTHROPIC_API_KEY"] == env["OPENAI_API_KEY"] == env["PAIRCOST_METER_KEY"]
    assert {call.headers["x-api-key"] for call in project.upstream.calls} == {REAL_KEY}
    assert [path for path in project.root.rglob("*") if path.is_file() and REAL_KEY.encode() in path.read_bytes()] == []
    assert list((project.root / "tmp").iterdir()) == []
    assert sorted(path.name for path in (project.path / "repo").iterdir()) == ["README"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"key_env": "MISSING_KEY"}, "the variable MISSING_KEY is not set"),
        ({"key_env": None, "upstream": None, "model": "gpt-5.5"}, "Set OPENAI_API_KEY"),
        ({"key_env": None, "upstream": "https://openrouter.ai/api/v1"}, "Set OPENROUTER_API_KEY"),
        ({"command": ["no-such-agent"]}, "no-such-agent is not a program"),
        ({"env": {"NOTE": REAL_KEY}}, "The plan holds the key that is in TEST_KEY"),
    ],
)
def test_what_would_stop_the_second_arm_is_found_before_the_first_spends(project, changes, said):
    project.plan(baseline="new", arms={"new": changes})
    assert said in project.run(status=2).stderr
    assert project.upstream.seen == [] and not (project.path / "plan.lock.json").exists()


def test_a_pool_gives_each_task_its_own_text(project):
    nasty = "$(touch ran); 'x' <b>"
    project.write("pool.csv", f"task,size\na,1\n{nasty},2\n")
    project.agent("call(); print(os.environ['PAIRCOST_PROMPT'])")
    gate = {"name": "answer", "run": 'test "$(cat $PAIRCOST_ANSWER)" = "Do {task}" && test ! -e ran'}
    project.plan(workloads={"fix": {"tasks": "pool.csv", "repeats": 2, "prompt": "Do {task}", "gates": [gate]}})
    project.run()
    rows = [(row["pair"], row["task"], row["success"]) for row in project.trials() if row["arm"] == "new"]
    assert rows == [(1, "a", True), (2, "a", True), (3, nasty, True), (4, nasty, True)]
    assert project.report()["comparisons"][0]["n"] == 2


@pytest.mark.parametrize(("rule", "stop"), [({"success_rule": "any-lower"}, 4), ({"success_margin_pct": 50}, 6)])
def test_a_sequential_run_stops_at_its_look_whatever_finishes_first(project, rule, stop):
    def reply(number, seen):
        return message(input_tokens=(1000 if seen.json["arm"] == "plain" else 400) + number, output_tokens=0)

    project.upstream.answer_calls(reply)
    project.plan(design={"pairs": 20, "stopping": "sequential", "concurrency": 8} | rule)
    result = project.run()
    assert f"stops at its planned look after pair {stop}" in result.stderr and "INCOMPLETE" not in result.stdout
    project.run()
    assert len(project.upstream.calls) == 2 * stop
    assert [(row["n"], row["verdict"]) for row in project.report()["comparisons"]] == [(stop, "less")]


def test_a_rehearsal_needs_no_key_locks_nothing_and_never_joins_a_real_run(project):
    project.write("solve.sh", "touch done.txt; cp $(dirname $0)/notes.txt 'a b.txt'; rm README; echo 42")
    project.write("notes.txt", "beside the solution")
    check = 'test -f done.txt && test ! -e README && grep -q beside "a b.txt" && grep -qx 42 "$PAIRCOST_ANSWER"'
    project.plan(workloads={"fix": {"solution": "solve.sh", "gates": [{"name": "all", "run": check}]}})
    project.plan(workloads={"unsolved": project.workload(pairs=1)}, arms={"new": {"setup": "touch set-up"}})
    project.both_arms(agent="shell", command=None)
    del project.env["TEST_KEY"]
    result = project.run("--rehearse", "--out", "tried")

    tried = project.path / "tried"
    assert {(row["workload"], row["success"]) for row in project.trials(tried)} == {("fix", True), ("unsolved", False)}
    assert project.upstream.seen == []
    assert not {"plan.lock.json", "plan.prereg.md", "results", "set-up"} & {
        path.name for path in project.path.iterdir()
    }
    outputs = [project.cli(*arguments).stdout for arguments in (["trials", tried], ["trials", tried, "--csv"])]
    for output in (result.stdout, *result.stderr.splitlines()[:3], (tried / "result.md").read_text(), *outputs):
        assert "rehearsal" in output.lower()
    assert project.report(tried)["rehearsal"] is True

    project.env["TEST_KEY"] = REAL_KEY
    assert "holds a rehearsal" in project.run("--out", "tried", status=2).stderr
    assert "cannot be a prior" in project.run("--prior-from", "tried", status=2).stderr


def test_the_demo_reaches_a_verdict_and_leaves_the_folder_alone(project):
    before = sorted(project.path.iterdir())
    printed = project.cli("demo").stdout
    assert "REHEARSAL" in printed and "less than large" in printed and "20/20" in printed
    assert max(map(len, printed.splitlines())) <= 80
    assert sorted(project.path.iterdir()) == before


def test_help_loads_none_of_the_heavy_libraries(project):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    _help, imports = project.start("--help").communicate()
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "aiohttp", "pydantic", "duckdb", "genai_prices"}


def test_a_client_that_changes_version_breaks_the_freeze(project):
    client = "#!/bin/sh\n[ $1 = --version ] && exec cat {0}/version\nexec {1} {0}/agent.py\n"
    project.write("../bin/claude", client.format(project.path, sys.executable))
    project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
    project.agent("""
        call(model="test-model")
        print(json.dumps({"type": "system", "subtype": "init", "claude_code_version": "1.0.1"}))
    """)
    project.both_arms(agent="claude-code", command=None)
    project.write("version", "1.0.0 (Claude Code)")
    assert "ran as version 1.0.1, and 1.0.0 was frozen" in project.run(status=4).stderr
    project.write("version", "1.0.1 (Claude Code)")
    assert "is now version 1.0.1" in project.run(status=4).stderr
    project.cli("amend", "plan.toml", "--reason", "The client updated itself.")
    project.run()
    assert project.reasons() == ["drift", None, None]


def test_an_amendment_shows_at_once_and_two_versions_of_an_arm_are_never_pooled(project):
    project.run()
    project.plan(design={"pairs": 3})
    project.cli("amend", "plan.toml", "--reason", "More.")
    assert [each["reason"] for each in project.report()["amendments"]] == ["More."]
    project.plan(arms={"new": {"effort": "low"}})
    project.cli("amend", "plan.toml", "--reason", "Another effort.")
    assert "arms: new changed after pairs were measured" in project.run(status=2).stderr
    assert len(project.upstream.calls) == 4
