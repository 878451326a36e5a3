"""Finding the files that programs need in order to run: links, interpreters and installations."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_MOST_LINKS = 40
_PROGRAM_FOLDERS = ("bin", "sbin", "condabin")
_INSTALLED_PARTS = (*_PROGRAM_FOLDERS, "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
# A folder with one of these holds an installation and nothing else: conda, Homebrew, Go, Java, Maven.
_SIGNS_OF_AN_INSTALLATION = ("conda-meta", "Cellar", "src/runtime/extern.go", "lib/jvm.cfg", "bin/m2.conf")


class RequiredPaths:
    """Collects the paths to show, all free of links, and the links and folders by which they are reached."""

    def __init__(self, system: Collection[Path], private: Collection[str]) -> None:
        self.paths: set[Path] = set()
        self.links: dict[str, str] = {}
        self.passages: set[str] = set()  # folders that a path enters only to leave by `..`
        self._system = tuple(f"{folder}/" for folder in system)
        self._private = private
        self._seen: set[tuple[str, Path]] = set()

    def add(self, path: Path) -> Path | None:
        real = self.trace(path)
        if real:
            self.paths.add(real)
        return real

    def trace(self, path: Path) -> Path | None:
        """Resolve a path as the kernel does, noting the links on the way. Return None if it leads nowhere."""
        here, ahead, followed = "/", str(path.absolute()).split("/")[::-1], 0
        while ahead and followed <= _MOST_LINKS:
            if (name := ahead.pop()) == "..":
                self.passages.add(here)
            step = os.path.normpath(f"{here.rstrip('/')}/{name}")
            if not os.path.islink(step):  # noqa: PTH114
                here = step
                continue
            target = self.links[step] = os.readlink(step)  # noqa: PTH115
            here, followed = "/" if target.startswith("/") else here, followed + 1
            ahead += target.split("/")[::-1]
        return Path(here) if not ahead and os.access(path, os.F_OK) else None

    def add_search_folder(self, folder: Path) -> None:
        """Add a folder of PATH, with what its programs need."""
        if (real := self.add(folder)) is None or not self._is_new("search", real):
            return
        self._add_installation_around(real)
        with suppress(OSError), os.scandir(real) as listing:
            for entry in listing:
                if entry.is_symlink() or not self._in_system(real):
                    self._add_if_program(Path(entry.path))

    def add_program(self, path: Path) -> Path | None:
        """Add a program, a script, or any other file or folder, with what it needs. Return its real path."""
        if (real := self.add(path)) is None:
            return None
        if os.access(real / "pyvenv.cfg", os.R_OK):
            self._add_base_python(real)
        elif real.is_file():
            # A virtualenv's Python is a link, and needs the folder of the link as well as that of its target.
            for step in self._chain(path):
                if "node_modules" in step.parts or os.access(real, os.X_OK):
                    self._add_installation_around(step.parent)
            if self._is_new("program", real) and (interpreter := interpreter_of(real)):
                self.add_program(interpreter)
        return real

    def _add_if_program(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if os.access(real, os.X_OK) and real.is_file():
            if self._in_system(real):
                self.trace(path)
            else:
                self.add_program(path)

    def _chain(self, path: Path) -> list[Path]:
        step = path.parent.resolve() / path.name
        return [step, *(self._chain(step.parent / self.links[str(step)]) if str(step) in self.links else [])]

    def _add_installation_around(self, folder: Path) -> None:
        if not self._is_new("folder", folder):
            return
        prefix = folder.parent
        if "node_modules" in folder.parts:
            self.add(Path(*folder.parts[: folder.parts.index("node_modules") + 1]))
        elif folder.name in _PROGRAM_FOLDERS:
            virtual = os.access(prefix / "pyvenv.cfg", os.R_OK)
            if virtual:
                self._add_base_python(prefix)
            elif str(prefix) in self._private or prefix.name == ".local":
                return  # the `lib` and `share` beside such a `bin` are the user's own
            for part in _INSTALLED_PARTS:
                self.add(prefix / part)
            if any(os.access(prefix / sign, os.F_OK) for sign in _SIGNS_OF_AN_INSTALLATION):
                self.add(prefix)

    def _add_base_python(self, virtualenv: Path) -> None:
        if not self._is_new("virtualenv", virtualenv):
            return
        self.add_program(virtualenv / "bin" / "python")
        settings = os.fsdecode((virtualenv / "pyvenv.cfg").read_bytes())
        if (home := re.search(r"^home *= *(/.*?)\s*$", settings, re.MULTILINE)) and (real := self.trace(Path(home[1]))):
            self._add_installation_around(real)

    def _in_system(self, path: Path) -> bool:
        return f"{path}/".startswith(self._system)

    def _is_new(self, kind: str, path: Path) -> bool:
        new = (kind, path) not in self._seen
        self._seen.add((kind, path))
        return new


def interpreter_of(script: Path) -> Path | None:
    try:
        with script.open("rb") as file:
            head = os.fsdecode(file.read(1024))
    except OSError:
        return None
    # pip's form for a path that is too long for a first line, or has a space in it; then `env`; then the plain one.
    found = (
        re.match(r"#!/bin/sh\n'''exec' [\"']?(/[^\0\n]+?)[\"']? \"\$0\"", head)
        or re.match(r"#! *\S*/env +(?:-\S+ +|\w+=\S* +)*([^\s\0]+)", head)
        or re.match(r"#! *(/[^\s\0]+)", head)
    )
    program = found and shutil.which(found[1])
    return Path(program) if program else None
