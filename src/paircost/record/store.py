"""The record's SQLite file."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Self, TypeVar, get_args, get_origin

from pydantic import BaseModel

from paircost.errors import BadInputError, StoppedEarlyError
from paircost.record.rows import TABLES, Row

FORMAT_VERSION = 1
_INDEXED = ("trial_id", "attempt_id")

R = TypeVar("R", bound=Row)


class RecordWriteError(StoppedEarlyError):
    """The record could not be written, so nothing more may be spent."""


class Store:
    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._path = path
        try:
            self._db = _connect(path, writable)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.Error as error:
            raise BadInputError(f"Cannot open the record {path}: {error}.") from error
        if writable and version == 0:
            self._create()
        elif version != FORMAT_VERSION:
            self._db.close()
            if version == 0:
                raise BadInputError(f"No run has started in {path.parent}.")
            raise BadInputError(
                f"{path} is in record format {version}, and this paircost reads format {FORMAT_VERSION}."
                + (" Upgrade paircost." if version > FORMAT_VERSION else "")
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._db.close()

    def save(self, row: Row) -> None:
        """Add a row, or complete the one that was written when its event began. Durable on return."""
        kind = type(row)
        values = row.model_dump(mode="json")
        for column in _json_columns(kind):
            if values[column] is not None:
                values[column] = json.dumps(values[column])
        with self._writing():
            self._db.execute(_upsert(kind), values)

    def rows(self, kind: type[R], **equal_to: str) -> Iterator[R]:
        """Rows in the order they were first written."""
        where = " AND ".join(f'"{column}" = :{column}' for column in equal_to) or "1"
        try:
            for stored in self._db.execute(f"SELECT * FROM {kind.table} WHERE {where} ORDER BY rowid", equal_to):
                values = dict(stored)
                for column in _json_columns(kind):
                    if values[column] is not None:
                        values[column] = json.loads(values[column])
                yield kind.model_validate(values)
        except (sqlite3.Error, ValueError) as error:
            raise BadInputError(f"The record {self._path} is damaged in its table {kind.table}: {error}") from error

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read several tables as they stood at one moment, while a run goes on writing."""
        self._db.execute("BEGIN")
        try:
            yield
        finally:
            self._db.execute("ROLLBACK")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RecordWriteError(f"Cannot write the record {self._path}: {error}.") from error

    def _create(self) -> None:
        statements = []
        for kind in TABLES:
            columns = ", ".join(f'"{name}"' for name in kind.model_fields)
            statements.append(f"CREATE TABLE {kind.table} ({columns}, UNIQUE (id))")
            statements += [
                f"CREATE INDEX {kind.table}_{name} ON {kind.table} ({name})"
                for name in _INDEXED
                if name in kind.model_fields
            ]
        with self._writing():
            self._db.executescript(f"BEGIN; {'; '.join(statements)}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT")


def _connect(path: Path, writable: bool) -> sqlite3.Connection:
    if writable:
        db = sqlite3.connect(path, isolation_level=None)
        # In WAL mode, NORMAL survives the death of the process without an fsync for every call.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    else:
        # With no log beside it the file is whole, and opening it as immutable works in a read-only folder too.
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1&mode=ro"
        db = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db


@cache
def _upsert(kind: type[Row]) -> str:
    names = list(kind.model_fields)
    columns = ", ".join(f'"{name}"' for name in names)
    values = ", ".join(f":{name}" for name in names)
    updates = ", ".join(f'"{name}" = :{name}' for name in names if name not in ("id", *_INDEXED))
    return f"INSERT INTO {kind.table} ({columns}) VALUES ({values}) ON CONFLICT (id) DO UPDATE SET {updates}"


@cache
def _json_columns(kind: type[Row]) -> list[str]:
    def nested(annotation: object) -> bool:
        if get_origin(annotation) in (list, dict):
            return True
        if isinstance(annotation, type):
            return issubclass(annotation, BaseModel)
        return any(map(nested, get_args(annotation)))

    return [name for name, field in kind.model_fields.items() if nested(field.annotation)]
