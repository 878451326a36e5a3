"""What the rehearsal's model does: look around, write the solution's files, and answer."""

import base64
import random
import shlex
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_EXPLORATION = (
    "ls -A",
    "find . -type f -not -path './.git/*' | sort | head -100",
    "find . -type f -not -path './.git/*' -size -20k | sort | head -5 | xargs wc -l",
    "grep -rIn --exclude-dir=.git . . | sort | head -c 1000",
)
_LONGEST_COMMAND = 60_000
_BYTES_PER_WRITE = 30_000


@dataclass(frozen=True)
class ToolCall:
    """A step that calls a tool by name. A plain string is a command for the client's own shell tool."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Script:
    """The tool calls that the rehearsal's model makes in turn, and its final answer."""

    steps: tuple[str | ToolCall, ...] = ()
    answer: str = "Done."
    exploration: tuple[str, ...] = _EXPLORATION

    def after_looking_around(self, seed: str) -> "Script":
        """Return the script with a seeded number of exploring commands first, so that costs vary."""
        return Script(
            (*self.exploration[: random.Random(seed).randint(1, len(self.exploration))], *self.steps), self.answer
        )


def script_for(changes: Mapping[str, str], changed_files: Path, answer: str) -> Script:
    """Return a script whose commands hold the finished files, since an agent cannot read the solution."""
    commands: list[str] = []
    for line in _lines(changes, changed_files):
        if commands and len(commands[-1]) + len(line) < _LONGEST_COMMAND:
            commands[-1] += f"\n{line}"
        else:
            commands.append(line)
    return Script(tuple(commands), answer.strip() or Script.answer)


def _lines(changes: Mapping[str, str], changed_files: Path) -> Iterator[str]:
    for name, change in changes.items():
        path, target = changed_files / name, shlex.quote(f"./{name}")
        if change != "added":  # a path may change between file, link and folder
            yield f"rm -r -- {target} 2>/dev/null || true"
        if change == "deleted":
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            yield f"mkdir -p {target}"
        elif stat.S_ISLNK(mode):
            yield f"ln -sfn -- {shlex.quote(str(path.readlink()))} {target}"
        else:
            content = path.read_bytes()
            for start in range(0, len(content) or 1, _BYTES_PER_WRITE):
                encoded = base64.b64encode(content[start : start + _BYTES_PER_WRITE]).decode()
                yield f"printf %s '{encoded}' | base64 -d {'>>' if start else '>'} {target}"
            yield f"chmod {stat.S_IMODE(mode):o} {target}"
