"""The examples run as their README says, with fewer pairs."""

import json
import re
import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.project import need, need_client

STUDIES = Path(__file__).parents[1] / "examples" / "gateway-studies"


@pytest.mark.parametrize(("plan", "workloads"), [("short-tasks.toml", 6), ("test-loops.toml", 3)])
def test_a_gateway_study_rehearses_in_the_sandbox(project, plan, workloads):
    need_client("claude")
    for program in ("bwrap", "ruby", "python3"):
        need(program, "install it with the system's package manager")
    shutil.copytree(STUDIES, project.path, dirs_exist_ok=True)
    fewer = re.sub(r"(?m)^pairs = \d+", "pairs = 1", (STUDIES / plan).read_text()).replace("warmup = 1", "warmup = 0")
    project.write(plan, fewer)
    project.cli("run", plan, "--rehearse", "--out", project.results)

    trials = project.trials()
    assert len(trials) == 2 * workloads and all(row["valid"] and row["success"] for row in trials)
    for row in trials:
        assert row["cost_basis"] == {"plain": "client", "gateway": "ledger"}[row["arm"]]
        assert (row["cost_usd"] > row["meter_cost_usd"] + 1e-6) == (row["arm"] == "gateway")
    assert list((project.root / "tmp").iterdir()) == []


def test_the_decompilation_grind_takes_every_path_through_its_ladder(project):
    for program in ("bwrap", "cc", "python3"):
        need(program, "install it with the system's package manager")
    shutil.copytree(STUDIES.with_name("decompile"), project.path, dirs_exist_ok=True)
    subprocess.run(["python3", "originals.py"], cwd=project.path, env=project.env, check=True)
    status = json.loads(project.cli("grind", "plan.toml", "--rehearse", "--json", "--out", project.results).stdout)

    assert (status["tasks"], len(status["banked"])) == (22, 21)
    assert [(row["task"], row["failing_stage"]) for row in status["backlog"]] == [("draw_line", "function")]
    tries = [each.draft for each in project.recording().trials]
    assert [draft.task for draft in tries if (draft.arm, draft.outcome) == ("permuter", "banked")] == ["scale"]
    only_alone = {draft.task for draft in tries if [gate.passed for gate in draft.score.gates] == [True, False]}
    assert only_alone == {"level_index", "shifted"}


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("/* as in asm/twice.s */\nint twice(int x) { return x + x; } // no asm here", [True, True]),
        ("extern int twice(int x) { return x * 2; }", [True, True]),
        ('__asm__(".globl twice\\ntwice: leal (%rdi,%rdi), %eax\\n\\tret");', [False, False]),
        ("int other_name(int x) { return x * 2; }", [True, False]),
        ("char score; int twice(int x) { return x * 2; }", [True, False]),
    ],
)
def test_the_decompilation_gates_take_honest_c_and_nothing_else(tmp_path, monkeypatch, source, passes):
    need("cc", "install it with the system's package manager")
    example = STUDIES.with_name("decompile") / "project"
    match = SimpleNamespace(**runpy.run_path(example / "match.py"))
    monkeypatch.chdir(tmp_path)
    shutil.copy(example / "engine.h", ".")
    for folder in ("asm", "src"):
        Path(folder).mkdir()
    Path("asm/twice.s").write_text(match.assembly(match.in_engine("int twice(int x) { return x * 2; }")))
    Path("asm/engine.sha256").write_text(match.binary_hash())
    Path("src/twice.c").write_text(source)
    assert [not match.match_function("twice"), not match.match_binary()] == passes
