"""Finding copies of a project's own code among its dependencies, where an agent could read the fixes."""

import json
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from paircost.history.commits import Change
from paircost.history.project import Project
from paircost.history.roles import IMPORT_LINE, SOURCE_SUFFIXES
from paircost.trial.sandbox.toolchains import search_path, toolchain_folders
from paircost.util.files import walk
from paircost.util.json_values import as_dict

_SHORTEST_LINE = 9  # without spaces; any code has the shorter ones
_LEAST_SHARE = 0.3  # of a source file's lines, for another file to be a version of it
_LINES_OF_A_SURE_COPY = 10
_LONG_LINE, _LONG_LINES_OF_A_PART = 24, 3  # a bundler takes only the functions that it needs
_LARGEST_BYTES = 30_000_000
_IGNORED = b" \t\r;,\"'\\"  # what bundlers and formatters change
_COMMENT = ("#", "//", "/*", "*", "@")
_PYTHON_PLACE = re.compile(r"(.*/)?(site-packages|dist-packages|_vendor|_vendored|vendor|vendored|extern)")


@dataclass(frozen=True)
class Lookalike:
    """A file that shares lines with one of the project's source files."""

    path: Path
    source: str
    is_part: bool  # it has only a little of that file, so short lines in common mean nothing
    is_sure: bool  # it has so much that it is a copy

    def holds(self, changes: Sequence[Change]) -> bool:
        """Return whether it is nearer to its source file after these changes than before them."""
        own = [change for change in changes if PurePosixPath(change.path).name == PurePosixPath(self.source).name]
        if not (own and self.path.exists()):
            return False
        lines = _lines_in(self.path)
        before = _telling_lines(change.before for change in own)
        after = _telling_lines(change.after for change in own)
        added = {line for line in after - before if not self.is_part or len(line) >= _LONG_LINE}
        if added or self.is_part:
            return 2 * len(added & lines) >= max(1, len(added))
        return 2 * len(after & lines) > len(after) and 2 * len((before - after) & lines) <= len(before - after)


class Copies:
    """Knows a project's code by the names that it is published under, and by its lines."""

    def __init__(self, project: Project, sources: Mapping[str, str]) -> None:
        self._npm, self._python = project.npm_names, project.python_packages
        self._go, self._crates = project.go_modules, project.crates
        self._sizes: dict[str, int] = {}
        self._sources_of: dict[bytes, list[str]] = defaultdict(list)
        for path, text in sources.items():
            self._sizes[path] = len(lines := _telling_lines([text]))
            for line in lines:
                self._sources_of[line].append(path)
        self._lines = frozenset(self._sources_of)

    def packages_in(self, folder: Path) -> list[Path]:
        """Return the installed packages, at any depth, that are this project. npm's may be under an alias."""
        found = []
        for name, status in walk(folder):
            path = folder / name if name.endswith("package.json") or self._may_be_python(name) else None
            if path is None or stat.S_ISLNK(status.st_mode):
                continue
            if path.name == "package.json":
                if "node_modules" in path.parts[-4:-2] and _npm_manifest(path.parent).get("name") in self._npm:
                    found.append(path.parent)
            elif _PYTHON_PLACE.fullmatch(str(path.parent).removesuffix("/__pycache__")):
                found.append(path)
        return found

    def lookalikes_in(self, folder: Path) -> Iterator[Lookalike]:
        """Yield the files that were vendored, bundled or compiled from the project's, or that it took its own from."""
        for name, status in walk(folder):
            is_source = name.endswith((*SOURCE_SUFFIXES, ".map")) and status.st_size <= _LARGEST_BYTES
            if is_source and stat.S_ISREG(status.st_mode):
                shared = self._lines & _lines_in(path := folder / name)
                by_source = defaultdict(list)
                for line in shared:
                    for source in self._sources_of[line]:
                        by_source[source].append(line)
                for source, lines in by_source.items():
                    has_many, is_namesake = len(lines) >= _LINES_OF_A_SURE_COPY, path.name == Path(source).name
                    if len(lines) >= _LEAST_SHARE * self._sizes[source] and (has_many or is_namesake):
                        yield Lookalike(path, source, is_part=False, is_sure=has_many)
                    elif sum(len(line) >= _LONG_LINE for line in lines) >= _LONG_LINES_OF_A_PART:
                        yield Lookalike(path, source, is_part=True, is_sure=False)

    def on_this_machine(self) -> list[Path]:
        """Return the copies that are installed with the programs that a sandbox shows."""
        prefixes = {Path(sys.prefix), Path(sys.base_prefix), *(Path(folder).parent for folder in search_path())}
        for folder in toolchain_folders():
            prefixes |= {*folder.glob("versions/*"), *folder.glob("installs/*/*")}
        found: set[Path] = set()
        for prefix in {each.resolve() for each in prefixes}:
            places = [*prefix.glob("lib/python*/*-packages")] if self._python else []
            places += [vendored for place in places for vendored in place.glob("*/_vendor")]
            found |= {path for place in places for path in place.iterdir() if self._may_be_python(path.name)}
            with suppress(OSError):
                found.update(self.packages_in(prefix / "lib" / "node_modules") if self._npm else ())
            found |= {prefix / "share" / "nodejs" / name for name in self._npm}
            found |= {prefix / "share" / "gocode" / "src" / name for name in self._go}
            found |= {path for name in self._crates for path in prefix.glob(f"share/cargo/registry/{name}-[0-9]*")}
        return sorted({path.resolve() for path in found if path.exists()})

    def _may_be_python(self, name: str) -> bool:
        module, _, suffix = name.rpartition("/")[2].partition(".")
        return module in self._python and (not suffix or suffix.endswith(("py", "pyc", "so")))


def is_older_than(package: Path, project: Project) -> bool:
    """Return whether a copy was published before a revision, as that revision's lock file shows."""
    manifest = _npm_manifest(package)
    return "version" in manifest and project.locks(str(manifest.get("name")), str(manifest["version"]))


def _npm_manifest(package: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, RecursionError):
        manifest = as_dict(json.loads((package / "package.json").read_bytes()))
        return {key: value for key, value in manifest.items() if isinstance(value, str)}
    return {}


def _telling_lines(texts: Iterable[str]) -> set[bytes]:
    lines = (line.strip() for text in texts for line in text.splitlines())
    code = (line for line in lines if not line.startswith(_COMMENT) and not IMPORT_LINE.match(line))
    return {bare for line in code if len(bare := os.fsencode(line).translate(None, _IGNORED)) >= _SHORTEST_LINE}


def _lines_in(path: Path) -> set[bytes]:
    content = path.read_bytes()
    if path.suffix == ".map":  # which holds whole source files as JSON strings
        content = content.replace(b"\\n", b"\n").replace(b"\\t", b"")
    return set(content.translate(None, _IGNORED).split(b"\n"))
