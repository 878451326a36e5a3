"""CSV and its relatives, with whatever a spreadsheet or a person put around the rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from paircost.errors import BadInputError
from paircost.tabular.table import ROWS_AT_ONCE, Table, header_key

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 50
_LONGEST_HEADER = 100_000
_LONGEST_NAME = 200
_LONGEST_CELL = 2**24
_UNIT = re.compile(r"[-–:]*|[$#%]|USD|s|ms|seconds|tokens|count|\(.*\)|\[[^\d\"']*\]")
_FENCE = "```"


def read_delimited(text: TextIO, path: Path, expected: Collection[str]) -> Table:
    """The header is the line that holds most of the `expected` header keys."""
    csv.field_size_limit(_LONGEST_CELL)
    top = list(islice(text, _LINES_SEARCHED_FOR_HEADER))
    separator, skipped = _find_header(top, expected)
    table = Table(path, separator=separator)
    reader = _reader(chain(top[skipped:], text), separator)
    headers = [cell.strip() for _, rows in islice(_batches(reader, 1, skipped, path), 1) for cell in rows[0]]
    if not any(headers):
        raise BadInputError(f"{path} is empty.")
    table.check_size(0, sum(map(bool, headers)))
    if repeated := [header for header, count in Counter(headers).items() if header and count > 1]:
        raise BadInputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    for lines, rows in _batches(reader, ROWS_AT_ONCE, skipped, path):
        columns = _columns(rows, headers) if len(table) and set(map(len, rows)) == {len(headers)} else {}
        if not _only_data(columns):
            kept = [at for at, cells in enumerate(rows) if _is_data(cells, headers, f"{path}, line {lines[at]}")]
            if kept and not len(table) and len(headers) > 1 and _holds_units(rows[kept[0]]):
                del kept[0]
            lines, columns = [lines[at] for at in kept], _columns([rows[at] for at in kept], headers)
        table.add(lines, columns)
    return table


def _reader(lines: Iterable[str], separator: str, *, strict: bool = True) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(top: list[str], expected: Collection[str]) -> tuple[str, int]:
    """The separator, and how many lines stand above the header."""
    most_known, most_keys, found = 0, 0, (_SEPARATORS[0], 0)
    for start, separator in product(range(len(top)), _SEPARATORS):
        keys = _keys(top[start:], separator)
        known = len(keys.intersection(expected))
        # A title or a row of group names may use the header's words. Further down, so may a prompt.
        may_replace = known == most_known and (known == 0 or most_keys == 1 or start <= found[1] + 1)
        if known > most_known or (may_replace and len(keys) > most_keys):
            most_known, most_keys, found = known, len(keys), (separator, start)
    return found


def _keys(lines: list[str], separator: str) -> set[str]:
    """Of the first row, whose cells may be wrapped over a few lines."""
    reader = _reader((line[:_LONGEST_HEADER] for line in lines[:10]), separator, strict=False)
    return {header_key(cell[:_LONGEST_NAME]) for cell in next(reader) if cell.strip()}


def _batches(reader: "Reader", size: int, skipped: int, path: Path) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Rows, with the line on which each starts."""
    while True:
        lines, rows = [skipped + reader.line_num + 1], []
        try:
            for cells in islice(reader, size):
                rows.append(cells)
                lines.append(skipped + reader.line_num + 1)
        except csv.Error as error:
            cause = (
                f"a cell is longer than {_LONGEST_CELL:,} characters, or its quotation mark is never closed"
                if "field limit" in str(error)
                else 'a cell opens with a quotation mark and does not end with one. Write a mark inside a cell as ""'
            )
            raise BadInputError(f"{path}, line {lines[-1]}: {cause}.") from error
        if not rows:
            return
        yield lines[:-1], rows


def _columns(rows: list[list[str]], headers: list[str]) -> dict[str, tuple[str, ...]]:
    columns = zip(headers, zip(*rows, strict=False), strict=False)
    return {header: _trimmed(cells) for header, cells in columns if header}


def _only_data(columns: dict[str, tuple[str, ...]]) -> bool:
    """Whether one column alone shows that no row needs a closer look."""
    return any(
        {"", header, f"\ufeff{header}", f'\ufeff"{header}"', _FENCE}.isdisjoint(cells)
        for header, cells in columns.items()
    )


def _holds_units(cells: list[str]) -> bool:
    return all(_UNIT.fullmatch(cell.strip()) for cell in cells)


def _is_data(cells: list[str], headers: list[str], place: str) -> bool:
    if not "".join(cells).strip() or cells == [_FENCE]:
        return False
    if len(cells) == len(headers):
        return [cell.strip('\ufeff" \t') for cell in cells] != headers  # which is where two files were joined
    if len(cells) < len(headers) and cells[0].startswith("#") and not cells[0][1:2].isalnum():
        return False  # a comment
    if any(headers[len(cells) :]):
        hint = "Is the file cut short, or a separator missing?"
    elif "".join(cells[len(headers) :]).strip():
        hint = "Put quotation marks around a cell that holds the separator, as a decimal comma does."
    else:
        return True
    raise BadInputError(f"{place}: the header has {len(headers)} cells and this row has {len(cells)}. {hint}")


def _trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Spaces around a value mean nothing. In a text of several lines they may be indentation."""
    trimmed = tuple(map(str.strip, cells))
    if trimmed == cells:
        return cells
    return tuple(cell if "\n" in short else short for cell, short in zip(cells, trimmed, strict=True))
