"""`paircost run`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paircost.cli.plan_options import OutOption, PlanArgument, PriorOption
from paircost.errors import BadInputError, StoppedEarlyError

if TYPE_CHECKING:
    from paircost.plan.lock import Lock
    from paircost.plan.study import Study
    from paircost.runner.experiment import RunOptions

_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1}


def run(
    plan: PlanArgument,
    out: OutOption = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Run only these workloads for now.", show_default=False)
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop within this time, such as 90s, 45m or 1h30m.")
    ] = None,
    smoke: Annotated[bool, typer.Option("--smoke", help="First try each arm's client in a short session.")] = False,
    prior_from: PriorOption = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Use the scripted provider: no key, no spend, no lock.")
    ] = False,
) -> None:
    """Run a plan, locking it first if need be. The same command resumes."""
    from paircost.runner.experiment import RunOptions

    deadline_s = None if deadline is None else _seconds(deadline)
    run_and_report(plan, RunOptions(out, only or (), deadline_s, smoke, prior_from or (), rehearse))


def run_and_report(plan: Path, options: "RunOptions") -> None:
    from paircost.cli.progress import ProgressDisplay
    from paircost.plan.study import load_study
    from paircost.runner.experiment import Experiment
    from paircost.runner.interrupts import run_until_interrupted

    experiment = Experiment(load_study(plan), options)
    folder = experiment.folder
    try:
        with ProgressDisplay(options.rehearse) as display:
            run_until_interrupted(
                experiment.run(display, _register), "Interrupted. The same command goes on from here."
            )
    except StoppedEarlyError as error:
        mark = "[rehearsal] " if options.rehearse else ""
        raise StoppedEarlyError(f"{mark}{error}\nWhat has run so far: paircost report {folder.path}") from None

    from paircost.report.build import build_report
    from paircost.report.markdown import to_markdown
    from paircost.report.terminal import print_report
    from paircost.sources.load import load_sources

    report = build_report(load_sources([folder.path]))
    folder.result_document.write_text(to_markdown(report), encoding="utf-8")
    print_report(report)
    sys.stdout.flush()
    print(f"\nThe record is in {folder.path}", file=sys.stderr)


def _register(study: "Study", lock: "Lock") -> None:
    from paircost.report.registration import register

    register(study, lock)


def _seconds(duration: str) -> float:
    part = r"(\d+(?:\.\d+)?)([hms]|$)"
    if not re.fullmatch(f"(?:{part})+", duration):
        raise BadInputError(f"--deadline takes a time such as 90s, 45m or 1h30m, not {duration!r}.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, duration))
