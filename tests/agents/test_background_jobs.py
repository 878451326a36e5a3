"""Real clients that answer while a command of theirs still runs."""

import sys

import pytest
from support.clients import add_ripgrep
from support.project import need, need_client

from paircost.rehearsal.script import Script, ToolCall

pytestmark = pytest.mark.heavy  # the real clients

SERVER = f"{sys.executable} -m http.server 0 --bind 127.0.0.1"
COMMIT = "git init -q && git commit -q --allow-empty -m work && touch done.txt"


def in_background(command):
    return ToolCall("Bash", {"command": command, "run_in_background": True})


def trial_of(project, agent, model, *steps):
    """The other arm is the quick scripted agent."""
    if agent != "shell":
        need_client(agent.removesuffix("-code"))
    scripted = project.upstream.answer

    async def answer(request, seen):
        return await scripted(request, seen) if b"test-model" in seen.body else None

    project.upstream.answer, project.upstream.default = answer, Script(steps)
    project.plan(design={"pairs": 1}, arms={"new": {"agent": agent, "model": model, "command": None, "env": None}})
    project.run()
    assert project.reasons() == [None]
    (each,) = (each for each in project.recording().trials if each.trial.arm == "new")
    assert (each.trial.ending, each.trial.exit_code, each.score.success) == ("exited", 0, True)
    return each.trial


def claude_trial(project, *steps):
    return trial_of(project, "claude-code", "claude-opus-5-5", *steps)


@pytest.mark.parametrize(("sandbox", "endless"), [("auto", SERVER), ("none", "sleep 9999")])
def test_claude_code_is_ended_soon_after_its_answer_at_no_further_cost(project, sandbox, endless):
    if sandbox == "auto":
        need("bwrap", "install bubblewrap")
    project.plan(design={"sandbox": sandbox})
    trial = claude_trial(project, COMMIT, in_background(endless))
    assert trial.turns == 3 and trial.duration_s < 10 and trial.client_cost_usd == trial.cost_usd


def test_a_finite_job_beside_a_server_finishes_and_the_model_hears_of_it(project):
    job = f"{sys.executable} -c 'import time; time.sleep(8)'; touch done.txt"
    assert claude_trial(project, in_background(SERVER), in_background(job)).turns == 4


def test_a_follow_up_is_sent_after_an_answer_that_left_a_server(project):
    project.plan(workloads={"fix": {"follow_ups": ["And the rest."]}})
    trial = claude_trial(project, in_background(f"test -f done.txt || {{ touch done.txt; {SERVER}; }}"))
    assert any(b"And the rest." in call.body and b"Done." in call.body for call in project.upstream.calls)
    assert trial.client_cost_usd == trial.cost_usd


def test_a_time_limit_that_comes_while_it_waits_after_its_answer_is_no_time_out(project):
    project.plan(limits={"trial_timeout_s": 5})
    assert claude_trial(project, in_background("touch done.txt; while true; do sleep 1; done")).turns == 2


@pytest.mark.parametrize(
    ("agent", "model", "step"),
    [
        ("codex", "gpt-5.5", ToolCall("exec_command", {"cmd": SERVER, "yield_time_ms": 500})),
        (
            "gemini",
            "gemini-3.8-flash",
            ToolCall("run_shell_command", {"command": SERVER, "is_background": True}),
        ),
        ("opencode", "gpt-5.5", f"{SERVER} > /dev/null 2>&1 &"),
        ("shell", "gpt-5.5", f"{SERVER} &"),
    ],
)
def test_the_other_agents_can_commit_and_do_not_wait_for_a_server(project, agent, model, step):
    add_ripgrep(project)
    project.plan(limits={"cap_usd": 100})
    assert trial_of(project, agent, model, step, COMMIT).turns == 3
