"""`paircost demo`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from paircost.cli.run import run_and_report


def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Keep the results here, not in a temporary folder."),
    ] = None,
) -> None:
    """Rehearse a whole experiment: no key, no network, no spend."""
    from paircost.rehearsal.demo import write_demo
    from paircost.runner.experiment import RunOptions

    plan = write_demo(Path(tempfile.mkdtemp(prefix="paircost-demo-")))
    run_and_report(plan, RunOptions(out=out or plan.with_name("results"), rehearse=True))
    print(f"The plan, to copy from, is {plan}", file=sys.stderr)
