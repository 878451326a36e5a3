"""The command that writes a first plan."""

import glob
import math
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from paircost.cli.outputs import SCHEMA
from paircost.errors import BadInputError
from paircost.plan.agent_names import ClientName
from paircost.util import own_files

if TYPE_CHECKING:
    from paircost.plan.questions import Setup

# For each question, its line in the menu and what to ask next.
_QUESTIONS = {
    "against": ("This model against that, or against several", "The other model, or several with commas"),
    "plugin": ("With and without a plugin", "The plugin's folder"),
    "mcp": ("With and without an MCP server", "Its address, or the command that starts it"),
    "instructions": ("With and without an instruction file", "The instruction file"),
    "gateway": ("Through a gateway, and direct", "The gateway's address"),
    "noise": ("An arm against itself, to measure noise", ""),
    "efforts": ("One model at several efforts", "The efforts, with commas, the present one first"),
    "overlay": ("With a project's file changed, such as CLAUDE.md", "The folder that holds the changed files"),
    "settings": ("With and without settings or hooks", "The settings file"),
    "proxy": ("Through a local proxy, and direct", "The command that starts it on $PAIRCOST_PROXY_PORT"),
    "provider": ("On a cloud, and direct", "bedrock, vertex or foundry"),
}
_CHANGE, _ARMS, _TASKS = "The change to measure", "All arms", "The tasks"


def _option(metavar: str, text: str, panel: str = _CHANGE) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False, help="Default: here.")] = Path(),
    against: Annotated[list[str] | None, _option("MODEL,...", "Compare --model with this, or race several.")] = None,
    efforts: Annotated[str | None, _option("A,B,...", "Compare these efforts, the present one first.")] = None,
    plugin: Annotated[str | None, _option("DIR", "With and without this plugin.")] = None,
    mcp: Annotated[str | None, _option("COMMAND|URL", "With and without this MCP server.")] = None,
    mcp_secret: Annotated[
        list[str] | None, _option("[NAME=]VARIABLE", "Your variable that holds a variable or header for the server.")
    ] = None,
    instructions: Annotated[str | None, _option("FILE", "With and without these added instructions.")] = None,
    overlay: Annotated[str | None, _option("DIR", "With these files in place of the project's.")] = None,
    settings: Annotated[str | None, _option("FILE", "With and without these settings and hooks.")] = None,
    proxy: Annotated[str | None, _option("COMMAND", "Through this local proxy, and direct.")] = None,
    gateway: Annotated[str | None, _option("URL", "Through this remote gateway, and direct.")] = None,
    noise: Annotated[bool, typer.Option("--noise", help="An arm against itself.", rich_help_panel=_CHANGE)] = False,
    agent: Annotated[ClientName | None, typer.Option(help="Default: claude-code.", rich_help_panel=_ARMS)] = None,
    model: Annotated[str | None, _option("NAME", "The baseline's model.", _ARMS)] = None,
    provider: Annotated[
        str | None, _option("CLOUD", "A cloud. With no change, it faces the maker's API.", _ARMS)
    ] = None,
    region: Annotated[str | None, _option("NAME", "The cloud's region.", _ARMS)] = None,
    workload: Annotated[
        list[str] | None, _option("NAME", "A built-in workload. Repeatable. Default: edit and log.", _TASKS)
    ] = None,
    harbor: Annotated[str | None, _option("DIR", "A Harbor task, or a folder of them.", _TASKS)] = None,
    pool: Annotated[
        bool,
        typer.Option(
            "--pool",
            help="Those of DIR/plan.toml, as from `paircost tasks`. The new plan goes beside it.",
            rich_help_panel=_TASKS,
        ),
    ] = False,
    cap: Annotated[float, typer.Option(metavar="USD", help="The most that the experiment may spend.")] = 30,
) -> None:
    """Write DIR/plan.toml for a common question.

    With no options it asks or, with no terminal, writes a plan that rehearses with no client or key.
    """
    from paircost.analysis.decision_power import pairs_to_plan
    from paircost.plan.design import Design
    from paircost.plan.questions import PLACEHOLDER, Setup, question_about
    from paircost.plan.starter import SCHEMA_FILE, plan_text, schema_text

    path = folder / "plan.toml"
    if not pool:
        _refuse_existing(path, "Name another folder, or use its tasks with --pool.")
    if not 0 < cap < math.inf:
        raise BadInputError("--cap is a number of dollars above 0.")
    given = {"against": against and ",".join(against), "efforts": efforts, "plugin": plugin, "mcp": mcp}
    given |= {"instructions": instructions, "overlay": overlay, "settings": settings, "proxy": proxy}
    changes = {kind: str(value) for kind, value in (given | {"gateway": gateway}).items() if value is not None}
    if empty := [kind for kind, value in changes.items() if not value.strip()]:
        raise BadInputError(f"--{empty[0]} is empty.")
    changes |= {"noise": ""} if noise else {"provider": provider} if provider and not changes else {}
    if not (changes or agent or model) and sys.stdin.isatty() and sys.stdout.isatty():
        changes, model = _ask()
    if len(changes) > 1 or (not changes and (agent or model or region)) or (mcp_secret and not mcp):
        raise BadInputError(f"Name one change to measure: {', '.join(f'--{kind}' for kind in _QUESTIONS)}.")
    setup = Setup(folder, agent or "claude-code", model, changes.get("provider", provider), region, mcp_secret or ())
    question = next((question_about(kind, value, setup) for kind, value in changes.items()), PLACEHOLDER)
    earlier = _valid_plan(path) if pool else {}
    workloads = _workloads(setup, workload or [], harbor, earlier.get("workloads", {}))
    if pool:
        _refuse_existing(path := folder / f"{question.name}.toml", "Rename it, or edit it.")
    pairs = pairs_to_plan(Design(stopping=question.stopping), question.treatments)
    _write_if_valid(path, plan_text(question, workloads, cap, pairs, earlier))
    if own_files.author_of(schema := folder / SCHEMA_FILE, SCHEMA) == "user":
        print(f"{schema} is not paircost's, and is left as it is. `paircost schema` prints that.", file=sys.stderr)
    else:
        own_files.write(schema, schema_text(), SCHEMA)
    plan = shlex.quote(str(path))
    print(f"Wrote {path}. Next, both free of charge:\n  paircost check {plan}\n  paircost run {plan} --rehearse")


