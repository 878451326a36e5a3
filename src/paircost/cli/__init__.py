"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import atexit
import gc
import os
import sys
from errno import EDQUOT, ENOSPC
from typing import Annotated

import typer

from paircost.cli import init, meter, plans, report, run, show, spend, tasks
from paircost.cli.outputs import open_streams
from paircost.errors import BadInputError, PaircostError, StoppedEarlyError
from paircost.util.logs import start_logging

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    spend.spend,
    run.demo,
    init.init,
    tasks.tasks,
    plans.check,
    plans.lock,
    plans.amend,
    run.run,
    run.score,
    report.report,
    report.trials,
    show.show,
    report.publish,
    report.verify,
    run.grind,
    report.ladder,
):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(meter.meter)
app.command()(plans.schema)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"paircost {version('paircost')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", help="Log each call, retry, hook, command and decision to standard error."),
    ] = False,
) -> None:
    """Does this change make my coding agent cheaper without making it worse?"""
    start_logging(verbose=verbose)
    if context.invoked_subcommand not in ("meter", "tasks"):  # whose commands inherit the environment
        os.environ.setdefault(
            "OPENBLAS_NUM_THREADS", "1"
        )  # NumPy's idle threads cost memory, and our products are small


def main() -> None:
    open_streams()
    gc.set_threshold(20_000)  # each collection stalls every stream in the meter
    atexit.register(gc.freeze)  # collecting garbage at exit would make a short report a quarter slower
    try:
        try:
            app(prog_name="paircost")
        finally:
            sys.stdout.flush()
    except PaircostError as error:
        print(f"paircost: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"paircost: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit((StoppedEarlyError if error.errno in (ENOSPC, EDQUOT) else BadInputError).exit_status)
