"""The one way in for a table of any format."""

import re
from collections.abc import Collection
from pathlib import Path

from paircost.errors import BadInputError
from paircost.tabular.delimited import read_delimited
from paircost.tabular.files import as_text
from paircost.tabular.json_rows import read_json_rows
from paircost.tabular.table import Table

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_OTHER_FORMATS = {
    b"PK\x03\x04": "is a workbook or a ZIP archive. Save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"SQLite format 3": "is an SQLite database. Export the table as CSV",
}


def parse_table(content: bytes, path: Path, expected: Collection[str]) -> Table:
    """`expected` holds the `header_key` of the columns that tell the header from a title above it."""
    for start, advice in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise BadInputError(f"{path} {advice}.")
    if path.suffix.lower() == ".parquet" or content.startswith(b"PAR1\x15"):
        from paircost.tabular.parquet import read_parquet  # DuckDB takes a tenth of a second to import

        table = read_parquet(content, path)
    else:
        with as_text(content, path) as text:
            is_json = path.suffix.lower() in _JSON_SUFFIXES or _JSON_START.match(text.read(1000))
            text.seek(0)
            table = read_json_rows(text.read(), path) if is_json else read_delimited(text, path, expected)
    if not len(table):
        raise BadInputError(f"{path} has no rows.")
    return table
