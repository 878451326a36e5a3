"""Sources other than results folders, each as a frame: bundles, tables and other harnesses' results."""

from pathlib import Path

import numpy as np

from paircost.errors import BadInputError
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.sources.bundle.layout import BundleFolder
from paircost.sources.bundle.read import read_bundle
from paircost.sources.detect import Source, open_source
from paircost.sources.folder import frame_of
from paircost.sources.frame import Columns, TrialFrame
from paircost.sources.harnesses.arm_names import tell_arms_apart
from paircost.sources.harnesses.trials import ForeignResults, foreign_columns
from paircost.sources.options import SourceOptions
from paircost.sources.price_file import PriceFile
from paircost.sources.table import table_trials
from paircost.sources.token_costs import Usages, price_tokens
from paircost.tabular.table import Table


def read_outside(
    paths: list[Path], options: SourceOptions, prices: PriceFile | None, *, beside_runs: bool
) -> list[list[TrialFrame]]:
    """The frames of each path."""
    opened = [open_source(path, options) for path in paths]
    sources = [source for own in opened for source in own]
    tell_arms_apart(trial for source in sources if isinstance(source, ForeignResults) for trial in source.trials)
    tables = [source.path for source in sources if isinstance(source, Table)]
    file_arms = _file_arms(tables if beside_runs or len(sources) > 1 else [])
    return [[_part(source, options, prices, file_arms) for source in own] for own in opened]


def _file_arms(paths: list[Path]) -> dict[Path, str]:
    """Among several sources, a table with no `arm` column is one arm, named after its file."""
    distinct = len({path.stem for path in paths}) == len(set(paths))
    return {path: path.stem if distinct else str(path) for path in paths}


def _part(source: Source, options: SourceOptions, prices: PriceFile | None, file_arms: dict[Path, str]) -> TrialFrame:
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
