"""Edits to the deployment's settings."""

import re
from pathlib import Path


def set_value(service: str, name: str, environment: str, value: int) -> str:
    _substitute(Path(f"config/{environment}.ini"), rf"(\[{service}\][^\[]*?\n{name} = )\d+", value)
    page = Path(f"docs/services/{service}.md")
    header = next(line for line in page.read_text().splitlines() if line.startswith("| Setting"))
    cells_before = [cell.strip() for cell in header.split("|")].index(environment) - 2
    _substitute(page, rf"(`{name}` \|(?: \d+ \|){{{cells_before}}} )\d+", value)
    return f"Set {name} to {value}, and updated {page}."


def rename(service: str, old: str, new: str) -> str:
    for path in Path("config").iterdir():
        _substitute(path, rf"(\[{service}\][^\[]*?\n){old}\b", new)
    _substitute(Path(f"docs/services/{service}.md"), rf"(`){old}\b", new)
    return f"Renamed {old} to {new} in each environment and in the documentation."


def _substitute(path: Path, pattern: str, new: object) -> None:
    path.write_text(re.sub(pattern, rf"\g<1>{new}", path.read_text(), count=1))
