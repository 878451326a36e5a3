"""The manual's plans, probes, query and links work as written."""

import re
import shlex
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import pytest
from aiohttp import web
from support.project import need
from support.upstream import message
from typer.main import get_command

from paircost.cli import app
from paircost.plan.ladder import Ladder
from paircost.plan.schema import Plan

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "paircost"
PAGES = sorted(
    page for place in ("*", "docs/*", "benchmarks/*", "examples/*/README") for page in ROOT.glob(f"{place}.md")
)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_plans_are_valid_and_links_lead_somewhere(page):
    whole = tomllib.loads(blocks("docs/plan.md", "toml")[0])
    for block in blocks(page, "toml"):
        part = tomllib.loads(block)
        if "rungs" in part:
            assert Ladder.model_validate(part).rungs
            continue
        default = {"agent": "claude-code", "model": "any"}
        arms = {"arms": whole["arms"] | {name: default | arm for name, arm in part.get("arms", {}).items()}}
        assert Plan.model_validate(whole | part | arms).workloads
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_exists_and_takes_the_options_shown(page):
    commands = get_command(app).commands
    text = re.sub(r"\\\n", "", "".join(blocks(page, "sh")))
    shown = re.findall(r"(?m)^(?:\w+=\S+ )*paircost (\w+)(.*)", text) + re.findall(
        r"`paircost (\w+)([^`]*)`", page.read_text()
    )
    for name, rest in shown:
        known = {option for parameter in commands[name].params for option in parameter.opts} | {"--help"}
        words = takewhile(lambda word: word not in ("--", "|", ">", "&&"), shlex.split(rest, comments=True))
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, (name, rest)


def test_the_paths_and_names_that_contributors_are_given_exist():
    words = set(re.findall(r"`([\w./-]+)`", (ROOT / "CONTRIBUTING.md").read_text()))
    paths = {word for word in words if re.search(r"/|\.(py|toml)$", word)}
    assert paths and not {path for path in paths if not ((ROOT / path).exists() or (SOURCE / path).exists())}
    source = "\n".join(file.read_text() for file in SOURCE.rglob("*.py"))
    defined = set(re.findall(r"(?m)^ *(?:class |def |(?=\w+(?::| =)))(\w+)", source))
    assert {word for word in words - paths if re.search("[A-Z_]", word)} - {"None"} <= defined


def test_the_layers_shown_are_those_of_the_import_contract():
    rows = re.search(r"(?s)\| Layer \|.*?\n\n", (ROOT / "CONTRIBUTING.md").read_text())[0].splitlines()[2:-1]
    shown = [" | ".join(re.findall(r"`(\w+)", row.split("|")[1])) for row in rows]
    contract, *_ = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    assert shown == contract["layers"]


@pytest.mark.parametrize(
    ("tokens", "solves", "pairs", "passes"),
    [
        (900, True, 5, True),
        (1000, True, 5, True),
        (900, True, 3, False),
        (2000, True, 3, False),
        (500, False, 3, False),
    ],
)
def test_the_ci_recipe_passes_only_what_is_shown_to_be_no_dearer_and_no_worse(project, tokens, solves, pairs, passes):
    need("jq", "install it with the system's package manager")
    project.upstream.answer_calls(
        lambda n, seen: message(input_tokens=n + (tokens if seen.json["arm"] == "new" else 1000), output_tokens=0)
    )
    project.agent(f"call(); (ARM == 'plain' or {solves}) and solve()")
    project.plan(design={"pairs": pairs, "success_margin_pct": 50, "equivalence_margin_pct": 15})
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    assert (probe(project, blocks("docs/ci.md", "sh")[0]) is not None) == passes
    assert "Cost per trial" in (project.path / "cost.md").read_text()


def test_the_query_recomputes_the_means(project):
    project.run()
    with closing(sqlite3.connect(project.results / "record.sqlite")) as record:
        rows = record.execute(blocks("docs/record.md", "sql")[0]).fetchall()
    assert rows == [("fix", "new", 2, 0.003), ("fix", "plain", 2, 0.003)]


def probe(project, script):
    done = subprocess.run(["sh", "-c", script], cwd=project.path, env=project.env, capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else None


def test_the_github_probe_skips_a_deployment_that_has_not_succeeded(project):
    need("jq", "install it with the system's package manager")
    project.git("init", "../gateway")
    project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
    project.write(
        "../bin/gh",
        """#!/bin/sh
        case $2 in
          *production) echo '[{"id": 8}, {"id": 7}]' ;;
          */8/statuses) echo '[{"state": "in_progress"}]' ;;
          */7/statuses) echo '[{"state": "success"}, {"state": "in_progress"}]' ;;
          */7) echo '{"id": 7, "sha": "abc1234"}' ;;
        esac | jq -r "$4"
        """,
    )
    assert probe(project, blocks("docs/gateways.md", "sh")[0]) == "abc1234\n7\n"


def test_the_http_probe_fails_unless_it_has_both_fields(project):
    for program in ("jq", "curl"):
        need(program, "install it with the system's package manager")
    answers = iter([{"commit": "abc1234", "deployment": "d1"}, {"deployment": "d1"}])

    async def version(_request, _seen):
        return web.json_response(next(answers))

    project.upstream.answer = version
    script = blocks("docs/gateways.md", "sh")[1].replace("https://gateway.example.com", project.upstream.url)
    assert [probe(project, script), probe(project, script)] == ["abc1234\nd1\n", None]
