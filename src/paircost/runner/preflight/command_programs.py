"""The installed programs that a `command` agent starts, and a version for them that is found without running them."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paircost.plan.fields import Command
from paircost.plan.loading import LoadedPlan
from paircost.util.files import digest

# These differ from machine to machine, and a lock must hold on another one.
_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|bun|deno|ruby|perl|java|uv|uvx|npm|npx|env|(ba|da|z)?sh)[\d.]*")
_SYSTEM_FOLDERS = tuple(map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin")))
_BETWEEN_COMMANDS = re.compile(r"[;&|()`\n]")
_WORD = re.compile(r"[^\s<>'\"]+")
_DIGEST_LENGTH = 12


@dataclass(frozen=True)
class Program:
    """An installed program, or a Python module, that a command starts."""

    word: str  # as the command names it
    module: str | None = None  # after `-m`

    @property
    def path(self) -> Path | None:
        return Path(found) if (found := shutil.which(self.word)) else None

    def package(self) -> tuple[Path, str] | None:
        """Return the file that describes its Python or npm package, and the version. A launcher outlives upgrades."""
        if (path := self.path) is None:
            return None
        if self.module:
            return _python_package(path.parent.parent, self.module.partition(".")[0], ("/", ".py,"))
        real = path.resolve()
        return _npm_package(real) or _python_package(real.parent.parent, f"../../../bin/{real.name}", (",",))

    @property
    def is_common_tool(self) -> bool:
        """Whether it is an interpreter, or one of the system's own programs."""
        path = self.path or Path(self.word)
        return bool(_INTERPRETER.fullmatch(path.name)) or path.resolve().parent in _SYSTEM_FOLDERS

    def version(self) -> str | None:
        """Return None for a common tool, or a program that is not there."""
        if (path := self.path) is None or (self.is_common_tool and not self.module):
            return None
        if package := self.package():
            return package[1]
        if self.module:
            return None
        with suppress(PermissionError):
            return f"sha256:{digest(path)[:_DIGEST_LENGTH]}"
        return None


def programs_of(loaded: LoadedPlan, name: str) -> list[Program]:
    """Return the programs that an arm's command starts, also behind `env`, `timeout` or `sh -c`."""
    arm = loaded.plan.arms[name]
    return programs_in(loaded, arm.command) if arm.agent == "command" and arm.command else []


def programs_in(loaded: LoadedPlan, command: Command) -> list[Program]:
    scripts = set(loaded.command(command).scripts)  # the lock has these already
    found = []
    for words in _simple_commands(["-c", command] if isinstance(command, str) else command):
        for index, word in enumerate(words):
            if loaded.folder / word in scripts:
                break
            if (word.startswith("/") or "/" not in word) and (program := Program(word)).path:
                found.append(program)
                if words[index + 1 : index + 2] == ["-m"] and _INTERPRETER.fullmatch(Path(word).name):
                    found += [Program(word, module) for module in words[index + 2 : index + 3]]
                    break
                if not program.is_common_tool:
                    break  # the rest are its arguments
    return list(dict.fromkeys(found))


def command_version(loaded: LoadedPlan, name: str) -> str:
    """Return the versions of an arm's programs as one, which is empty if none has any."""
    return "+".join(dict.fromkeys(filter(None, (each.version() for each in programs_of(loaded, name)))))


def _simple_commands(argv: Sequence[str]) -> list[list[str]]:
    """Return the words of a command, and of each command in the text that it gives to a shell."""
    at = next((index for index, word in enumerate(argv) if word in ("-c", "-lc", "-ec")), None)
    if at is None or (at and not Path(argv[at - 1]).name.endswith("sh")):
        return [list(argv)]
    return [list(argv[:at]), *map(_WORD.findall, _BETWEEN_COMMANDS.split("".join(argv[at + 1 : at + 2])))]


def _python_package(prefix: Path, entry: str, endings: tuple[str, ...]) -> tuple[Path, str] | None:
    starts = [f"\n{entry}{ending}".encode() for ending in endings]
    is_system = prefix in (Path("/"), Path("/usr"))  # the system's own tools are no packages of pip's
    for record in [] if is_system else sorted(prefix.glob("lib/python*/*-packages/*.dist-info/RECORD")):
        with suppress(OSError):
            listed = b"\n" + record.read_bytes()
            if any(start in listed for start in starts):
                return record, record.parent.stem.rpartition("-")[2]
    return None


def _npm_package(program: Path) -> tuple[Path, str] | None:
    for folder in program.parents:
        if "node_modules" in folder.parent.parts:
            with suppress(OSError, ValueError, LookupError, TypeError):
                return (manifest := folder / "package.json"), str(json.loads(manifest.read_bytes())["version"])
    return None
