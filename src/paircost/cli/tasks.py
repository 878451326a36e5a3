"""`paircost tasks`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from paircost.errors import CheckFailedError, StoppedEarlyError
from paircost.util.printable import printable
from paircost.util.wording import pluralize


def tasks(
    repository: Annotated[Path, typer.Argument(metavar="REPO", help="A git repository. It is only read.")],
    test: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Runs the tests; {tests} in it is those of a commit. Default: a guess."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Default: REPO-tasks, beside the repository.")
    ] = None,
    prepare: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Installs the dependencies. Default: copy those that REPO has."),
    ] = None,
    test_path: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="Which paths are tests, as in .gitignore. Repeatable. Default: the usual."
        ),
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="Stop at this many tasks.")] = 50,
    commits: Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="Go back at most this far.")] = 1000,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=64, help="Commits tried at once. Default: up to 4.")
    ] = None,
    keep_marked: Annotated[
        bool, typer.Option("--keep-marked", help="Also keep tasks whose prompt is thin or gives the fix away.")
    ] = False,
    no_sandbox: Annotated[bool, typer.Option("--no-sandbox", help="Run the tests unconfined.")] = False,
) -> None:
    """Make a pool of tasks from past commits whose tests fail before them and pass after. Nothing is spent."""
    from paircost.cli.progress import ProgressDisplay
    from paircost.history.build import PoolRequest, build_pool
    from paircost.history.layout import DROPPED, MARKED, PLAN, TABLE, TASKS
    from paircost.report.blocks import Block, Paragraph, Table
    from paircost.report.render.terminal import print_blocks
    from paircost.runner.interrupts import run_until_interrupted

    request = PoolRequest(
        repository, test, out, prepare, test_path or [], count, commits, not no_sandbox, jobs, keep_marked
    )
    result = run_until_interrupted(build_pool(request, ProgressDisplay(rehearsal=False).note), "Interrupted.")
    read = len(result.kept) + len(result.dropped)
    blocks: list[Block] = [
        Paragraph(f"Kept {pluralize(len(result.kept), 'task')} from {pluralize(read, 'commit')}.", "strong")
    ]
    if reasons := Counter(each.reason for each in result.dropped).most_common():
        blocks.append(Table(["Dropped because", "Commits"], [[str(why), f"{n:,}"] for why, n in reasons]))
    print_blocks(blocks)
    if result.dropped:
        print(f"\nEach reason, with the tests' output: {result.folder / DROPPED}")
    if result.marked:
        print(f"{pluralize(len(result.marked), 'task')} in {MARKED} passed the proof, but may be unfair.")
        print(f"To use one, edit {TASKS}/ID/prompt.md and move its row to {TABLE}.")
    if result.kept:
        plan = shlex.quote(str(result.folder / PLAN))
        print(f"\nThe prompts are {result.folder / TASKS}/*/prompt.md.")
        print(f"Name your arms in the plan. Then, free of charge:\n  paircost check {plan}")
    if result.interrupted:
        kept = " The pool holds the tasks kept so far." if result.kept else ""
        raise StoppedEarlyError(f"Interrupted.{kept}")
    if not result.kept:
        gave_up = " The tests never passed, so no older commit was tried." if result.hopeless else ""
        detail = "" if result.marked else next((each.detail for each in result.dropped if each.detail), "")
        shown = "\n".join(printable(line.expandtabs(), 300) for line in detail.splitlines())
        raise CheckFailedError(f"No task was kept.{gave_up}\n{shown}".strip())