def _refuse_existing(path: Path, advice: str) -> None:
    if os.path.lexists(path):
        raise BadInputError(f"{path} already exists. {advice}")


def _valid_plan(path: Path) -> dict[str, Any]:
    from paircost.plan.schema import Plan
    from paircost.util.toml_file import read_toml, validated

    validated(Plan, written := read_toml(path), path)
    return written


def _workloads(setup: "Setup", builtins: list[str], harbor: str | None, workloads: dict[str, Any]) -> dict[str, Any]:
    from paircost.plan.harbor_pool import listed, unsupported_tasks

    if harbor:
        if refused := unsupported_tasks("workloads.harbor", Path.cwd(), harbor):
            print(listed("paircost cannot run these tasks, so the plan excludes them.", refused), file=sys.stderr)
        excluded = {"exclude": list(map(glob.escape, refused))} if refused else {}
        workloads = workloads | {"harbor": {"harbor": setup.from_plan(harbor), **excluded}}
    return workloads | {name: {"builtin": name} for name in builtins or (() if workloads else ("edit", "log"))}


def _ask() -> tuple[dict[str, str], str | None]:
    from paircost.plan.questions import USUAL_MODELS

    menu = _QUESTIONS | {"": ("Nothing yet: a plan to rehearse, with no client or key", "")}
    choices = {str(number): kind for number, kind in enumerate(menu, 1)}
    print(*(f"{number}. {menu[kind][0]}" for number, kind in choices.items()), sep="\n")
    while (answer := typer.prompt("What do you want to compare?", default=str(len(menu))).strip()) not in choices:
        print(f"Give a number from 1 to {len(menu)}.")
    if not (kind := choices[answer]):
        return {}, None
    model = typer.prompt("Claude Code's model", default=USUAL_MODELS["claude-code"])
    return {kind: typer.prompt(menu[kind][1]) if menu[kind][1] else ""}, model


def _write_if_valid(path: Path, text: str) -> None:
    from paircost.plan.loading import load_plan
    from paircost.plan.lock import make_lock
    from paircost.runner.preflight.clients import check_arms

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    try:
        loaded = load_plan(path)
        check_arms(loaded)
        if not any(task.image for tasks in loaded.tasks.values() for task in tasks):  # a lock would build them
            make_lock(loaded, {})
    except BadInputError:
        path.unlink()
        raise
