"""Parquet, through DuckDB."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from paircost.errors import BadInputError
from paircost.tabular.printable import printable
from paircost.tabular.table import ROWS_AT_ONCE, Table

_NESTED = ("list", "array", "struct", "map")


def read_parquet(content: bytes, path: Path) -> Table:
    table = Table(path, counted_in="row")
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with TemporaryDirectory() as folder, duckdb.connect(config={**settings}) as db:
        # DuckDB takes a name as a glob or an address, so it is given a copy under a name of ours.
        copy = Path(folder, "table.parquet")
        copy.write_bytes(content)
        try:
            db.execute("SET enable_progress_bar = false")
            _read(db.read_parquet(str(copy), hive_partitioning=False), table)
        except duckdb.Error as error:
            cause = printable(str(error).replace(str(copy), path.name).splitlines()[0], 200)
            raise BadInputError(f"{path} is damaged, or is not Parquet: {cause}") from error
    return table


def _read(stored: duckdb.DuckDBPyRelation, table: Table) -> None:
    headers = stored.columns
    table.check_size(stored.shape[0], len(headers))
    table.add([], dict.fromkeys(headers, ()))
    values = [f"to_json(#{at})" if kind.id in _NESTED else f"#{at}" for at, kind in enumerate(stored.types, 1)]
    texts = stored.project(", ".join(f"coalesce({value}::VARCHAR, '')" for value in values))
    while rows := texts.fetchmany(ROWS_AT_ONCE):
        lines = range(len(table) + 1, len(table) + len(rows) + 1)
        table.add(lines, dict(zip(headers, zip(*rows, strict=True), strict=True)))
