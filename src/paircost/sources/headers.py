"""Which of a table's columns is which."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from paircost.errors import BadInputError, some, suggest
from paircost.sources.frame import GATE_PREFIX, OWN_COLUMNS, is_flag
from paircost.tabular.json_rows import cell_text, json_errors
from paircost.tabular.printable import printable
from paircost.tabular.table import Table, header_key, plain_name

# Other names that can mean one thing only. `prompt_tokens` may include cached ones, which pricing checks.
_ALIASES = {
    "task": ("task_id", "task_name", "instance_id"),
    "cost_usd": ("cost", "total_cost", "total_cost_usd", "usd"),
    "success": ("passed", "pass", "resolved", "solved"),
    "turns": ("num_turns",),
    "input": ("input_tokens", "prompt_tokens", "tokens_in"),
    "output": ("output_tokens", "completion_tokens", "tokens_out"),
    "cache_read": ("cache_read_tokens", "cache_read_input_tokens"),
    "cache_write_5m": ("cache_write_5m_tokens", "cache_write", "cache_write_tokens", "cache_creation_input_tokens"),
    "cache_write_1h": ("cache_write_1h_tokens",),
    "total_tokens": ("tokens",),
}
_GATE = re.compile(r"gate[_ ](.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """Where a column's cells are: under a header, and perhaps at a path inside the JSON there."""

    header: str
    path: tuple[str, ...] = ()

    def cells(self, table: Table) -> list[str]:
        cells = table.column(self.header)
        if not self.path:
            return cells
        with json_errors(table.path):
            return [self._inside(cell) for cell in cells]

    def _inside(self, cell: str) -> str:
        value = json.loads(cell) if cell.startswith("{") else None
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        return cell_text(value)


def expected_headers(named: Mapping[str, str]) -> set[str]:
    aliases = (alias for names in _ALIASES.values() for alias in names)
    return {*OWN_COLUMNS, *aliases, *map(header_key, named.values())}


def check_names(named: Mapping[str, str]) -> None:
    for name in named:
        if name not in OWN_COLUMNS and not is_flag(name):
            raise BadInputError(f"--column: paircost has no column `{name}`. {suggest(name, sorted(OWN_COLUMNS))}")


def assign_columns(table: Table, named: Mapping[str, str]) -> dict[str, Origin]:
    """The frame's columns and their origins: first as the user names them, then by name, then by alias."""
    origins = {name: _named(table, name, header) for name, header in named.items()}
    taken = {origin.header for origin in origins.values()}
    by_name: dict[str, str] = {}
    for header in table.headers:
        name = _column_name(header)
        if name in origins or (header in taken and name != "model"):
            continue
        if (other := by_name.setdefault(name, header)) != header:
            raise BadInputError(f"{table.path} has the columns {other!r} and {header!r}, which are one. Rename one.")
    for name, aliases in _ALIASES.items():
        found = [other for other, header in by_name.items() if header_key(header) in aliases]
        if found and name not in origins and name not in by_name:
            if len(found) > 1:
                raise BadInputError(
                    f"{table.path}: `{name}` could be any of {', '.join(found)}. Choose with --column {name}=HEADER."
                )
            by_name[name] = by_name.pop(found[0])
    return origins | {name: Origin(header) for name, header in by_name.items()}


def missing_column(table: Table, what: str, name: str) -> BadInputError:
    return BadInputError(
        f"{table.path} has no {what}. Its columns are {some(map(printable, table.headers), 25)}. "
        f"Name the right one with --column {name}=HEADER."
    )


def _column_name(header: str) -> str:
    if gate := _GATE.fullmatch(header):
        return GATE_PREFIX + gate[1]
    return key if (key := header_key(header)) in OWN_COLUMNS else plain_name(header)


def _named(table: Table, name: str, wanted: str) -> Origin:
    keys = {header_key(header): header for header in table.headers}
    if header := wanted if wanted in table.headers else keys.get(header_key(wanted)):
        return Origin(header)
    outer, *path = wanted.split(".")
    if outer in table.headers and any((inner := Origin(outer, tuple(path))).cells(table)):
        return inner
    advice = suggest(wanted, map(printable, table.headers))
    raise BadInputError(f"--column {name}={wanted}: {table.path} has no such column. {advice}")
