"""The files of this machine that appear in an image: an arm's client and tools, or the scripts of gates."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from paircost.images.store import Image
from paircost.trial.sandbox.programs import RequiredPaths, interpreter_of

ASIDE = "/.paircost"  # holds those whose own path belongs to the image
PROGRAMS = f"{ASIDE}/bin"  # last on PATH
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/", "/libx32/", "/etc/")
_SHELLS = ("sh", "bash", "dash")
_PYTHON_EXTENSIONS = ("_ssl", "_hashlib", "_socket", "zlib", "binascii")
_LIBRARY = re.compile(r"(?m)(/\S+) \(0x")


@dataclass
class HostFiles:
    """Where each file appears, and how each of this machine's programs is started there."""

    image: Image
    mounts: dict[str, str] = field(default_factory=dict)  # each source, by where it appears
    links: dict[str, str] = field(default_factory=dict)
    commands: dict[str, list[str]] = field(default_factory=dict)

    def add_data(self, paths: Sequence[Path]) -> None:
        """Show files at their own paths, unless the image has something there."""
        for path in paths:
            if path.exists() and not self._belongs_to_the_image(str(path)):
                self.mounts[str(path)] = os.path.realpath(path)

    def add_programs(self, paths: Sequence[Path], private: Collection[str]) -> None:
        """Show an arm's files with the installations that they need, and note how to start each program."""
        needed = RequiredPaths([], private)
        for path in paths:
            needed.add_program(path)
            if os.access(path, os.X_OK) and path.is_file():
                self.commands[str(path)] = self._command(path)
        for real in map(str, needed.paths):
            if not f"{real}/".startswith(_SYSTEM):
                self._show(real)
        self.links |= {link: to for link, to in needed.links.items() if not link.startswith(_SYSTEM)}

    def add_own_python(self) -> None:
        """Show the built-in agent's Python with this machine's libraries, so that it runs in any image."""
        python, libraries = os.path.realpath(sys.executable), _python_libraries()
        for path in (python, os.path.realpath(Path(os.__file__).parent)):
            self.mounts[ASIDE + path] = path
        self.mounts |= {f"{ASIDE}/libraries/{Path(path).name}": os.path.realpath(path) for path in libraries}
        loader = [f"{ASIDE}/libraries/{name}" for path in libraries if (name := Path(path).name).startswith("ld-")]
        with_libraries = [loader[0], "--library-path", f"{ASIDE}/libraries"] if loader else []
        self.commands[f"{sys.executable} -I -S"] = [*with_libraries, ASIDE + python, "-I", "-S"]

    def wrappers(self) -> dict[str, bytes]:
        """Return a script for each of the arm's programs that the image lacks, by its path."""
        named = {Path(path).name: argv for path, argv in self.commands.items() if Path(path).is_file()}
        return {
            f"{PROGRAMS}/{name}": os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
            for name, argv in named.items()
            if not self.image.has_program(name)
        }

    def translated(self, argv: Sequence[str]) -> list[str]:
        """Return a command of this machine as it must be given in the image."""
        for length in (3, 1):
            if start := self.commands.get(" ".join(argv[:length])):
                return [*start, *argv[length:]]
        return list(argv)

    def _command(self, program: Path) -> list[str]:
        real = program.resolve()
        if real.name in _SHELLS:
            return [f"/bin/{program.name}"]
        if interpreter := interpreter_of(real):
            script = self._installed(real)
            return [script] if interpreter.name in _SHELLS else [*self._command(interpreter), script]
        place = self._installed(real)
        return [str(program) if place == str(real) else place]  # a virtualenv's Python must be started by its link

    def _installed(self, real: Path) -> str:
        """Show a program, with its packages or standard library. Return where it appears."""
        top = real
        if "node_modules" in real.parts:
            top = Path(*real.parts[: real.parts.index("node_modules") + 1])
        place = self._show(str(top)) + str(real).removeprefix(str(top))
        if place != str(real) and (library := real.parent.parent / "lib" / real.name).is_dir():
            self.mounts[ASIDE + str(library)] = str(library)
        return place

    def _show(self, real: str) -> str:
        place = ASIDE + real if self._belongs_to_the_image(real) else real
        self.mounts[place] = real
        return place

    def _belongs_to_the_image(self, path: str) -> bool:
        return f"{path}/".startswith(_SYSTEM) or os.path.lexists(self.image.locate(path))


@cache
def _python_libraries() -> list[str]:
    modules = (spec.origin for spec in map(find_spec, _PYTHON_EXTENSIONS) if spec and spec.origin and spec.has_location)
    listed = subprocess.run(["ldd", os.path.realpath(sys.executable), *modules], capture_output=True, check=False)
    return sorted(set(_LIBRARY.findall(os.fsdecode(listed.stdout))))
