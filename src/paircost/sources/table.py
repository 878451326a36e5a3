"""A table of trials as a frame."""

from pathlib import Path
from typing import Any

from paircost.sources.frame import NUMBER_COLUMNS, TrialFrame, columns_of, is_flag
from paircost.sources.options import SourceOptions
from paircost.tabular.rows import read_rows


def read_table(path: Path, options: SourceOptions) -> TrialFrame:
    rows: list[dict[str, Any]] = list(read_rows(path))
    pairs: dict[str, dict[tuple[str, str], int]] = {}
    rehearsal = any([row.pop("rehearsal", "") == "true" for row in rows])  # noqa: C419
    for row in rows:
        row.setdefault("task", row.setdefault("workload", "all"))
        row.setdefault("role", "measured")
        known = pairs.setdefault(row["workload"], {})
        row["pair"] = int(row.get("pair") or known.setdefault((row["task"], row.get("repeat", "")), len(known) + 1))
        row["valid"] = row.get("valid", "true") == "true"
        for name, cell in row.items():
            if name in NUMBER_COLUMNS:
                row[name] = float(cell) if cell else None
            elif is_flag(name):
                row[name] = cell in ("true", "1") if cell else None
    return TrialFrame(columns_of(rows, first=["success"]), path.stem, rehearsal)
