"""What a cluster gives is what one machine would have given."""

import json
import shutil

import pytest
from grind.helpers import AGENT, GATE, bank, tries
from support.project import REAL_KEY, wait_for

VARYING = ("trial", "worker", "duration_s", "started_at")


def comparable(trials):
    rows = [{name: value for name, value in row.items() if name not in VARYING} for row in trials]
    return sorted(rows, key=lambda row: (row["workload"], row["pair"], row["position"]))


def test_a_rehearsal_gives_the_same_trials_and_report(project, cluster):
    project.write("solve.sh", "echo yes > done.txt\n")
    project.write("../hidden/check.sh", "test -f done.txt\n")
    project.write("gates/it's {here}.sh", "#!/bin/sh\nsh check.sh\n")
    project.use_client("shell", "test-model", upstream=None, key_env=None)
    gates = [{"name": "done", "run": ["gates/it's {here}.sh"]}]
    fix = {"solution": "solve.sh", "oracle": str(project.root / "hidden"), "gates": gates, "pairs": 3}
    design = {"warmup": 1, "sandbox": "auto" if shutil.which("bwrap") else "none"}
    project.plan(design=design, workloads={"fix": fix, "log": {"builtin": "log", "pairs": 1}})
    project.run("--rehearse", "--out", "local")
    project.run("--rehearse", "--out", "many", "--cluster", cluster.address)

    assert comparable(project.trials("many")) == comparable(project.trials("local"))
    assert [row["success"] for row in project.trials("many")] == [True] * 12
    here, there = project.report("local"), project.report("many")
    assert all(there[part] == here[part] for part in ("comparisons", "pooled", "arms", "spend_usd", "findings"))
    assert "Calls bash: ls -A" in project.cli("show", "many", project.trials("many")[0]["trial"]).stdout
    recording = project.recording(project.path / "many")
    assert {attempt.worker for attempt in recording.attempts} == set(cluster.workers)
    assert recording.starts[0].sandbox == project.recording(project.path / "local").starts[0].sandbox
    assert "12 trials again, and 0 changed" in project.cli("score", "many").stdout


def test_a_real_run_uses_the_workers_keys_and_the_coordinators_hooks(project, cluster):
    project.write("setup.sh", """#!/bin/sh\necho '{"tenant": "t", "headers": {"x-tenant": "secret-token"}}'\n""")
    project.write("ledger.sh", """#!/bin/sh\necho '{"model": "test-model", "input": 2000, "output": 100}'\n""")
    project.write("data/word", "travelled")
    project.write("check.sh", "#!/bin/sh\ntest -f done.txt\n")
    project.agent("""
        call(word=open(os.path.dirname(__file__) + "/data/word").read(), parent=os.getppid())
        solve()
        os.symlink("/nowhere", "link")
    """)
    project.both_arms(expose=["data"])
    project.plan(
        arms={"new": {"setup": "./setup.sh", "ledger": "./ledger.sh"}},
        limits={"ledger_quiet_s": 0.05},
        workloads={"fix": {"gates": [{"name": "done", "run": "true && ./check.sh"}]}},
    )
    project.run("--cluster", cluster.address)

    log = next(project.path.rglob("paircost.log")).read_text()
    assert all(f"[{worker}] Passed its checks" in log for worker in cluster.workers)
    assert "success True" in log and REAL_KEY not in log and "secret-token" not in log
    calls = project.upstream.calls
    assert {(call.headers["x-api-key"], call.json["word"]) for call in calls} == {(REAL_KEY, "travelled")}
    assert {(call.json["arm"], call.headers.get("x-tenant")) for call in calls} == {
        ("plain", None),
        ("new", "secret-token"),
    }
    assert sorted((row["arm"], row["cost_usd"], row["success"]) for row in project.trials()) == [
        *[("new", 0.005, True)] * 2,
        *[("plain", 0.003, True)] * 2,
    ]
    kept = project.results / "trials" / project.trials()[0]["trial"] / "changes"
    assert ((kept / "done.txt").read_text(), str((kept / "link").readlink())) == ("yes", "/nowhere")
    project.cli("publish", project.results, "bundle")
    project.cli("verify", "bundle")
    assert not any(b"127.0.0.1" in file.read_bytes() for file in (project.path / "bundle").glob("attempts*"))
    wait_for(lambda: not cluster.leftovers())


def test_a_grind_hands_drafts_and_banked_trees_from_worker_to_worker(project, cluster):
    project.results = project.path / "results" / "test-grind"
    project.write("pool.csv", "task\na\nb\nc\nd\n")
    project.write("ladder.toml", 'rungs = [{ arm = "cheap" }, { arm = "dear", draft = true }]\n')
    project.agent(AGENT.format(skill={"cheap": {"c": 2, "d": 3}}))
    arms = {"plain": None, "new": None, "cheap": project.arm("cheap"), "dear": project.arm("dear")}
    workload = {"tasks": "pool.csv", "gates": [{"name": "near", "run": GATE}]}
    project.plan(baseline="dear", arms=arms, workloads={"fix": workload}, grind={"ladder": "ladder.toml"})
    status = json.loads(project.cli("grind", "plan.toml", "--json", "--cluster", cluster.address).stdout)

    assert status["backlog"] == []
    assert sorted(tries(project)) == [
        *[(task, "cheap", "banked") for task in "ab"],
        *[(task, *outcome) for task in "cd" for outcome in (("cheap", "failed"), ("dear", "banked"))],
    ]
    assert bank(project, "ls-tree", "--name-only", "HEAD").split() == ["README", *(f"{task}.txt" for task in "abcd")]
    handed = {call.json["task"]: call.json for call in project.upstream.calls if call.json["arm"] == "dear"}
    assert {task: asked["had"] for task, asked in handed.items()} == {"c": "2", "d": "3"}
    assert all("a.txt" in asked["files"] for asked in handed.values())
    assert float(project.recording().spend.held) == pytest.approx(0.018)
    assert len(list(project.results.glob("trials/*/transcript.jsonl"))) == 6
