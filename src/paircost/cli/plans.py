"""The commands that work on a plan and spend nothing: `init`, `check`, `lock`, `amend` and `schema`."""

import math
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from paircost.cli import params
from paircost.cli.outputs import SCHEMA
from paircost.errors import BadInputError, CheckFailedError
from paircost.plan.agent_names import ClientName
from paircost.util import own_files
from paircost.util.wording import bulleted, pluralize

_ASKED = {
    "against": "The other model, or several with commas",
    "efforts": "The efforts, with commas, the present one first",
    "plugin": "The plugin's folder",
    "mcp": "The command that starts the server",
    "instructions": "The instruction file",
    "gateway": "The gateway's address",
}
_MOST_FAULTS_SHOWN = 20


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False, help="Default: here.")] = Path(),
    against: Annotated[
        list[str] | None, typer.Option(metavar="MODEL,...", help="Compare --model with this one, or race several.")
    ] = None,
    efforts: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Compare these efforts of --model, the present one first.")
    ] = None,
    plugin: Annotated[str | None, typer.Option(metavar="DIR", help="Compare with and without this plugin.")] = None,
    mcp: Annotated[str | None, typer.Option(metavar="COMMAND", help="With and without this MCP server.")] = None,
    instructions: Annotated[str | None, typer.Option(metavar="FILE", help="With and without this file.")] = None,
    gateway: Annotated[str | None, typer.Option(metavar="URL", help="Through this gateway, and direct.")] = None,
    noise: Annotated[bool, typer.Option("--noise", help="Compare an arm with itself, to measure noise.")] = False,
    agent: Annotated[ClientName | None, typer.Option(help="The client of both arms. Default: claude-code.")] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="The baseline's model.")] = None,
    workload: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A built-in workload. Repeatable. Default: edit and log.")
    ] = None,
    cap: Annotated[float, typer.Option(metavar="USD", help="The most that the experiment may spend.")] = 30,
) -> None:
    """Write DIR/plan.toml for a common question.

    With no options it asks or, with no terminal, writes a plan that rehearses with no client or key.
    """
    from paircost.analysis.decision_power import pairs_to_plan
    from paircost.plan.design import Design
    from paircost.plan.questions import PLACEHOLDER, question_about
    from paircost.plan.starter import SCHEMA_FILE, plan_text, schema_text

    path = folder / "plan.toml"
    if os.path.lexists(path):
        raise BadInputError(f"{path} already exists. Name another folder.")
    models = None if against is None else ",".join(against)
    given = {"against": models, "efforts": efforts}
    given |= {"plugin": plugin, "mcp": mcp, "instructions": instructions, "gateway": gateway}
    if empty := [kind for kind, value in given.items() if value is not None and not value.strip()]:
        raise BadInputError(f"--{empty[0]} is empty.")
    if not 0 < cap < math.inf:
        raise BadInputError("--cap is a number of dollars above 0.")
    changes = {kind: value for kind, value in given.items() if value} | ({"noise": ""} if noise else {})
    if not (changes or agent or model) and sys.stdin.isatty() and sys.stdout.isatty():
        changes, model = _ask()
    if len(changes) > 1 or (not changes and (agent or model)):
        raise BadInputError(f"Name one change to measure: {', '.join(f'--{kind}' for kind in _ASKED)} or --noise.")
    question = PLACEHOLDER
    for kind, value in changes.items():
        question = question_about(kind, value, agent or "claude-code", model, folder)
    pairs = pairs_to_plan(Design(stopping=question.stopping), question.treatments)
    _write_if_valid(path, plan_text(question, list(dict.fromkeys(workload or ("edit", "log"))), cap, pairs))
    if own_files.author_of(schema := folder / SCHEMA_FILE, SCHEMA) == "user":
        print(f"{schema} is not paircost's, and is left as it is. `paircost schema` prints that.", file=sys.stderr)
    else:
        own_files.write(schema, schema_text(), SCHEMA)
    plan = shlex.quote(str(path))
    print(f"Wrote {path}. Next, both free of charge:\n  paircost check {plan}\n  paircost run {plan} --rehearse")


