"""The files that `report` and `ladder` write."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from paircost.errors import BadInputError
from paircost.tabular.printable import printable

HtmlOption = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write one HTML page, with charts, to share.")
]


def check_destinations(outputs: dict[str, Path | None], inputs: list[Path]) -> None:
    """Before any work is done: a slip must not cost a table of results, or a part of a record."""
    taken: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        if not path.parent.is_dir():
            raise BadInputError(f"{option}: there is no folder {path.parent}.")
        if path.is_file() and any(_is_part_of(path, source) for source in inputs if source.exists()):
            raise BadInputError(f"{option} would overwrite the source {path}. Name another file.")
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise BadInputError(f"{other} and {option} both name {path}. Give each a file of its own.")


def write_page(path: Path, page: str, *, private: bool = False) -> None:
    path.write_text(page, encoding="utf-8")
    note = " It holds prompts, answers, changed files and gate output: read it before you share it." * private
    print(f"Wrote {printable(str(path), 500)}.{note}", file=sys.stderr)


def _is_part_of(file: Path, source: Path) -> bool:
    """An earlier report may lie in a results folder, and is replaced."""
    is_report = file.resolve().suffix.lower() in (".html", ".htm", ".md")
    return file.samefile(source) or (file.resolve().is_relative_to(source.resolve()) and not is_report)
