"""CSV and its relatives, with whatever a spreadsheet or a person put around the rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from paircost.errors import BadInputError
from paircost.tabular.table import ROWS_AT_ONCE, Table, header_key

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 50
_LONGEST_HEADER = 100_000
_LONGEST_CELL = 2**24
_UNIT = re.compile(r"[-–:]*|[$#%]|USD|s|ms|seconds|tokens|count|\(.*\)|\[[^\d\"']*\]")
_FENCE = "```"


def read_delimited(text: TextIO, path: Path, expected: Collection[str]) -> Table:
    """The header is the line that holds most of the `expected` header keys."""
    csv.field_size_limit(_LONGEST_CELL)
    top = list(islice(text, _LINES_SEARCHED_FOR_HEADER))
    separator, skipped = _find_header(top, expected)
    table = Table(path, separator=separator)
    rows = _rows(_reader(chain(top[skipped:], text), separator), skipped, path)
    _, headers = next(rows, (0, [""]))
    if not any(headers):
        raise BadInputError(f"{path} is empty.")
    table.check_size(0, sum(map(bool, headers)))
    if repeated := [header for header, count in Counter(headers).items() if header and count > 1]:
        raise BadInputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    table.add([], {header: [] for header in headers if header})
    data = _data_rows(rows, headers, path)
    while batch := list(islice(data, ROWS_AT_ONCE)):
        lines, cells = zip(*batch, strict=True)
        columns = zip(headers, zip(*cells, strict=False), strict=False)
        table.add(lines, {header: _trimmed(column) for header, column in columns if header})
    return table


def _reader(lines: Iterable[str], separator: str, *, strict: bool = True) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(top: list[str], expected: Collection[str]) -> tuple[str, int]:
    """The separator, and how many lines stand above the header."""
    best, found = (0, 0), (_SEPARATORS[0], 0)
    for separator in _SEPARATORS:
        for start in range(len(top)):
            with suppress(csv.Error):
                # A header's cell may be wrapped over a few lines.
                lines = (line[:_LONGEST_HEADER] for line in top[start : start + 10])
                keys = {header_key(cell) for cell in next(_reader(lines, separator, strict=False)) if cell.strip()}
                known = len(keys.intersection(expected))
                if (known, len(keys)) > best:
                    best, found = (known, len(keys)), (separator, start)
                if known > 1 and known * 2 > len(keys):
                    break
    return found


def _rows(reader: "Reader", skipped: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts. The first is the header."""
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells] if line == skipped + 1 else cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = (
            f"a cell is longer than {_LONGEST_CELL:,} characters, or its quotation mark is never closed"
            if "field limit" in str(error)
            else 'a cell opens with a quotation mark and does not end with one. Write a mark inside a cell as ""'
        )
        raise BadInputError(f"{path}, line {line}: {cause}.") from error


def _data_rows(
    rows: Iterator[tuple[int, list[str]]], headers: list[str], path: Path
) -> Iterator[tuple[int, list[str]]]:
    width = len(headers)
    last_named = max(index for index, header in enumerate(headers) if header)
    first = True
    for line, cells in rows:
        if not "".join(cells).strip() or cells == [_FENCE]:
            continue
        if len(cells) != width:
            if len(cells) < width and cells[0].startswith("#") and not cells[0][1:2].isalnum():
                continue  # a comment
            _check_width(cells, last_named + 1, width, f"{path}, line {line}")
        if headers[last_named] in cells[last_named] and [cell.strip("\ufeff \t") for cell in cells] == headers:
            continue  # where two files were joined
        if first and width > 1 and all(_UNIT.fullmatch(cell.strip()) for cell in cells):
            first = False
            continue
        first = False
        yield line, cells


def _check_width(cells: list[str], named: int, width: int, place: str) -> None:
    if len(cells) < named:
        hint = "Is the file cut short, or a separator missing?"
    elif "".join(cells[width:]).strip():
        hint = "Put quotation marks around a cell that holds the separator, as a decimal comma does."
    else:
        return
    raise BadInputError(f"{place}: the header has {width} cells and this row has {len(cells)}. {hint}")


def _trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Spaces around a value mean nothing. In a text of several lines they may be indentation."""
    trimmed = tuple(map(str.strip, cells))
    if trimmed == cells:
        return cells
    return tuple(cell if "\n" in short else short for cell, short in zip(cells, trimmed, strict=True))
