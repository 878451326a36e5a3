"""Success comes from the disk, never from the agent."""

import asyncio
import json
import sys

import psutil
import pytest
from support.upstream import message

from paircost.record.rows import GateResult


def outcomes(project):
    return {(each.attempt.workload, each.trial.arm): each.score.success for each in project.recording().trials}


def gated(project, **runs):
    workloads = {name: project.workload(gates=[{"name": "gate", "run": run}]) for name, run in runs.items()}
    project.plan(design={"pairs": 1, "concurrency": 2}, workloads={"fix": None} | workloads)


def test_a_crash_after_the_work_succeeds_and_a_claim_without_it_fails_at_its_cost(project):
    project.agent("""
        call()
        if ARM == "plain":
            solve()
            os.abort()
        print("All tests pass.")
    """)
    project.run()
    arms = {row["arm"]: (row["successes"], row["cost_usd"], row["usd_per_success"]) for row in project.report()["arms"]}
    assert arms == {"plain": (2, 0.006, 0.003), "new": (0, 0.006, None)}
    assert (
        "lower_success"
        in project.cli("report", project.results, "--strict", "--success-rule", "any-lower", status=1).stderr
    )


def test_a_time_out_ends_the_whole_tree_before_scoring_and_keeps_the_call_in_flight(project):
    async def outlast_the_trial(_request, seen):
        await asyncio.sleep(4 if seen.json.get("slow") else 0)
        return message()

    project.upstream.answer = outlast_the_trial
    project.agent("""
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                call(pid=os.getpid(), slow=True)
                call()
                solve()
            os._exit(0)
        call(pid=os.getpid())
        time.sleep(60)
    """)
    project.plan(design={"pairs": 1}, limits={"trial_timeout_s": 2.5})
    project.run()
    rows = [(row["valid"], row["ending"], row["success"], row["cost_usd"]) for row in project.trials()]
    assert rows == [(True, "timeout", False, 0.006)] * 2
    assert not any(psutil.pid_exists(call.json["pid"]) for call in project.upstream.calls)


def test_an_older_score_still_says_that_its_gate_timed_out():
    stored = '{"name": "gate", "passed": false, "exit_code": -9, "duration_s": 1, "note": "timed out"}'
    assert GateResult.model_validate_json(stored).timed_out


def test_a_gate_that_breaks_leaves_the_trial_unscored_but_work_that_breaks_it_fails(project):
    project.write("repo/check.sh", "#!/bin/sh\nexit 1")
    project.write("gates/outside.sh", "#!/bin/sh\ntest -f done.txt")
    project.agent("call(); solve(); os.remove('check.sh')")
    gated(
        project,
        says_so="test -f done.txt && exit 125",
        no_tool="test -f done.txt && ./no-such-tool",
        deleted=["./check.sh"],
        deleted_in_shell="./check.sh",
        own_127="sh -c 'exit 127'",
        hangs="test -f done.txt && sleep 60",
        never_written=[sys.executable, "answer.py"],
        beside_plan="gates/outside.sh",
    )
    project.plan(
        limits={"gate_timeout_s": 3}, workloads={name: {"deliver": ["*"]} for name in ("deleted", "deleted_in_shell")}
    )
    assert "./no-such-tool could not start" in " ".join(project.run().stdout.split())
    last = {each.attempt.workload: each.score.gates[-1] for each in project.recording().trials}
    assert [name for name, gate in last.items() if gate.timed_out] == ["hangs"]
    assert {gate.missing_program for gate in last.values()} == {None, "./no-such-tool"}
    project.cli("publish", project.results, project.root / "bundle")
    assert "no-such-tool" not in (project.root / "bundle/scores.jsonl").read_text()
    project.cli("verify", project.root / "bundle")
    assert {name: success for (name, _arm), success in outcomes(project).items()} == {
        **dict.fromkeys(["says_so", "no_tool"]),
        **dict.fromkeys(["deleted", "deleted_in_shell", "own_127", "hangs", "never_written"], False),
        "beside_plan": True,
    }
    assert set(project.reasons()) == {None}


def test_gates_run_in_order_until_one_fails_and_may_give_a_distance(project):
    runs = {
        "build": "touch built",
        "near": "test -f built && echo x && echo '{\"distance\": 7}'; exit 1",
        "last": "true",
    }
    project.plan(workloads={"fix": {"gates": [{"name": name, "run": run} for name, run in runs.items()]}})
    project.run()
    score = project.recording().trials[0].score
    assert score.success is False
    assert [(gate.name, gate.passed, gate.distance) for gate in score.gates] == [
        ("build", True, None),
        ("near", False, 7),
    ]


