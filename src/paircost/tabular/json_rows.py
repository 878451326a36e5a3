"""JSON Lines, and JSON lists of objects."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError
from paircost.tabular.table import ROWS_AT_ONCE, Table

_GAP = re.compile(r"[\s,\ufeff]*")
_DECODER = json.JSONDecoder(parse_float=Decimal)  # so that 1.10 stays 1.10


@contextmanager
def json_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise BadInputError(f"{path} nests its JSON many hundred levels deep, more than paircost reads.") from error
    except UnicodeEncodeError as error:
        raise BadInputError(f"{path} holds half of a Unicode character, {error.object[error.start]!a}.") from error
    except (ValueError, ArithmeticError) as error:
        raise BadInputError(f"{path} holds a number that is too long to read.") from error


def read_json_rows(text: str, path: Path) -> Table:
    table = Table(path)
    with json_errors(path):
        objects = _objects(text, path)
        while batch := list(islice(objects, ROWS_AT_ONCE)):
            lines, rows = zip(*batch, strict=True)
            keys = dict.fromkeys(chain.from_iterable(rows))
            table.check_size(len(rows), len(keys))
            table.add(lines, {key: _cells([row.get(key) for row in rows]) for key in keys})
    return table


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=float)
    return str(value)


def _cells(values: list[Any]) -> list[str]:
    plain = {str, int, Decimal}.issuperset(map(type, values))
    cells = list(map(str if plain else cell_text, values))
    "".join(cells).encode()  # JSON can spell a lone surrogate, which no output could hold
    return cells


def _objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object at a time, with its line, whether they stand in a list or one after another."""
    start = _after_gap(text, 0)
    in_list = text.startswith("[", start)
    start, line, counted = _after_gap(text, start + in_list), 1, 0
    while start < len(text):
        if in_list and text[start] == "]":
            in_list, start = False, _after_gap(text, start + 1)
            continue
        line, counted = line + text.count("\n", counted, start), start
        value, end = _DECODER.raw_decode(text, start)
        if not isinstance(value, dict):
            raise BadInputError(f'{path}, line {line}: each row must be a JSON object, such as {{"task": "a"}}.')
        yield line, value
        start = _after_gap(text, end)
    if in_list:
        raise BadInputError(f"{path} is cut short: its JSON list is never closed.")


def _after_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start
