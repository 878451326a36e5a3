"""One frame from whatever the user names: telling what kind of source each path is, reading it, and joining them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paircost.errors import BadInputError
from paircost.finding import Finding
from paircost.record.folder import ResultsFolder
from paircost.record.recording import open_recording
from paircost.sources.arm_names import as_arm, check_arm_options, source_names, tell_arms_apart, told_apart
from paircost.sources.bundle.files import is_bundle
from paircost.sources.bundle.layout import BundleFolder
from paircost.sources.bundle.read import read_bundle
from paircost.sources.frame import TrialFrame
from paircost.sources.harnesses import harbor, inspect_ai, promptfoo
from paircost.sources.harnesses.trials import HarnessResults, harness_frame
from paircost.sources.notes import doubtful_rows, gaps, nothing_in_common
from paircost.sources.options import SourceOptions
from paircost.sources.pairing import paired
from paircost.sources.price_file import PriceFile, read_price_file
from paircost.sources.recorded import frame_of, refuse_two_price_lists
from paircost.sources.tables.headers import check_names, expected_headers, is_label, is_measure
from paircost.sources.tables.nested import nested_table
from paircost.sources.tables.table import table_trials
from paircost.sources.tokens.costs import price_tokens
from paircost.tabular.files import as_text, parse_json, read_bytes
from paircost.tabular.reader import is_text, parse_tables
from paircost.tabular.table import TextTable, header_key
from paircost.util.printable import printable
from paircost.util.wording import join_truncated

_log = logging.getLogger(__name__)
_DEFAULTS = SourceOptions()
_HARBOR_RESULT = "result.json"


class TrialTable(NamedTuple):
    """A table that holds trials."""

    table: TextTable
    findings: list[Finding]  # on what else its file holds


Source = ResultsFolder | BundleFolder | TrialTable | HarnessResults


def load_sources(paths: Sequence[Path], options: SourceOptions = _DEFAULTS) -> TrialFrame:
    """The trials of results folders, bundles, tables and other harnesses' results, paired across all of them."""
    return as_one_frame(_read_parts(paths, options), options)


def as_one_frame(parts: list[TrialFrame], options: SourceOptions = _DEFAULTS) -> TrialFrame:
    """Join and pair the frames of several sources, with findings on the rows that cannot be compared."""
    parts = [_marked_if_repriced(part) for part in parts]
    _refuse_mixed_rehearsal(parts)
    frame = parts[0] if len(parts) == 1 and parts[0].recording else _joined(parts)
    is_race = frame.registration is not None and frame.registration.design.stopping == "race"
    findings = [*_estimates(frame, options), *frame.findings, *gaps(frame.columns, options.needs_cost, is_race)]
    if not any(part.registration for part in parts):
        findings += doubtful_rows(frame.columns)
    _log.info("Read %d trials from %s", len(frame), frame.name)
    return replace(frame, findings=list(dict.fromkeys(findings)))


def _joined(parts: list[TrialFrame]) -> TrialFrame:
    refuse_two_price_lists(parts)
    columns, findings = paired([part.columns for part in parts])
    return TrialFrame(
        columns,
        join_truncated(dict.fromkeys(part.name for part in parts), 3),
        parts[0].rehearsal,
        [*(finding for part in parts for finding in part.findings), *findings, *nothing_in_common(columns)],
        exported_plan=parts[0].exported_plan if len(parts) == 1 else None,
        joined_runs=[part for part in parts if part.registration and len(parts) > 1],
    )


def _read_parts(paths: Sequence[Path], options: SourceOptions) -> list[TrialFrame]:
    if not paths:
        raise BadInputError("Name at least one source of results.")
    if options.input_share is not None and not 0 <= options.input_share <= 1:
        raise BadInputError(f"--input-share is from 0 to 1, such as 0.35 for 35%, not {options.input_share:g}.")
    check_names(options.columns)
    check_arm_options(options.arms, paths)
    prices = read_price_file(options.prices) if options.prices else None
    opened = [open_source(path, options) for path in paths]
    every = [source for own in opened for source in own]
    for together in opened if options.arms else [every]:
        tell_arms_apart([source for source in together if isinstance(source, HarnessResults)])
    tables = [source.table.path for source in every if isinstance(source, TrialTable)]
    names = source_names(tables) if len(every) > 1 or options.arms else {}
    sources = [[_read(source, options, prices, _arm_of(source, own, names)) for source in own] for own in opened]
    if prices:
        prices.refuse_if_unused()
    if options.arms:
        sources = list(map(as_arm, sources, options.arms, paths))
    elif options.needs_two_arms:
        sources = told_apart(sources, paths)
    return [part for parts in sources for part in parts]


def _arm_of(source: Source, beside: list[Source], names: dict[Path, str]) -> str | None:
    """Return the arm of a table that has no `arm` column: among several sources, its sheet's or file's name."""
    if not isinstance(source, TrialTable):
        return None
    return source.table.sheet if len(beside) > 1 else names.get(source.table.path)


def _read(source: Source, options: SourceOptions, prices: PriceFile | None, arm: str | None) -> TrialFrame:
    if isinstance(source, ResultsFolder):
        with open_recording(source) as recording:
            return frame_of(recording, source.path, prices)
    if isinstance(source, BundleFolder):
        return frame_of(read_bundle(source).recording, source.path, prices)
    if isinstance(source, HarnessResults):
        return harness_frame(source, options, prices)
    part, usages = table_trials(source.table, options, arm)
    part.findings.extend(source.findings + price_tokens(part.columns, usages, options, prices, source.table.path.name))
    return part


