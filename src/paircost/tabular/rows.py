"""A small table as rows of text."""

import csv
from pathlib import Path


def read_rows(path: Path) -> list[dict[str, str]]:
    """Every cell as it was written, under its column's name in lower case. A blank cell is an empty string."""
    with path.open(encoding="utf-8-sig", newline="") as table:
        return [{name.strip().lower(): cell for name, cell in row.items()} for row in csv.DictReader(table)]
