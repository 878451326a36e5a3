"""The files beside a script that it runs in turn, so that they are locked and shown with it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_LONGEST_SCRIPT_BYTES = 1_000_000
_PYTHON_IMPORT = re.compile(r"(?m)(?:^|;)[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))")
# As in require("./name"), require_relative "name" and "$(dirname "$0")/name".
_RELATIVE_PATH = re.compile(r"""(?:(?<![\w.])\./|require_relative[ (]*["']|(?:[)}]|\$\w+)"?/)([\w./-]+)""")


def with_imports(script: Path) -> list[Path]:
    found = [script]
    for path in found:
        found += [near for near in _imported_by(path, path.stat().st_mtime_ns) if near not in found]
    return found


@lru_cache(maxsize=1024)
def _imported_by(script: Path, _modified: int) -> list[Path]:
    with script.open("rb") as file:
        text = file.read(_LONGEST_SCRIPT_BYTES).decode(errors="replace")
    return list(dict.fromkeys(path for path in _candidates(text, script.parent) if path.is_file()))


def _candidates(text: str, folder: Path) -> Iterator[Path]:
    for package, modules in _PYTHON_IMPORT.findall(text):
        for name in re.findall(r"(?:^|,)\s*(\w+)", package or modules):
            yield folder / f"{name}.py"
            if (folder / name / "__init__.py").is_file():
                yield from sorted((folder / name).rglob("*.py"))
    for name in _RELATIVE_PATH.findall(text):
        if ".." not in name and not name.startswith("/") and len(name) < 200:
            suffixes = [""] if name.endswith(SCRIPT_SUFFIXES) else [".js", ".rb"]
            yield from (folder / f"{name}{suffix}" for suffix in suffixes)
