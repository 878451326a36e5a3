"""The argument and options of the commands that take a plan."""

from pathlib import Path
from typing import Annotated

import typer

PlanArgument = Annotated[Path, typer.Argument(metavar="PLAN", help="The plan's TOML file.")]
OutOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="The results folder. Default: results/NAME, beside the plan."),
]
PriorOption = Annotated[
    list[Path] | None,
    typer.Option("--prior-from", metavar="SOURCE", help="Earlier results to forecast from. Repeatable."),
]
