"""The commands that write a results folder: `run`, `demo`, `score` and `grind`."""

import json
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paircost.cli import params
from paircost.cli.outputs import write_beside_users
from paircost.errors import BadInputError, PaircostError, StoppedEarlyError
from paircost.util.own_files import MARKDOWN
from paircost.util.wording import pluralize

if TYPE_CHECKING:
    from paircost.record.folder import ResultsFolder
    from paircost.report.documents.grind import GrindReport
    from paircost.report.model import Report
    from paircost.runner.experiment import RunOptions

_SCORE_WORDS = {True: "success", False: "failure", None: "unscored"}


def run(
    plan: params.Plan,
    out: params.Out = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Run only these workloads for now.", show_default=False)
    ] = None,
    deadline: params.Deadline = None,
    smoke: Annotated[bool, typer.Option("--smoke", help="First try each arm's client in a short session.")] = False,
    prior_from: params.Prior = None,
    column: params.Column = None,
    prior_model: params.PriorModel = None,
    input_share: params.InputShare = None,
    rehearse: params.Rehearse = False,
    cluster: params.Cluster = None,
    new_run: params.NewRun = False,
) -> None:
    """Run a plan, locking it first if need be. The same command resumes."""
    from paircost.runner.experiment import RunOptions
    from paircost.runner.scheduling.forecast import load_prior

    prior = load_prior(prior_from or (), params.source_options(column, None, prior_model, input_share))
    options = RunOptions(out, only or (), params.seconds(deadline), smoke, prior, rehearse, cluster, new_run)
    run_and_report(plan, options)


def run_and_report(plan: Path, options: "RunOptions") -> None:
    from paircost.cli.progress import ProgressDisplay
    from paircost.report.registration import register
    from paircost.report.render.terminal import print_report
    from paircost.runner.experiment import Experiment
    from paircost.runner.interrupts import INTERRUPTED, run_until_interrupted
    from paircost.runner.preflight.installs import load_installed

    experiment = Experiment(load_installed(plan), options)
    folder = experiment.folder
    try:
        with ProgressDisplay(options.rehearse) as display:
            run_until_interrupted(experiment.run(display, register), INTERRUPTED)
    except StoppedEarlyError as error:
        mark = "[rehearsal] " if options.rehearse else ""
        so_far = f"\nWhat has run so far: paircost report {folder.path}" if folder.has_trials else ""
        raise StoppedEarlyError(f"{mark}{error}{so_far}") from None

    print_report(write_result(folder), full=False)
    sys.stdout.flush()
    print(f"\nThe record is in {folder.path}", file=sys.stderr)


def write_result(folder: "ResultsFolder") -> "Report":
    """Write the folder's `result.md`, and return its report."""
    from paircost.report.build import build_report
    from paircost.report.render.markdown import to_markdown
    from paircost.sources.load import load_sources

    report = build_report(load_sources([folder.path]))
    write_beside_users(folder.result_document, to_markdown(report, whole=True), MARKDOWN)
    return report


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


def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="The plan, if it has moved.")] = None,
    unscored: Annotated[bool, typer.Option("--unscored", help="Only the trials whose gates broke.")] = False,
) -> None:
    """Run the gates again on what the trials left. Earlier scores are kept, and nothing is spent."""
    from paircost.cli.progress import ProgressDisplay
    from paircost.record.folder import ResultsFolder
    from paircost.report.blocks import Block, Paragraph, Table
    from paircost.report.model import REHEARSAL
    from paircost.report.render.terminal import print_blocks
    from paircost.runner.interrupts import run_until_interrupted
    from paircost.runner.rescoring import rescore

    results = ResultsFolder(folder)
    work = rescore(results, plan, unscored, ProgressDisplay(rehearsal=False).note)
    scored = run_until_interrupted(work, "Interrupted. Run the same command, to score every trial alike.")
    changed = sorted(
        (each.workload, each.pair, each.arm, _SCORE_WORDS[each.before], _SCORE_WORDS[each.success])
        for each in scored
        if each.success != each.before
    )
    blocks: list[Block] = [Paragraph(REHEARSAL, "strong")] if write_result(results).rehearsal else []
    blocks.append(Paragraph(f"Scored {pluralize(len(scored), 'trial')} again, and {len(changed):,} changed."))
    if broken := sum(each.success is None for each in scored):
        blocks.append(Paragraph(f"A gate broke on {pluralize(broken, 'trial')}. Mend it, then use --unscored."))
    if changed:
        blocks.append(Table(["Workload", "Pair", "Arm", "Was", "Is"], [list(map(str, row)) for row in changed], 5))
    print_blocks(blocks)


def grind(
    plan: params.Plan,
    ladder: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: the plan's, else its arms in the order listed.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Default: results/NAME-grind, beside the plan."),
    ] = None,
    deadline: params.Deadline = None,
    rehearse: params.Rehearse = False,
    cluster: params.Cluster = None,
    new_run: params.NewRun = False,
    watch: Annotated[bool, typer.Option("--watch", help="When the pool is done, wait for new tasks.")] = False,
    retry: Annotated[
        list[str] | None, typer.Option(metavar="TASK", help="Feed a task of the backlog back in. Repeatable.")
    ] = None,
    retry_all: Annotated[bool, typer.Option("--retry-all", help="Feed the whole backlog back in.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Only show where the grind stands.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the status as JSON.")] = False,
) -> None:
    """Work through a task pool with a ladder, and bank what the gates accept. The same command resumes."""
    from paircost.cli.progress import ProgressDisplay
    from paircost.grind.run import GrindOptions, grind, refuse_others_files
    from paircost.plan.loading import load_plan
    from paircost.record.folder import ResultsFolder
    from paircost.report.documents.grind import GrindReport
    from paircost.runner.interrupts import INTERRUPTED, run_until_interrupted
    from paircost.runner.preflight.installs import load_installed

    loaded = load_plan(plan) if status else load_installed(plan)
    folder = ResultsFolder(out or (loaded.new_rehearsal() if rehearse and not status else loaded.default_grind))
    if status:
        if not folder.holds_grind():
            raise BadInputError(f"There is no grind in {folder.path}.")
        print_status(GrindReport(folder), as_json)
        return
    refuse_others_files(folder)
    options = GrindOptions(
        ladder, params.seconds(deadline), rehearse, watch, () if retry_all else retry, cluster, new_run
    )
    stopped = None
    try:
        with ProgressDisplay(rehearse) as display:
            run_until_interrupted(grind(loaded, folder, options, display), INTERRUPTED)
    except PaircostError as error:
        stopped = error
    if folder.holds_grind():
        report = GrindReport(folder)
        pools = [
            (loaded.folder / each.tasks).expanduser().resolve() for each in loaded.plan.workloads.values() if each.tasks
        ]
        if (backlog := report.write_backlog(pools)) != folder.backlog:
            print(f"{folder.backlog} is yours, so the backlog is in {backlog}", file=sys.stderr)
        if stopped is None or isinstance(stopped, StoppedEarlyError):
            print_status(report, as_json)
    if stopped:
        raise stopped


def print_status(report: "GrindReport", as_json: bool) -> None:
    from paircost.report.render.terminal import print_blocks

    if as_json:
        print(json.dumps(report.as_json(), indent=2))
        return
    print_blocks(report.blocks())
    sys.stdout.flush()
    print(f"\nThe record is in {report.folder.path}", file=sys.stderr)
    if command := report.fetch_command():
        print(f"To get the banked work as a branch: {command}", file=sys.stderr)
