"""One frame from whatever the user names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from paircost.errors import BadInputError, some
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.record.folder import ResultsFolder
from paircost.record.recording import open_recording
from paircost.sources.bundle.layout import BundleFolder
from paircost.sources.bundle.read import read_bundle
from paircost.sources.detect import Source, open_source
from paircost.sources.folder import frame_of
from paircost.sources.frame import Columns, Finding, TrialFrame
from paircost.sources.harnesses.arm_names import tell_arms_apart
from paircost.sources.harnesses.trials import ForeignResults, foreign_columns
from paircost.sources.headers import check_names
from paircost.sources.notes import doubtful_rows, gaps
from paircost.sources.options import SourceOptions
from paircost.sources.pairing import paired
from paircost.sources.price_file import PriceFile, read_price_file
from paircost.sources.reprice import refuse_two_price_lists
from paircost.sources.table import table_trials
from paircost.sources.token_costs import Usages, price_tokens
from paircost.tabular.table import Table

_DEFAULTS = SourceOptions()


def load_sources(paths: Sequence[Path], options: SourceOptions = _DEFAULTS) -> TrialFrame:
    """The trials of results folders, bundles, tables and other harnesses' results, paired across all of them."""
    return as_one_frame(_read_parts(paths, options), options)


def as_one_frame(parts: list[TrialFrame], options: SourceOptions = _DEFAULTS) -> TrialFrame:
    parts = [_marked_if_repriced(part) for part in parts]
    _refuse_mixed_rehearsal(parts)
    frame = parts[0] if len(parts) == 1 and parts[0].recording else _joined(parts)
    findings = [*_estimates(frame, options), *frame.findings, *gaps(frame.columns)]
    if not any(part.registration for part in parts):
        findings += doubtful_rows(frame.columns)
    return replace(frame, findings=list(dict.fromkeys(findings)))


def _joined(parts: list[TrialFrame]) -> TrialFrame:
    refuse_two_price_lists(parts)
    columns, findings = paired([part.columns for part in parts])
    return TrialFrame(
        columns,
        some(dict.fromkeys(part.name for part in parts), 3),
        parts[0].rehearsal,
        [*(finding for part in parts for finding in part.findings), *findings],
        exported_plan=parts[0].exported_plan if len(parts) == 1 else None,
        joined_runs=[part for part in parts if part.registration and len(parts) > 1],
    )


def _read_parts(paths: Sequence[Path], options: SourceOptions) -> list[TrialFrame]:
    if not paths:
        raise BadInputError("Name at least one source of results.")
    if options.input_share is not None and not 0 <= options.input_share <= 1:
        raise BadInputError(f"--input-share is from 0 to 1, such as 0.35 for 35%, not {options.input_share:g}.")
    check_names(options.columns)
    prices = read_price_file(options.prices) if options.prices else None
    sources = [source for path in paths for source in open_source(path, options)]
    tell_arms_apart(trial for source in sources if isinstance(source, ForeignResults) for trial in source.trials)
    file_arms = _file_arms([source.path for source in sources if isinstance(source, Table)] if len(sources) > 1 else [])
    parts = [_part(source, options, prices, file_arms) for source in sources]
    if prices:
        prices.refuse_if_unused()
    return parts


def _file_arms(paths: list[Path]) -> dict[Path, str]:
    """Among several sources, a table with no `arm` column is one arm, named after its file."""
    distinct = len({path.stem for path in paths}) == len(set(paths))
    return {path: path.stem if distinct else str(path) for path in paths}


def _part(source: Source, options: SourceOptions, prices: PriceFile | None, file_arms: dict[Path, str]) -> TrialFrame:
    if isinstance(source, ResultsFolder):
        with open_recording(source) as recording:
            return frame_of(recording, source.path, prices)
    if isinstance(source, BundleFolder):
        return frame_of(read_bundle(source).recording, source.path, prices)
    if isinstance(source, Table):
        part = table_trials(source, options, file_arms.get(source.path))
        usages = Usages(np.arange(len(part)), dict(part.columns))
        part.findings.extend(price_tokens(part.columns, usages, options, prices, source.path.name))
        _add_total_tokens(part.columns)
        return part
    if not source.trials:
        raise BadInputError(f"{source.name} holds no trials.")
    columns, usages, findings = foreign_columns(source)
    findings += price_tokens(columns, usages, options, prices, source.name)
    if source.pricing_caveat and "tokens" in columns.get("cost_basis", ()):
        findings.append(("estimate", source.pricing_caveat))
    return TrialFrame(columns, source.name, findings=findings)


def _add_total_tokens(columns: Columns) -> None:
    """Before sources are joined, where a class that only another source has would be unknown in this one."""
    if {"input", "output"} <= columns.keys() and "total_tokens" not in columns:
        columns["total_tokens"] = np.sum([columns[name] for name in TOKEN_CLASSES if name in columns], axis=0)


def _marked_if_repriced(part: TrialFrame) -> TrialFrame:
    """The mark is a column, so that it stays with the rows that `trials` prints."""
    if any(kind == "repriced" for kind, _ in part.findings):
        part.columns["repriced"] = np.ones(len(part))
    elif np.any(part.columns.get("repriced", 0) == 1):
        part.findings.append(("repriced", f"{part.name} was re-priced, so these are not the dollars as recorded."))
    return part


def _refuse_mixed_rehearsal(parts: list[TrialFrame]) -> None:
    rehearsals = [part.name for part in parts if part.rehearsal]
    if 0 < len(rehearsals) < len(parts):
        raise BadInputError(
            f"A rehearsal is never mixed with real results. Leave out the rehearsal: {some(rehearsals)}."
        )


def _estimates(frame: TrialFrame, options: SourceOptions) -> list[Finding]:
    """Also for a table that `trials` wrote from estimates."""
    if "cost_basis" not in frame.columns or not (count := np.sum(frame.columns["cost_basis"] == "estimate")):
        return []
    share = "an assumed share" if options.input_share is None else f"{100 * options.input_share:g}%"
    message = f"The cost of {count:,} of {len(frame):,} rows is an estimate from total tokens, with {share} as input."
    return [("estimate", message)]
