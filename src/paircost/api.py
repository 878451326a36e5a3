"""The analysis, for notebooks and scripts."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from paircost.analysis.analyse import Choices
from paircost.analysis.results import ArmTotal, Comparison, Decision
from paircost.analysis.trials import Metric
from paircost.errors import BadInputError
from paircost.plan.design import IntervalKind, Stopping, SuccessRule
from paircost.report.build import build_report
from paircost.report.model import Report
from paircost.report.render.html import to_html
from paircost.report.render.markdown import to_markdown
from paircost.sources.frame import TrialFrame
from paircost.sources.load import load_sources
from paircost.sources.options import SourceOptions
from paircost.util.own_files import MARKDOWN, PAGE, signed

__all__ = ["ArmTotal", "Comparison", "Decision", "Result", "TrialFrame", "compare", "from_rows", "load"]

StrPath = str | PathLike[str]
_MISSING = ("None", "nan", "NaN", "<NA>", "NaT")  # by their text, since pandas' NA cannot be compared


class Result:
    """An analysis. Its lists hold plain dictionaries, which a data frame takes as they are."""

    def __init__(self, report: Report, frame: TrialFrame) -> None:
        self._report, self._frame = report, frame
        self.rehearsal: bool = report.rehearsal
        self.decisions: list[Decision] = report.decisions
        self.recommended: str | None = report.recommended
        self.used_spend_usd: float | None = report.analysis.used_spend_usd
        self.comparisons: list[Comparison] = report.analysis.comparisons
        self.pooled: list[Comparison] = report.analysis.pooled
        self.arms: list[ArmTotal] = report.analysis.arms
        self.findings: list[dict[str, Any]] = [finding.as_json() for finding in report.findings]

    def as_json(self) -> dict[str, Any]:
        """Return what `paircost report --json` prints."""
        return self._report.as_json()

    def to_markdown(self, *, quotes: bool = False) -> str:
        """Return the whole report. With `quotes`, findings quote errors and other text from the run."""
        return signed(to_markdown(self._report, whole=True, quotes=quotes), MARKDOWN)

    def to_html(self, *, details: bool = False) -> str:
        """Return the report's page. `details` adds a run's prompts, answers, changed files and gate output."""
        return signed(to_html(self._report, self._frame, details=details), PAGE)

    def __repr__(self) -> str:
        return to_markdown(self._report)

    _repr_markdown_ = __repr__


def load(
    source: StrPath,
    *more: StrPath,
    columns: Mapping[str, str] | None = None,
    prices: StrPath | None = None,
    model: str | None = None,
    input_share: float | None = None,
    arms: Sequence[str] = (),
) -> TrialFrame:
    """Read results folders, tables or other harnesses' output. The options are those of `paircost report`."""
    options = SourceOptions(columns or {}, None if prices is None else Path(prices), model, input_share, arms)
    return _load([source, *more], options)


def _load(sources: list[StrPath], options: SourceOptions) -> TrialFrame:
    try:
        return load_sources(list(map(Path, sources)), options)
    except OSError as error:
        raise BadInputError(str(error)) from error


def from_rows(rows: Iterable[Mapping[str, Any]], name: str = "trials") -> TrialFrame:
    """Read trials from dictionaries, such as `frame.to_dict("records")`. None and NaN are unknown."""
    if hasattr(rows, "columns"):
        raise TypeError('from_rows takes a data frame\'s rows: frame.to_dict("records"), or frame.to_dicts() in Polars')
    known = [{key: value for key, value in row.items() if _is_known(value)} for row in rows]
    # Through a file, so that rows are checked, paired and priced exactly as a table's are.
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in known for key in row)))
            writer.writeheader()
            writer.writerows({key: _cell(value) for key, value in row.items()} for row in known)
        try:
            return replace(load(path), name=name)
        except BadInputError as error:
            raise BadInputError(str(error).replace(str(path), name)) from None


def _cell(value: object) -> object:
    """Return a value for a CSV cell. A dictionary, such as an SDK's `usage`, becomes JSON."""
    return json.dumps(value, default=str, skipkeys=True) if isinstance(value, dict) else value


def _is_known(value: object) -> bool:
    return isinstance(value, str) or str(value) not in _MISSING


def compare(
    trials: TrialFrame | StrPath,
    *,
    baseline: str | None = None,
    interval: IntervalKind | None = None,
    stopping: Stopping | None = None,
    success_rule: SuccessRule | None = None,
    success_margin_pct: float | None = None,
    equivalence_margin_pct: float | None = None,
    metric: Metric = "cost",
) -> Result:
    """Compare each arm with the baseline. What is left out comes from the run's plan, if there is one."""
    frame = trials if isinstance(trials, TrialFrame) else _load([trials], SourceOptions().for_metric(metric))
    doubts = frame.messages("token_counts")
    if doubts and metric == "tokens" and "total_tokens" not in frame.columns:
        raise BadInputError(" ".join(doubts))
    choices = Choices(baseline, interval, stopping, success_margin_pct, equivalence_margin_pct, metric, success_rule)
    return Result(build_report(frame, choices), frame)