def _ask() -> tuple[dict[str, str], str | None]:
    from paircost.plan.questions import USUAL_MODELS

    menu = {
        "against": "This model against that",
        "plugin": "With and without a plugin",
        "mcp": "With and without an MCP server",
        "instructions": "With and without an instruction file",
        "gateway": "Through a gateway, and direct",
        "efforts": "One model at several efforts",
        "noise": "An arm against itself, to measure noise",
        "": "Nothing yet: a plan to rehearse, with no client or key",
    }
    choices = {str(number): kind for number, kind in enumerate(menu, 1)}
    print(*(f"{number}. {menu[kind]}" for number, kind in choices.items()), sep="\n")
    while (answer := typer.prompt("What do you want to compare?", default=str(len(menu))).strip()) not in choices:
        print(f"Give a number from 1 to {len(menu)}.")
    if not (kind := choices[answer]):
        return {}, None
    model = typer.prompt("Claude Code's model", default=USUAL_MODELS["claude-code"])
    return {kind: typer.prompt(_ASKED[kind]) if kind in _ASKED else ""}, model


def _write_if_valid(path: Path, text: str) -> None:
    from paircost.plan.loading import load_plan
    from paircost.plan.lock import make_lock
    from paircost.runner.preflight.clients import check_arms

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    try:
        loaded = load_plan(path)
        check_arms(loaded)
        make_lock(loaded, {})
    except BadInputError:
        path.unlink()
        raise


def check(
    plan: params.Plan,
    prior_from: params.Prior = None,
    column: params.Column = None,
    prior_model: params.PriorModel = None,
    input_share: params.InputShare = None,
) -> None:
    """Free of charge: validate, prove the gates, start each client, forecast spend and power."""
    from paircost.cli.progress import ProgressDisplay
    from paircost.report.blocks import Heading, Paragraph
    from paircost.report.documents.clients import client_blocks
    from paircost.report.documents.planning import power_blocks
    from paircost.report.render.terminal import print_blocks
    from paircost.runner.check import check_plan
    from paircost.runner.interrupts import run_until_interrupted
    from paircost.runner.preflight.installs import load_installed
    from paircost.runner.scheduling.forecast import load_prior

    loaded = load_installed(plan)
    prior = load_prior(prior_from or (), params.source_options(column, None, prior_model, input_share))
    result = run_until_interrupted(check_plan(loaded, prior, ProgressDisplay(rehearsal=False).note), "Interrupted.")
    usd_per_pair = {name: forecast.usd_per_pair for name, forecast in result.forecasts.items()}
    passed = [Paragraph(line, "item") for line in result.passed]
    power = [] if loaded.plan.grind else power_blocks(loaded, usd_per_pair, prior)
    print_blocks([Heading(loaded.plan.name, 1), *passed, *client_blocks(loaded, result.starts), *power])
    if faults := result.faults:
        raise CheckFailedError(bulleted("The check failed:", faults, _MOST_FAULTS_SHOWN))


def lock(plan: params.Plan) -> None:
    """Pre-register a plan: fix it, its files and its prices under one hash."""
    from paircost.plan.lock import make_lock
    from paircost.report.registration import register
    from paircost.runner.preflight.clients import client_versions
    from paircost.runner.preflight.installs import load_installed
    from paircost.runner.preflight.locking import checked_lock
    from paircost.runner.preflight.screening import screen

    loaded = load_installed(plan)
    screen(loaded)
    clients = client_versions(loaded, skip_missing=True)
    if locked := checked_lock(loaded, clients):
        print(f"{loaded.path.name} is already locked, and unchanged: {locked.hash}")
        return
    locked = make_lock(loaded, clients)
    register(loaded, locked)
    print(f"Locked {loaded.path.name}: {locked.hash}")
    if loaded.left_out:
        print(loaded.left_out)
    print(f"Commit and push {loaded.lock_path.name} and {loaded.registration_path.name} before the first pair.")


def amend(
    plan: params.Plan,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the plan changes. Every report shows it.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="The results folder. Default: those of the run.")
    ] = None,
) -> None:
    """Record a change to a locked plan."""
    from paircost.record.folder import ResultsFolder
    from paircost.report.registration import register
    from paircost.runner.preflight import locking
    from paircost.runner.preflight.installs import load_installed
    from paircost.runner.preflight.screening import screen

    loaded = load_installed(plan)
    screen(loaded)
    results = ResultsFolder(out) if out else None
    lock = locking.amend(loaded, reason, results)
    register(loaded, lock)
    locking.record_amendment(loaded, lock, results)
    amendment = lock.amendments[-1]
    print(f"Amendment {len(lock.amendments)}, with {pluralize(amendment.pairs_before, 'measured pair')} on record:")
    for change in amendment.changes:
        print(f"  {change}")
    print(f"The lock is now {lock.hash}")


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    from paircost.plan.starter import schema_text

    print(schema_text(), end="")