def _marked_if_repriced(part: TrialFrame) -> TrialFrame:
    """Keep the finding `repriced` in step with its column, which stays with the rows that `trials` prints."""
    if part.messages("repriced"):
        part.columns["repriced"] = np.ones(len(part))
    elif np.any(part.columns.get("repriced", 0) == 1):
        part.findings.append(
            Finding("repriced", f"{part.name} was re-priced, so these are not the dollars as recorded.")
        )
    return part


def _refuse_mixed_rehearsal(parts: list[TrialFrame]) -> None:
    rehearsals = [part.name for part in parts if part.rehearsal]
    if 0 < len(rehearsals) < len(parts):
        raise BadInputError(
            f"A rehearsal is never mixed with real results. Leave out the rehearsal: {join_truncated(rehearsals)}."
        )


def _estimates(frame: TrialFrame, options: SourceOptions) -> list[Finding]:
    """Count the costs that are estimates, also in a table that `trials` wrote."""
    if "cost_basis" not in frame.columns or not (count := np.sum(frame.columns["cost_basis"] == "estimate")):
        return []
    share = "an assumed share" if options.input_share is None else f"{100 * options.input_share:g}%"
    message = f"The cost of {count:,} of {len(frame):,} rows is an estimate from total tokens, with {share} as input."
    return [Finding("estimate", message)]


def open_source(path: Path, options: SourceOptions) -> list[Source]:
    """Return the one source at a path, or several for a folder of jobs or logs, or a workbook's sheets."""
    run = ResultsFolder(path if path.is_dir() else path.parent)
    if path == run.record or (path == run.path and run.record.exists()):
        return [run]
    if not path.is_dir():
        return _open_file(path, options)
    if is_bundle(bundle := BundleFolder(path)):
        return [bundle]
    sources = list(_harness_folder(path, options))
    if not sources:
        kinds = f"{run.record.name}, bundle, Harbor job or Inspect log"
        raise BadInputError(f"{path} holds no {kinds}. For tables, name the files.")
    return sources


def _harness_folder(path: Path, options: SourceOptions) -> Iterator[Source]:
    if (path / _HARBOR_RESULT).is_file():
        yield from _open_file(path / _HARBOR_RESULT, options)
    elif _has_harbor_trials(path):
        yield _harbor_job(path, options)
    else:
        jobs = [*filter(_has_harbor_trials, path.glob("*"))] or filter(_has_harbor_trials, path.glob("*/*"))
        yield from (_harbor_job(job, options) for job in sorted(jobs))
        for file in sorted(path.iterdir()):
            if file.suffix.lower() == ".eval":
                yield from _open_file(file, options)
            elif file.suffix.lower() == ".json" and inspect_ai.is_log(document := _document(file)):
                yield inspect_ai.read_inspect(file, document, options.columns.get("success"))


def _has_harbor_trials(path: Path) -> bool:
    return any(harbor.is_trial(_document(found)) for found in path.glob(f"*/{_HARBOR_RESULT}"))


def _harbor_job(path: Path, options: SourceOptions) -> HarnessResults:
    files = sorted([*path.glob(_HARBOR_RESULT), *path.glob(f"*/{_HARBOR_RESULT}")])
    documents = ((file, _document(file)) for file in files)
    return harbor.read_harbor(path.resolve().name, documents, options.columns.get("success"))


def _document(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def _open_file(path: Path, options: SourceOptions) -> list[Source]:
    score = options.columns.get("success")
    if path == (bundle := BundleFolder(path.parent)).manifest and is_bundle(bundle):
        return [bundle]
    if path.suffix.lower() == ".eval":
        return [inspect_ai.read_inspect(path, inspect_ai.unpack(path), score)]
    content = read_bytes(path)
    document = _only_value(content, path, "{")
    if inspect_ai.is_log(document):
        return [inspect_ai.read_inspect(path, document, score)]
    if promptfoo.is_output(document):
        return [promptfoo.read_promptfoo(path, document)]
    if harbor.is_trial(document):
        return [harbor.read_harbor(path.resolve().parent.name, [(path, document)], score)]
    if harbor.is_job(document):
        return [_harbor_job(path.parent, options)]
    return [*_tables(content, document, path, options)]


def _tables(content: bytes, document: Any, path: Path, options: SourceOptions) -> list[TrialTable]:
    if nested := nested_table(document, path, options.columns):
        return [TrialTable(*nested)]
    tables = parse_tables(content, path, expected_headers(options.columns))
    named = {header_key(header): name for name, header in options.columns.items()}
    names = [[named.get(header_key(header), header) for header in table.headers] for table in tables]
    labelled = [(table, own) for table, own in zip(tables, names, strict=True) if any(map(is_label, own))]
    if not labelled and (nested := nested_table(_only_value(content, path, "["), path, options.columns)):
        return [TrialTable(*nested)]
    measured = [table for table, own in labelled if any(is_measure(name) or name == "input" for name in own)]
    chosen = measured or [table for table, _ in labelled] or tables[:1]
    others = join_truncated(printable(str(table.sheet)) for table in tables if table not in chosen)
    skipped = [Finding("skipped_rows", f"{path.name}: these sheets hold no trials, and are left out: {others}.")]
    return [TrialTable(table, skipped if others else []) for table in chosen]


def _only_value(content: bytes, path: Path, start: str) -> Any:
    """The file's JSON, if that is one object or list. Anything else, broken JSON too, is the table reader's."""
    with suppress(BadInputError):
        may_be = is_text(content, path) and start.encode() in content[:4000]
        if may_be and as_text(content, path).read(1000).lstrip().startswith(start):
            return parse_json(content, path)
    return None
