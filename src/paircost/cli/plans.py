"""The commands that work on a plan and spend nothing: `check`, `lock`, `amend` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer

from paircost.cli import params
from paircost.errors import CheckFailedError
from paircost.util.wording import bulleted, pluralize

_MOST_FAULTS_SHOWN = 20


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
