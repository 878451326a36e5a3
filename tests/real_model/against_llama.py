"""`run` and `grind` with a real model, in the default sandbox. Only `make real-model` collects this file."""

import json
import os
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest
from real_model.llama_server import MODEL, serving
from support.project import RATES, wait_for

APIS = ["chat", "chat stream", "responses", "responses stream", "messages", "messages stream"]
GRIND = "results/test-grind"


@pytest.fixture
def server(tmp_path, request):
    cache, tiny_model = (Path(os.environ[name]) for name in ("MODEL_CACHE", "TINY_MODEL"))
    with serving(cache, tiny_model / "tools.jinja", tmp_path / "llama.log", getattr(request, "param", [])) as served:
        yield served


@pytest.fixture
def project(project, server):
    project.write("talk.py", Path(__file__).with_name("talk.py").read_text())
    project.plan(
        design={"sandbox": None},
        limits={"trial_timeout_s": 200},
        arms={"plain": None, "new": None},
        prices={"test-model": None, MODEL: RATES},
    )
    return project


def shell(server):
    return {"agent": "shell", "model": MODEL, "upstream": server.url, "key_env": "TEST_KEY"}


def talker(server, api):
    return shell(server) | {"agent": "command", "command": [sys.executable, "-IS", "talk.py", *api.split()]}


def dollars(tokens):
    return sum(Decimal(str(rate)) * getattr(tokens, name) for name, rate in RATES.items()) / 1_000_000


def metered_calls(project, server, folder):
    """Return the answered calls, having checked each one's tokens and dollars against the server's log."""
    recording = project.recording(folder)
    assert {start.sandbox for start in recording.starts} == {"bubblewrap"}
    assert not any(call.state == "lost" for trial in recording.trials for call in trial.calls)
    calls = [call for trial in recording.trials for call in trial.calls if call.status == 200]
    calls.sort(key=lambda call: call.created_at)
    with suppress(AssertionError):  # the log is written a moment after the reply, and the comparison says more
        wait_for(lambda: len(server.calls()) >= len(calls), seconds=10)
    logged = server.calls()
    assert [call.tokens for call in calls] == logged
    assert [call.cost_usd for call in calls] == list(map(dollars, logged))
    assert project.report(folder)["spend_usd"] == pytest.approx(float(sum(map(dollars, logged))))
    return calls


def grind(project, server):
    """Run a grind, check its calls, and return each rung's tries and tasks banked."""
    status = json.loads(project.cli("grind", "plan.toml", "--json").stdout)
    metered_calls(project, server, project.path / GRIND)
    return [(rung["tries"], rung["banked"]) for rung in status["rungs"]]


def test_the_shell_agent_does_a_task_in_a_run(project, server):
    project.plan(
        baseline="first",
        arms={"first": shell(server), "second": shell(server)},
        workloads={"fix": {"prompt": "Run: touch a", "gates": [{"name": "made", "run": "test -f a"}]}},
    )
    project.run()
    calls = metered_calls(project, server, project.results)
    assert project.reasons() == [None, None]
    assert [trial["success"] for trial in project.trials()] == [True] * 4
    assert all(call.tokens.cache_read > call.tokens.input for call in calls[1:])
    project.cli("publish", project.results, "evidence")
    project.cli("verify", "evidence")


def test_each_api_is_metered_streamed_and_not(project, server):
    project.plan(
        baseline="chat",
        design={"pairs": 1},
        arms={api: talker(server, api) for api in APIS},
        workloads={"fix": {"prompt": "Say hello.", "gates": [{"name": "saved", "run": "test -s replies.txt"}]}},
    )
    project.run()
    calls = metered_calls(project, server, project.results)
    assert {trial["arm"]: trial["success"] for trial in project.trials()} == dict.fromkeys(APIS, True)
    assert len(calls) == 2 * len(APIS)
    for first, second in zip(calls[::2], calls[1::2], strict=True):
        assert second.tokens.cache_read > first.tokens.cache_read


def test_a_grind_climbs_to_the_shell_agent_and_banks_its_work(project, server):
    project.write("pool.csv", "task,ask,file\ngreet,Say hello.,replies.txt\na,Run: touch a,a\nd,Run: touch d,d\n")
    project.plan(
        baseline="talk",
        arms={"talk": talker(server, "messages stream"), "shell": shell(server)},
        workloads={
            "fix": {"tasks": "pool.csv", "prompt": "{ask}", "gates": [{"name": "made", "run": "test -f {file}"}]}
        },
        grind={"check": "test -f README"},
    )
    assert grind(project, server) == [(3, 1), (2, 2)]
    banked = project.git("ls-tree", "--name-only", "paircost/test", folder=f"{GRIND}/bank.git")
    assert banked.split() == ["README", "a", "d", "replies.txt"]


@pytest.mark.parametrize("server", [["--predict", "20"]], indirect=True)
def test_a_tool_call_that_the_server_cut_short_is_a_failed_try_and_the_grind_climbs(project, server):
    project.write("pool.csv", "task\nreplies.txt\n")
    project.plan(
        baseline="shell",
        arms={"shell": shell(server) | {"max_output_tokens": 0}, "talk": talker(server, "chat")},  # the server's limit
        workloads={
            "fix": {"tasks": "pool.csv", "prompt": "Run: touch a", "gates": [{"name": "made", "run": "test -f {task}"}]}
        },
    )
    assert grind(project, server) == [(1, 0), (1, 1)]
    cut, _next = project.recording(project.path / GRIND).trials
    assert {call.status for call in cut.metered_calls[1:]} == {500}


def test_no_trial_counts_for_a_model_that_the_server_does_not_have(project, server):
    project.plan(
        baseline="served",
        limits={"reruns": 0},
        arms={"served": talker(server, "chat"), "other": talker(server, "chat") | {"model": "other"}},
        prices={"other": RATES},
    )
    project.run(status=3)
    metered_calls(project, server, project.results)
    assert project.reasons() == ["arm_unresolved"]
