"""A first plan, its schema, and completion."""

import json
import os
import pty
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from images.harbor_tasks import write_task
from support.project import need, need_client
from typer.testing import CliRunner

from paircost.analysis.margin import fewest_units
from paircost.cli import app
from paircost.errors import BadInputError
from paircost.plan.loading import load_plan


def init(*arguments):
    return CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (["--against", "claude-haiku-5-5"], {"model": "claude-haiku-5-5"}),
        (["--plugin", "repo"], {"plugins": ["../repo"]}),
        (["--instructions", 'my "rules".md'], {"instructions": ['../my "rules".md']}),
        (
            ["--gateway", "https://gateway.example.com"],
            {"upstream": "https://gateway.example.com", "key_env": "GATEWAY_KEY"},
        ),
        (
            ["--mcp", "python3 agent.py 'a b'"],
            {"mcp_servers": {"server": {"command": "python3", "args": ["../agent.py", "a b"]}}},
        ),
        (["--noise", "--agent", "codex"], {}),
        (["--overlay", "repo"], {"overlay": "../repo"}),
        (["--settings", "hooks.json"], {"settings": "../hooks.json"}),
        (
            ["--proxy", "python3 agent.py $PAIRCOST_PROXY_PORT"],
            {"proxy": {"command": "python3 ../agent.py $PAIRCOST_PROXY_PORT"}},
        ),
        (
            ["--mcp", "http://localhost:9/mcp", "--mcp-secret", "Authorization=AUTH"],
            {"mcp_servers": {"server": {"url": "http://localhost:9/mcp", "headers_env": {"Authorization": "AUTH"}}}},
        ),
        (
            ["--mcp", "serve", "--mcp-secret", "GITHUB_TOKEN"],
            {"mcp_servers": {"server": {"command": "serve", "args": [], "env_from": {"GITHUB_TOKEN": "GITHUB_TOKEN"}}}},
        ),
        (
            ["--provider", "bedrock", "--region", "eu-west-1", "--model", "eu.anthropic.claude-opus-5-5"],
            {"provider": "bedrock", "region": "eu-west-1", "model": "eu.anthropic.claude-opus-5-5"},
        ),
        (["--provider", "vertex", "--efforts", "high,low"], {"effort": "low"}),
    ],
)
def test_each_question_gives_two_arms_that_differ_in_one_thing(project, monkeypatch, options, difference):
    project.write('my "rules".md', "Be brief.")
    project.write("hooks.json", "{}")
    monkeypatch.chdir(project.path)
    init("study", *options)
    written = tomllib.loads((project.path / "study/plan.toml").read_text())
    baseline, other = written["arms"].values()
    assert other == baseline | difference and baseline == written["arms"][written["baseline"]]
    jsonschema.validate(written, json.loads((project.path / "study/plan.schema.json").read_text()))
    assert list(load_plan(project.path / "study").tasks) == ["edit", "log"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--noise", "--against", "x"], "Name one change"),
        (["--model", "gpt-5.5"], "Name one change"),
        (["--against", "limerick"], "There is no price for the model limerick"),
        (["--against", ""], "--against is empty"),
        (["--against", "claude-opus-5-5"], "Both arms would use"),
        (["--proxy", "my-proxy --port "], "single quotes"),
        (["--efforts", "low"], "two or more"),
        (["--cap", "nan"], "--cap is a number"),
        (["--plugin", "missing"], "there is no"),
        (["--noise", "--agent", "codex", "--workload", "logs"], "log"),
    ],
)
def test_a_plan_that_could_not_run_is_not_left_behind(tmp_path, options, said):
    with pytest.raises(BadInputError, match=said):
        init(tmp_path, *options)
    assert not (tmp_path / "plan.toml").exists()


@pytest.mark.parametrize(
    "options", [["--against", "claude-haiku-4-5,claude-sonnet-4-6"], ["--efforts", "high,medium,low"]]
)
def test_a_list_gives_a_race_that_is_long_enough_to_be_won(tmp_path, options):
    init(tmp_path, *options)
    plan = load_plan(tmp_path).plan
    assert (plan.design.stopping, len(plan.arms)) == ("race", 3)
    assert 2 * plan.design.pairs > 2 * fewest_units(10, 0.025)


def test_a_question_can_take_the_tasks_of_the_plan_that_is_there(project):
    init(project.path, "--pool", "--against", "claude-haiku-5-5")
    assert load_plan(project.path / "models.toml").plan.workloads == load_plan(project.path).plan.workloads


def test_the_placeholder_plan_passes_check_with_no_server(project):
    need("bwrap", "install bubblewrap")
    project.cli("init", "first", "--workload", "log")
    assert "small is a placeholder" in project.cli("check", "first").stdout


def test_the_tasks_keep_their_hosts_draw_and_time_limits(project):
    project.plan(design={"allow_hosts": ["a.example"], "seed": 7}, limits={"gate_timeout_s": 4000})
    init(project.path, "--pool", "--against", "claude-haiku-5-5")
    old, new = (load_plan(project.path / name).plan for name in ("plan.toml", "models.toml"))
    assert (new.design.allow_hosts, new.design.seed, new.limits.gate_timeout_s) == (["a.example"], 7, 4000)
    assert new.design.sandbox == old.design.sandbox


def test_a_plan_for_harbor_tasks_excludes_those_that_cannot_run(project):
    write_task(project, "plain")
    write_task(project, "needs[gpu]", settings="environment.gpus = 1")
    assert "needs[gpu]: `gpus`" in init(project.path / "new", "--harbor", project.path / "set").stderr
    assert [task.id for task in load_plan(project.path / "new").tasks["harbor"]] == ["plain"]


def test_an_existing_plan_is_never_overwritten(project):
    before = (project.path / "plan.toml").read_text()
    assert "already exists" in project.cli("init", status=2).stderr
    assert (project.path / "plan.toml").read_text() == before


def test_on_a_terminal_it_asks_and_the_plan_passes_check_once_there_is_a_key(project):
    need_client("claude")
    need("bwrap", "install bubblewrap")
    keyboard, terminal = pty.openpty()
    with project.start("init", "asked", stdin=terminal, stdout=terminal) as asking:
        os.write(keyboard, b"99\n1\n\nclaude-haiku-5-5\n")
        assert asking.wait(60) == 0
    for end in (keyboard, terminal):
        os.close(end)
    assert [arm.model for arm in load_plan(project.path / "asked").plan.arms.values()] == [
        "claude-opus-5-5",
        "claude-haiku-5-5",
    ]
    assert "Set ANTHROPIC_API_KEY" in project.cli("check", "asked", status=1).stderr
    project.env["ANTHROPIC_API_KEY"] = "made-up"
    project.cli("check", "asked")


def test_the_schema_catches_a_misspelt_key(project):
    validator = jsonschema.Draft202012Validator(json.loads(CliRunner().invoke(app, ["schema"]).stdout))
    assert validator.is_valid(project.data)
    assert not validator.is_valid(project.data | {"design": {"pair": 3}})


def test_the_shell_completes_commands_and_options(project):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1), "_PAIRCOST_COMPLETE": "complete_bash"}
        return subprocess.check_output([sys.executable, "-m", "paircost"], env=project.env | words, text=True).split()

    assert completions("paircost am") == ["amend"]
    assert completions("paircost run --reh") == ["--rehearse"]
