"""A record's rows as a bundle holds them: allowed fields only, and no text that a run produced."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from paircost.plan.public_lock import Json, without_addresses
from paircost.record.rows import TIMED_OUT_NOTE, Attempt, Call, GateResult, LatePrice, Row, Score, Start, Trial
from paircost.sources.bundle.layout import ROW_FILES

WITHHELD = "(withheld)"
_TOOL_NAME = re.compile(r"\w{1,64}")


def _without_text(gate: GateResult) -> GateResult:
    note = TIMED_OUT_NOTE if gate.timed_out else gate.note and "withheld"
    return gate.model_copy(update={"note": note, "missing_program": gate.missing_program and WITHHELD})


class Withholder:
    """Turns a record's rows into a bundle's."""

    def __init__(self, starts: Sequence[Start], shown_locks: dict[str, Json], *, plan_text: bool) -> None:
        """`shown_locks` are the locks as the bundle's reader will see them, by hash."""
        self._salt = None if plan_text else starts[-1].lock["salt"]
        self._lock_hashes = {start.id: start.lock_hash for start in starts}
        self._task_names = {
            (lock_hash, workload, row["task"]): shown["task"]
            for lock_hash, lock in {start.lock_hash: start.lock for start in starts}.items()
            for workload, rows in lock["tasks"].items()
            for row, shown in zip(rows, shown_locks[lock_hash]["tasks"][workload], strict=True)
        }
        self._labels: dict[str, str] = {}

    def published(self, row: Row) -> Json:
        fields = ROW_FILES[type(row)].fields()
        stored = row.model_copy(update=dict(self._replacements(row))).model_dump(mode="json", include=set(fields))
        return {name: stored[name] for name in fields}

    def _replacements(self, row: Row) -> Iterator[tuple[str, Any]]:
        match row:
            case Attempt():
                yield "task", self._task_names.get((self._lock_hashes[row.start_id], row.workload, row.task), row.task)
                yield "probe_before", self._label(row.probe_before)
                yield "probe_after", self._label(row.probe_after)
                yield "worker", self._label(row.worker)
            case Trial():
                yield "model", row.model and self._model(row.model)
                yield "denied_tools", [tool if _TOOL_NAME.fullmatch(tool) else WITHHELD for tool in row.denied_tools]
                yield "project_loaded", [self._without_name(each) for each in row.project_loaded]
                yield "project_left_out", [self._without_name(each) for each in row.project_left_out]
                yield "refused_hosts", [WITHHELD] * bool(row.refused_hosts)
                yield "withheld_files", [WITHHELD] * bool(row.withheld_files)
                yield "fingerprint", {part: self._label(digest) for part, digest in row.fingerprint.items()}
            case Score():
                yield "gates", list(map(_without_text, row.gates))
            case Call():
                for field, usages in (("usage", row.usage), ("estimated_usage", row.estimated_usage)):
                    if any(self._model(usage.model) != usage.model for usage in usages):
                        yield field, [replace(usage, model=self._model(usage.model)) for usage in usages]
                if row.finish_reason and not _TOOL_NAME.fullmatch(row.finish_reason):
                    yield "finish_reason", WITHHELD
                yield "error", row.error and WITHHELD
            case LatePrice():
                yield "model", self._model(row.model)

    def _model(self, name: str) -> str:
        return name if self._salt is None else without_addresses(name, self._salt)

    def _without_name(self, part: str) -> str:
        kind, _, name = part.partition(":")
        return part if self._salt is None or kind == "hook" else f"{kind}:{self._label(name)}"

    def _label(self, text: str | None) -> str | None:
        """Replace a text with a numbered label, which shows only which texts were equal."""
        return None if text is None else self._labels.setdefault(text, f"withheld-{len(self._labels) + 1}")
