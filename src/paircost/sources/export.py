"""A frame as rows of plain values, and as the JSON and CSV that `load_sources` reads back."""

import csv
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.sources.frame import COUNT_COLUMNS, TrialFrame, is_flag
from paircost.sources.registration import REGISTRATION_COLUMN
from paircost.tabular.formulas import guard
from paircost.util.codes import decode, encode

_PROMISED = (
    *("workload", "task", "pair", "attempt", "arm", "position", "role", "valid", "invalid_reason", "success"),
    *("cost_usd", "client_cost_usd", "trial", "repeat", "meter_cost_usd", "ledger_cost_usd", "cost_basis", "ending"),
    *("turns", *TOKEN_CLASSES),
)
_ROWS_AT_ONCE = 10_000


def trial_rows(frame: TrialFrame) -> Iterator[dict[str, Any]]:
    """Yield a dict for each trial, with None for what is unknown. Every row has the same keys."""
    blank = dict.fromkeys(_fields(frame)) | {"attempt": 1, "rehearsal": frame.rehearsal}
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = [_plain(name, column[start : start + _ROWS_AT_ONCE]) for name, column in frame.columns.items()]
        for values in zip(*columns, strict=True):
            yield blank | dict(zip(frame.columns, values, strict=True))


def write_json(frame: TrialFrame, out: TextIO) -> None:
    out.write("[")
    for index, row in enumerate(trial_rows(frame)):
        out.write(("," if index else "") + "\n" + json.dumps(row))
    out.write("\n]\n")


def write_csv(frame: TrialFrame, out: TextIO) -> None:
    if frame.registration:
        workloads, codes = encode(frame.columns["workload"])
        cells = decode(frame.registration.cells(workloads), codes)
        frame = replace(frame, columns={**frame.columns, REGISTRATION_COLUMN: cells})
    writer = csv.writer(out)
    writer.writerow(map(guard, _fields(frame)))
    writer.writerows(map(_cell, row.values()) for row in trial_rows(frame))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return guard(value) if isinstance(value, str) else value


def _fields(frame: TrialFrame) -> list[str]:
    return list(dict.fromkeys([*_PROMISED, *frame.columns, "rehearsal"]))


def _plain(name: str, column: NDArray[Any]) -> list[Any]:
    values: list[Any] = column.tolist()
    if name == "repeat":
        return [int(label) if _is_number(label) else label or None for label in values]
    if column.dtype == object:
        return [text or None for text in values]
    if column.dtype != np.float64:
        return values
    convert = bool if is_flag(name) else _whole if name in COUNT_COLUMNS else float
    return [None if value != value else convert(value) for value in values]


def _is_number(label: str) -> bool:
    return label.isdecimal() and len(label) < 16 and label == str(int(label))


def _whole(count: float) -> float:
    return int(count) if count.is_integer() else count
