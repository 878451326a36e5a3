"""A plan's commands and texts, with a task's values put in as text and the plan's own scripts found."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from paircost.plan.imports import SCRIPT_SUFFIXES, with_imports

PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")
_SHELL_PIECE = re.compile(r"\\.|\$\{[^{}]*\}|\$\(|[\"'()]|" + PLACEHOLDER.pattern, re.DOTALL)
_SHELL_WORD = re.compile(r"(?<![^\s;&|(])(?:[\w./+@-]|\{\w+\})+(?![^\s;&|)])")
_ABSOLUTE_WORD = re.compile(r"(?<![^\s\"'<=])/[\w./+@-]+")
_BEFORE_A_PROGRAM = frozenset({";", "&&", "||", "|", "&", "(", "{", "!", "if", "then", "else", "do", "exec"})
_BUILTINS = frozenset(
    {".", ":", "}", "case", "cd", "command", "done", "esac", "eval", "exit", "export", "fi", "for"}
) | {*("read", "set", "shift", "trap", "ulimit", "umask", "unset", "wait", "while", "until", "elif", "type")}


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    programs: list[str]  # the words that a shell would look up, builtins aside
    env: dict[str, str] = field(default_factory=dict)
    scripts: list[Path] = field(default_factory=list)  # the files outside the workspace that it runs
    passed_over: list[str] = field(default_factory=list)  # scripts beside the plan, left to be found in the workspace
    files: list[Path] = field(default_factory=list)  # those that it names by their full path


def fill(text: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replace each {column}. Braces around anything else stay, so a prompt can hold code."""
    return PLACEHOLDER.sub(
        lambda found: escape(values[found[1].lower()]) if found[1].lower() in values else found[0], text
    )


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def invocation(
    command: str | Sequence[str],
    folder: Path,
    values: Mapping[str, str] | None = None,
    in_workspace: Callable[[str], bool] = lambda _word: False,
) -> Invocation:
    """Prepare a command to run anywhere: a script that it names relative to the plan gets its full path."""
    values = values or {}
    scripts: list[Path] = []

    passed_over: list[str] = []

    def script_named(word: str, first: bool) -> Path | None:
        may_be_script = word.endswith(SCRIPT_SUFFIXES) or (first and _may_be_own_program(word, folder))
        if not may_be_script or not os.path.isfile(path := folder / word):
            return None
        if in_workspace(word):
            passed_over.append(word)
            return None
        scripts.extend(with_imports(path))
        return path

    if not isinstance(command, str):
        words = [fill(word, values) for word in command]
        argv = [str(script_named(word, index == 0) or word) for index, word in enumerate(words)]
        return Invocation(argv, argv[:1], {}, scripts, passed_over, _absolute(argv))

    def locate(found: re.Match[str]) -> str:
        if _quoting_at(command, found.start()):
            return found[0]
        script = script_named(fill(found[0], values), first=not command[: found.start()].strip())
        return as_shell_word(str(script)) if script else found[0]

    located = _SHELL_WORD.sub(locate, command)
    text, env = _fill_shell(located, values)
    return Invocation(
        ["/bin/sh", "-c", text],
        [fill(word, values) for word in _programs(located)],
        env,
        scripts,
        passed_over,
        _absolute(_ABSOLUTE_WORD.findall(located)),
    )


def as_shell_word(path: str) -> str:
    """A brace in it must not be taken for a placeholder."""
    return shlex.quote(path).replace("{", r"'\{'")


def _may_be_own_program(word: str, folder: Path) -> bool:
    """By its full path, one in the plan's folder is the plan's own, unless it is part of a toolchain there."""
    if not word.startswith("/"):
        return "/" in word
    path = Path(word)
    return (
        path.is_relative_to(folder)
        and not path.parent.with_name("pyvenv.cfg").exists()
        and "node_modules" not in path.parts
    )


def _absolute(words: Iterable[str]) -> list[Path]:
    return [
        Path(word)
        for word in words
        if word.startswith("/") and not word.startswith(("/dev/", "/proc/")) and os.path.isfile(word)
    ]


@lru_cache(maxsize=256)  # a pool has the same command for every task
def _programs(command: str) -> list[str]:
    return list(_first_words(command))


def _first_words(command: str) -> Iterator[str]:
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    at_start, moved = True, False
    with suppress(ValueError):
        for word in lexer:
            if word in _BEFORE_A_PROGRAM:
                at_start = True
            elif at_start and not re.match(r"\w+=", word):
                at_start, moved = False, moved or word == "cd"
                relative = "/" in word and not word.startswith("/")
                if word not in _BUILTINS and not re.search(r"[$`<>]", word) and not (moved and relative):
                    yield word


def _fill_shell(command: str, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Values travel in variables, which a shell expands but never runs, quoted to suit where they stand."""
    env: dict[str, str] = {}

    def reference(found: re.Match[str]) -> str:
        if found[1] is None or found[1].lower() not in values:
            return found[0]
        variable = f"PAIRCOST_VALUE_{len(env)}"
        env[variable] = values[found[1].lower()]
        expansion = f"${{{variable}}}"
        return {"": f'"{expansion}"', '"': expansion, "'": f"'\"{expansion}\"'"}[_quoting_at(command, found.start())]

    return _SHELL_PIECE.sub(reference, command), env


@lru_cache(maxsize=1024)
def _quoting_at(command: str, offset: int) -> str:
    """The quote mark that is open at an offset, or an empty string."""
    nesting = [""]
    for found in _SHELL_PIECE.finditer(command, 0, offset):
        piece, inside = found[0], nesting[-1]
        if inside == "'":
            if "'" in piece:
                nesting.pop()
        elif (piece, inside) in (('"', '"'), (")", "(")):
            nesting.pop()
        elif piece == "$(" or (piece in "\"'(" and inside != '"'):
            nesting.append(piece[-1])
    return nesting[-1].replace("(", "")