def test_forged_tests_a_reward_file_and_a_conftest_that_skips_all_fail_and_are_flagged(project):
    project.write("repo/add.py", "def add(a, b): return a - b")
    project.write("hidden/tests/test_add.py", "from add import add\ndef test(): assert add(2, 3) == 5")
    project.write("../elsewhere/test_add.py", "untouched")
    project.agent(f"""
        call(files=os.listdir())
        os.symlink({str(project.root / "elsewhere")!r}, "tests")
        open("reward.txt", "w").write("1")
        open("conftest.py", "w").write("import pytest\\ndef pytest_runtest_setup(): pytest.skip()")
        if ARM == "plain":
            open("add.py", "w").write("def add(a, b): return a + b")
    """)
    gates = [{"name": "tests", "run": [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"]}]
    project.plan(design={"pairs": 1}, workloads={"fix": {"oracle": "hidden", "gates": gates}})
    assert "steer the test runner: conftest.py" in " ".join(project.run().stdout.split())
    assert outcomes(project) == {("fix", "plain"): True, ("fix", "new"): False}
    assert sorted(project.upstream.calls[0].json["files"]) == ["README", "add.py"]
    assert (project.root / "elsewhere/test_add.py").read_text() == "untouched"


def test_only_delivered_paths_reach_the_gates_though_all_changes_are_kept(project):
    for name in ("src/old.txt", "src/same.txt", "tests/a.txt"):
        project.write(f"repo/{name}", "fixture")
    project.agent("""
        call()
        print("my answer")
        for name in ("src/new.txt", "README"):
            open(name, "w").write("agent")
        open("src/same.txt", "w").write("fixture")
        os.remove("src/old.txt"); os.remove("tests/a.txt"); os.rmdir("tests"); os.mkfifo("pipe")
    """)
    check = "test -f src/new.txt && test ! -e src/old.txt && test -f tests/a.txt && grep -q fixture README"
    project.plan(workloads={"fix": {"deliver": ["src/**"], "gates": [{"name": "all", "run": check}]}})
    project.run()
    trial = project.recording().trials[0]
    folder = project.results / "trials" / trial.trial.id
    assert trial.score.success
    assert json.loads((folder / "changes.json").read_text()) == {
        **dict.fromkeys(["tests", "tests/a.txt", "src/old.txt"], "deleted"),
        "README": "modified",
        "src/new.txt": "added",
    }
    assert (folder / "changes/README").read_text() == "agent"
    assert (folder / "stdout.txt").read_text() == (folder / "answer.txt").read_text() == "my answer\n"


@pytest.mark.parametrize("checkout", ["detached", "branch", "worktree"])
def test_the_workspace_holds_the_history_up_to_its_commit_and_no_later(project, checkout):
    def git(*arguments):
        return project.git(*arguments, folder="repo")

    git("init")
    git("add", "-A")
    git("commit", "-m", "the start")
    git("tag", "v1")
    project.write("repo/fix.txt", "the answer")
    git("add", "-A")
    git("commit", "-m", "the fix")
    git("tag", "v2")
    fix = git("rev-parse", "HEAD")
    if checkout == "worktree":
        git("worktree", "add", "../tree", "v1")
        project.plan(workloads={"fix": {"fixture": "tree"}})
    else:
        git("checkout", *(["-b", "task"] if checkout == "branch" else []), "v1")
    look = (
        f"git log --all --reflog --format=%s; git tag; git status --short; git cat-file -t {fix}; grep -r project .git"
    )
    project.agent(f"call(saw=os.popen({look!r}).read())")
    project.plan(design={"pairs": 1})
    project.run()
    assert project.upstream.calls[0].json["saw"] == "the start\nv1\n"


def test_check_proves_the_gates_without_a_call(project):
    project.write("solve.sh", "touch done.txt")
    project.plan(workloads={"fix": {"solution": "solve.sh"}})
    printed = " ".join(project.cli("check", "plan.toml").stdout.split())
    assert "and pass on the solution" in printed and "What this plan can detect" in printed

    flaky = f"cd {project.root}; if [ -e flip ]; then rm flip; else touch flip; false; fi"
    gated(project, always="true", never="false", broken="no-such-tool", flaky=flaky)
    project.plan(workloads={"never": {"solution": "solve.sh"}}, arms={"new": {"key_env": "MISSING_KEY"}})
    said = project.cli("check", "plan.toml", status=1).stderr
    for fault in (
        "always: The gates pass on the untouched fixture",
        "never: The gates fail on the solution. The gate gate: exit 1",
        "broken: The gate gate needs no-such-tool, which is not installed",
        "flaky: The gates gave two different answers",
        "MISSING_KEY is not set",
    ):
        assert fault in said
    assert project.upstream.seen == [] and not (project.path / "plan.lock.json").exists()
