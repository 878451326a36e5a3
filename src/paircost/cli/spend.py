"""`paircost spend`."""

import json
import os
import re
import shlex
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paircost.cli import params
from paircost.cli.outputs import SCHEMA, HtmlOption, check_destinations, write_page
from paircost.errors import BadInputError
from paircost.util import own_files
from paircost.util.printable import printable
from paircost.util.wording import join_truncated, suggest

if TYPE_CHECKING:
    from paircost.pricing.card import PriceCard
    from paircost.report.documents.spend import SpendReport
    from paircost.sources.sessions.lines import Reading

By = Literal["source", "project", "model", "day", "week", "month", "session"]
_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}


def spend(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]", help="Claude Code's or Codex's logs, or a results folder. Default: your own logs."
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only calls from this date (2026-12-01) or age (12h, 7d, 4w).")
    ] = None,
    by: Annotated[By | None, typer.Option(help="Print this one table.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    html: HtmlOption = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write the experiment that tests a lever.")
    ] = None,
    lever: Annotated[str | None, typer.Option(metavar="NAME", help="The lever for --plan. Default: the first.")] = None,
    prices: params.Prices = None,
) -> None:
    """Show where your agents' dollars went, and what might save some. It only reads, and needs no key."""
    from paircost.report.documents.spend import one_screen, spend_as_json, table_by
    from paircost.sources.price_file import read_price_file
    from paircost.sources.sessions.lines import Reading

    if lever and not plan:
        raise BadInputError("--lever chooses what --plan DIR tests. Give both.")
    check_destinations({"--html": (html, own_files.PAGE)}, [*(paths or ()), prices])
    reading = Reading(_moment(since) if since is not None else 0)
    cards = read_price_file(prices).cards if prices else {}
    report = _read(paths or [], reading, cards)
    written = plan and _write_plan(plan, lever, report, reading, cards)
    if as_json:
        print(json.dumps(spend_as_json(report), indent=2))
    elif not report.spend.sessions:
        print(f"No model calls{f' since {printable(since)}' if since else ''} in these logs.")
    else:
        from paircost.report.model import REHEARSAL_MARK
        from paircost.report.render.terminal import print_blocks

        print_blocks([REHEARSAL_MARK] * report.rehearsal + (table_by(report, by) if by else one_screen(report)))
    sys.stdout.flush()
    if html:
        from paircost.report.render.html.spend import spend_to_html

        write_page(html, spend_to_html(report))
        print("It names projects, files and programs: read it before you share it.", file=sys.stderr)
    if written:
        print(written, file=sys.stderr)


def _moment(since: str) -> float:
    if age := re.fullmatch(r"(\d{1,5})([hdw])", since):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(since).timestamp()
    except (ValueError, OverflowError):
        raise BadInputError(f"--since takes a date such as 2026-12-01 or an age such as 7d, not {since!r}.") from None


def _read(paths: list[Path], reading: "Reading", cards: "dict[str, PriceCard]") -> "SpendReport":
    from paircost.analysis.spend.gaps import gaps_in
    from paircost.analysis.spend.levers import ranked_levers
    from paircost.analysis.spend.rates import RateBook
    from paircost.analysis.spend.summary import summarise
    from paircost.report.documents.spend import SpendReport
    from paircost.sources.sessions.find import find_logs, own_log_folders, read_logs

    if any((path / "record.sqlite").is_file() for path in paths):
        if cards:
            raise BadInputError("--prices is for logs. A results folder keeps the prices at which it was metered.")
        return _read_trials(paths, reading.since)
    places = paths or own_log_folders(os.environ)
    if not (logs := find_logs(paths or filter(Path.is_dir, places), reading)):
        where = join_truncated(printable(str(place), 200) for place in reading.unreadable_files or places)
        if reading.unreadable_files:
            raise BadInputError(f"Cannot read {where}.")
        raise BadInputError(f"Found no session logs of Claude Code or Codex, and no run's record, in {where}.")
    book = RateBook(cards)
    spent = summarise(read_logs(logs, reading), book)
    return SpendReport(spent, ranked_levers(spent, book), gaps_in(reading, book))


def _read_trials(folders: list[Path], since: float) -> "SpendReport":
    from paircost.analysis.spend.levers import ranked_levers
    from paircost.analysis.spend.rates import RateBook
    from paircost.analysis.spend.summary import summarise
    from paircost.record.folder import ResultsFolder
    from paircost.record.recording import open_recording
    from paircost.report.documents.spend import SpendReport
    from paircost.sources.trial_conversations import trial_conversations

    if len(folders) > 1:
        raise BadInputError("Name a results folder on its own.")
    with open_recording(ResultsFolder(folders[0])) as recording:
        rehearsal = recording.rehearsal
    conversations, cards = trial_conversations(folders[0])
    spent = summarise((each.since(since) for each in conversations), book := RateBook(cards))
    return SpendReport(spent, ranked_levers(spent, book), of_trials=True, rehearsal=rehearsal)


def _write_plan(
    folder: Path, name: str | None, report: "SpendReport", reading: "Reading", cards: "dict[str, PriceCard]"
) -> str:
    """Write a lever's experiment, and return what to tell the user."""
    from paircost.analysis.spend.context import TRIMMED_TO_TOKENS
    from paircost.plan import lever_plans
    from paircost.plan.starter import SCHEMA_FILE, schema_text

    levers = {lever.name: lever for lever in report.levers}
    if not levers:
        raise BadInputError("--plan: no lever would save anything here. `paircost init` writes a plan for any change.")
    if (lever := levers.get(name or next(iter(levers)))) is None:
        raise BadInputError(f"--lever: there is no lever {name!r} here. {suggest(name or '', levers)}")
    match lever.kind:
        case "model":
            change = lever_plans.smaller_model(lever.subject)
        case "cache-ttl":
            change = lever_plans.cache_lifetime(lever.subject, lever.calls_per_pause)
        case "trim":
            change = lever_plans.trimmed_results(lever.subject, TRIMMED_TO_TOKENS)
        case "drop-mcp" if lever.subject in reading.mcp_tools:
            change = lever_plans.without_server(lever.subject, reading.mcp_tools[lever.subject].values())
        case "drop-mcp":
            raise BadInputError("--plan: to test that, copy the run's own plan, and add an arm without the server.")
    files = lever_plans.plan_files(lever.name, lever.client, lever.model, change, cards)
    if taken := [folder / file for file in files if os.path.lexists(folder / file)]:
        raise BadInputError(f"{taken[0]} already exists. Name another folder.")
    for file, text in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, encoding="utf-8")
    if own_files.author_of(folder / SCHEMA_FILE, SCHEMA) != "user":
        own_files.write(folder / SCHEMA_FILE, schema_text(), SCHEMA)
    plan = shlex.quote(str(folder / "plan.toml"))
    return (
        f"Wrote {plan}, which tests {printable(lever.name)}. Next, both free of charge:\n"
        f"  paircost check {plan}\n  paircost run {plan} --rehearse"
    )
