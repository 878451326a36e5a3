"""What a fixture holds for a client: instruction files, skills, subagents and commands."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from paircost.util.json_values import Json, as_dict, parse_json

# Clients strip front matter and comments from an instruction file, and expand its imports.
_NOT_SENT = re.compile(r"\A---\n.*?\n---\n|<!--.*?-->|^[^\n]*@\S[^\n]*$", re.DOTALL | re.MULTILINE)
_JSON_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_NAME = re.compile(r"""^name\s*[:=]\s*["']?([^"'\n]+?)["']?\s*$""", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    """A workspace's files for its client, as they were before the agent started."""

    instructions: dict[str, str] = field(default_factory=dict)  # each file's text, by its path
    parts: frozenset[str] = frozenset()  # named like "skill:NAME", "subagent:NAME" and "command:NAME"

    def instructions_in(self, sent: str) -> list[str]:
        """Return the instruction files that reached the model."""
        return [name for name, text in self.instructions.items() if (line := distinctive_line(text)) and line in sent]


@dataclass(frozen=True)
class ProjectLayout:
    """Where one client looks in a project."""

    instructions: Sequence[str] = ()  # patterns of files
    folders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by the kind of part that they hold

    def read(self, root: Path) -> Project:
        files = (path for pattern in self.instructions for path in sorted(root.glob(pattern)) if path.is_file())
        return Project({str(path.relative_to(root)): text_of(path) for path in files}, frozenset(self.parts(root)))

    def parts(self, root: Path) -> Iterator[str]:
        for kind, folders in self.folders.items():
            for folder in (root / name for name in folders):
                yield from (f"{kind}:{name}" for name in _names(kind, folder))


def _names(kind: str, folder: Path) -> Iterator[str]:
    if kind == "skill":
        yield from (path.parent.name for path in folder.glob("*/SKILL.md"))
        return
    for path in folder.rglob("*"):
        if path.suffix in (".md", ".toml") and path.is_file():
            named = _NAME.search(text_of(path)) if kind == "subagent" else None
            yield named[1] if named else ":".join(path.relative_to(folder).with_suffix("").parts)


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def settings_in(path: Path) -> Json:
    """Return the table in a TOML or JSON file, or an empty one. What is wrong with it is for the client to find."""
    text = text_of(path) if path.is_file() else ""
    if path.suffix == ".toml":
        with suppress(ValueError, RecursionError):
            return tomllib.loads(text)
    return as_dict(parse_json(_JSON_COMMENT.sub(lambda found: found[1] or "", text).encode()))


def distinctive_line(text: str, unless_in: str = "") -> str:
    """Return the longest line of an instruction file that a client sends as it stands, or an empty string."""
    lines = map(str.strip, _NOT_SENT.sub("\n", text).splitlines())
    return max((line for line in lines if line not in unless_in), key=len, default="")
