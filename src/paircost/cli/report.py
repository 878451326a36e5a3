"""The commands that read results: `report`, `trials`, `ladder`, `publish` and `verify`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from paircost.cli import params
from paircost.cli.outputs import LADDER, HtmlOption, check_destinations, write_page
from paircost.cli.run import print_status
from paircost.errors import BadInputError, CheckFailedError
from paircost.util import own_files
from paircost.util.own_files import MARKDOWN, PAGE
from paircost.util.printable import printable
from paircost.util.wording import bulleted

_MOST_FINDINGS_SHOWN = 10


def report(
    sources: params.Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with numbers unrounded.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Print every table and finding, and the method.")] = False,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the report as Markdown.")
    ] = None,
    quotes: Annotated[
        bool, typer.Option("--quotes", help="In the Markdown, also quote errors, prompts and other text from the run.")
    ] = False,
    html: HtmlOption = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if harm is shown, or on another finding against an arm.")
    ] = False,
    baseline: Annotated[str | None, typer.Option(metavar="ARM", help="The arm that the others face.")] = None,
    interval: Annotated[
        Literal["ratio", "paired-t"] | None, typer.Option(help="The interval. Default: the plan's, else ratio.")
    ] = None,
    stopping: Annotated[
        Literal["fixed", "sequential", "race"] | None,
        typer.Option(help="Replay the pairs in order, and stop as this rule would. Default: the plan's."),
    ] = None,
    success_rule: Annotated[
        Literal["margin", "any-lower"] | None,
        typer.Option(help="`any-lower` holds any lower success rate against an arm. Default: the plan's, else margin."),
    ] = None,
    success_margin: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="The points of success rate that an arm may lose. Default: 10."),
    ] = None,
    equivalence_margin: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="A change too small to matter.")
    ] = None,
    metric: Annotated[Literal["cost", "tokens", "turns", "time"], typer.Option(help="What to compare.")] = "cost",
    arm: params.Arm = None,
    column: params.Column = None,
    prices: params.Prices = None,
    model: params.Model = None,
    input_share: params.InputShare = None,
) -> None:
    """Compare each arm with the baseline: cost, success and a decision."""
    from paircost.analysis.analyse import Choices
    from paircost.record.folder import ResultsFolder
    from paircost.report.build import build_report
    from paircost.report.documents.grind import GrindReport
    from paircost.report.render.markdown import to_markdown
    from paircost.report.render.terminal import print_report
    from paircost.sources.load import load_sources

    check_destinations({"--markdown": (markdown, MARKDOWN), "--html": (html, PAGE)}, [*sources, prices])
    if any(ResultsFolder(source).holds_grind() for source in sources):
        if len(sources) > 1 or markdown or strict:
            raise BadInputError(
                "A grind has no pairs to compare. `report` shows its status: as text, --json or --html."
            )
        status = GrindReport(ResultsFolder(sources[0]))
        if html:
            from paircost.report.render.html import grind_to_html

            write_page(html, grind_to_html(status, load_sources(sources)), private=True)
        print_status(status, as_json)
        return
    options = params.source_options(column, prices, model, input_share, arm).for_metric(metric)
    frame = load_sources(sources, options)
    choices = Choices(baseline, interval, stopping, success_margin, equivalence_margin, metric, success_rule)
    built = build_report(frame, choices)
    if markdown:
        own_files.write(markdown, to_markdown(built, quotes=quotes), MARKDOWN)
    if html:
        from paircost.report.render.html import to_html

        write_page(html, to_html(built, frame), private=bool(frame.recording and frame.recording.folder))
    if as_json:
        json.dump(built.as_json(), sys.stdout, indent=2, allow_nan=False)  # a large one would double the memory
        print()
    else:
        print_report(built, full=full)
    if strict and (against := built.against_treatment):
        lines = [printable(f"{finding.kind}: {finding.message}", 500) for finding in against]
        raise CheckFailedError(bulleted("The report has findings against the treatment:", lines, _MOST_FINDINGS_SHOWN))


def trials(
    sources: params.Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list with every field.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a CSV table with every field.")] = False,
    arm: params.Arm = None,
    column: params.Column = None,
    prices: params.Prices = None,
    model: params.Model = None,
    input_share: params.InputShare = None,
) -> None:
    """List every trial, warm-ups and invalid attempts included."""
    from paircost.report.documents.listing import write_listing
    from paircost.sources.export import write_csv, write_json
    from paircost.sources.load import load_sources

    if as_json and as_csv:
        raise BadInputError("Choose one of --json and --csv.")
    frame = load_sources(sources, params.source_options(column, prices, model, input_share, arm))
    write = write_json if as_json else write_csv if as_csv else write_listing
    write(frame, sys.stdout)
    for finding in frame.findings:
        print(finding.message, file=sys.stderr)


def ladder(
    sources: params.Sources,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns that are known before a run, and may decide where a task starts."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="The success rate to reach, as 90% or 0.9. Default: the best single arm's."),
    ] = None,
    gate_cost: Annotated[float, typer.Option(metavar="USD", help="What it costs to judge one try.")] = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the ladder to this file.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fit nothing: give this ladder's result on SOURCE.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with numbers unrounded.")] = False,
    html: HtmlOption = None,
    arm: params.Arm = None,
    column: params.Column = None,
    prices: params.Prices = None,
    model: params.Model = None,
    input_share: params.InputShare = None,
) -> None:
    """Find the order of arms with the lowest cost per success."""
    from paircost.analysis.ladder import result as fitting
    from paircost.plan.ladder import ladder_text, read_ladder
    from paircost.report.documents.ladder import ladder_blocks, ladder_json
    from paircost.report.model import REHEARSAL
    from paircost.report.render.terminal import print_blocks
    from paircost.sources.load import load_sources

    names = [name.strip() for listed in features or [] for name in listed.split(",") if name.strip()]
    rate = None if target is None else _rate(target)
    if replay and (names or save):
        raise BadInputError("--replay fits nothing, so it takes neither --features nor --save.")
    check_destinations({"--save": (save, LADDER), "--html": (html, PAGE)}, [*sources, replay, prices])
    given = read_ladder(replay) if replay else None
    frame = load_sources(sources, params.source_options(column, prices, model, input_share, arm))
    result = fitting.replay(frame, given, rate, gate_cost) if given else fitting.fit(frame, names, rate, gate_cost)
    if save and not result.out_of_reach:
        own_files.write(save, f"# {REHEARSAL}\n" * frame.rehearsal + ladder_text(result.ladder), LADDER)
        print(f"Saved {save}.", file=sys.stderr)
    if html:
        from paircost.report.render.html import ladder_to_html

        write_page(html, ladder_to_html(frame, result))
    if as_json:
        print(json.dumps(ladder_json(frame, result), indent=2, allow_nan=False))
    else:
        print_blocks(ladder_blocks(frame, result))
    if result.out_of_reach:
        raise CheckFailedError(f"No ladder reaches the target of {target}.{' Nothing was saved.' * bool(save)}")
    if given and rate is not None and not result.target_met:
        raise CheckFailedError(f"{replay} is not shown to reach the target of {target}.")


def _rate(text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number <= 100:
        raise BadInputError(f"--target is a success rate, such as 90% or 0.9, not {text!r}.")
    return number / 100 if number > 1 or "%" in text else number


def publish(
    results: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A new folder, or a bundle to replace.")],
    plan_text: Annotated[
        bool,
        typer.Option("--plan-text", help="Also publish the plan's prompts, commands, hosts, paths and pool columns."),
    ] = False,
) -> None:
    """Write an evidence folder that anyone can check, with no prompts, transcripts, hosts, paths or keys."""
    from paircost.evidence.publish import publish
    from paircost.evidence.summary import published_blocks
    from paircost.report.render.terminal import print_blocks

    print_blocks(published_blocks(publish(results, bundle, plan_text=plan_text)))


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `paircost publish` wrote.")],
    registered: Annotated[
        str | None,
        typer.Option(metavar="HASH|FILE", help="The pre-registered hash, or the .prereg.md or .lock.json that has it."),
    ] = None,
) -> None:
    """Recompute a bundle's claims from its tokens and its plan, offline."""
    from paircost.evidence.summary import verified_blocks
    from paircost.evidence.verify import verify
    from paircost.report.render.terminal import print_blocks

    print_blocks(verified_blocks(verify(bundle, registered)))
