"""Optional columns about a trial, which a table may hold as text."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from paircost.analysis.groups import Floats, Ints
from paircost.sources.codes import encode
from paircost.sources.frame import TrialFrame
from paircost.tabular.values import CellError, read_flags


def numbers_in(frame: TrialFrame, column: str, rows: Ints) -> Floats:
    return _read(frame, column, rows, float)


def flags_in(frame: TrialFrame, column: str, rows: Ints) -> Floats:
    return _read(frame, column, rows, lambda cell: float(read_flags([cell])[0]))


def _read(frame: TrialFrame, column: str, rows: Ints, read: Callable[[str], float]) -> Floats:
    """NaN where the source lacks the column, or a cell says nothing that can be read."""
    if column not in frame.columns:
        return np.full(len(rows), np.nan)
    values = frame.columns[column][rows]
    if values.dtype != object:
        return values
    cells, cell = encode(values)
    known = np.full(len(cells), np.nan)
    for at, text in enumerate(cells):
        with suppress(ValueError, CellError):
            known[at] = read(text)
    return np.where(np.isfinite(known), known, np.nan)[cell]
