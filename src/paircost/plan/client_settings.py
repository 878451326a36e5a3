"""An arm's settings file for its client, and the files that it and the arm's `args` name."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError
from paircost.plan.commands import as_shell_word
from paircost.plan.imports import SCRIPT_SUFFIXES
from paircost.util.files import INSTALLED
from paircost.util.json_values import Json
from paircost.util.toml_file import LARGEST_FILE_BYTES, read_toml

SETTINGS_FLAG = "--settings"
_MOST_LEVELS = 50
_SHELL_WORD = re.compile(r"""(>\s*)?((?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\;&|()<>])+)""")
_IN_CLIENT_FOLDER = re.compile(r"(?:(?:~|\$HOME|\$\{HOME\})/\.(?:claude|codex|gemini)|\$\{?CLAUDE_CONFIG_DIR\}?)/(.+)")
_IN_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})/(.+)")


@dataclass(frozen=True)
class ClientSettings:
    """What an arm gives its client besides the plan's own keys, with a full path for each file that it names."""

    args: list[str] = field(default_factory=list)
    data: Json = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)  # locked, and shown in the sandbox
    programs: list[Path] = field(default_factory=list)  # installed elsewhere, and only shown
    sources: list[Path] = field(default_factory=list)  # the settings files themselves

    def moved(self, place_of: Callable[[Path], Path]) -> "ClientSettings":
        """Return the same settings for a machine that has each file at another place."""
        moves = {str(path): str(place_of(path)) for path in self.files}
        args = [
            "".join([*parts[:2], moves.get(parts[2], parts[2])])
            for parts in (word.rpartition("=") for word in self.args)
        ]
        data = with_command_words(self.data, lambda word: moves.get(word, word))
        return ClientSettings(args, data, [*map(place_of, self.files)], self.programs, [*map(place_of, self.sources)])


@dataclass
class NamedFiles:
    """Finds the files that settings and arguments name. A relative path that a fixture has is left to the workspace."""

    folder: Path
    fixtures: Sequence[Path]
    files: list[Path] = field(default_factory=list)
    programs: list[Path] = field(default_factory=list)

    def in_argument(self, word: str, previous: str) -> str:
        flag, equals, name = word.rpartition("=")
        if path := self.beside(self.folder, name, folder_too="--plugin-dir" in (flag, previous)):
            self.files.append(path)
            return f"{flag}{equals}{path}"
        return word

    def in_command(self, word: str, settings_folder: Path) -> str:
        """Return a word of a hook's command. The settings file's folder stands for the client's own, as ~/.claude."""
        if found := _IN_CLIENT_FOLDER.fullmatch(word):
            path = self.beside(settings_folder, str(settings_folder / found[1]))
        elif found := _IN_HOME.fullmatch(word):
            path = self.beside(self.folder, str(Path.home() / found[1])) if word.endswith(SCRIPT_SUFFIXES) else None
        else:
            path = self.beside(settings_folder, word) or self.beside(self.folder, word)
        if path is None:
            return word
        is_own = path.suffix in SCRIPT_SUFFIXES or any(map(path.is_relative_to, (self.folder, settings_folder)))
        if is_own and INSTALLED.isdisjoint(path.parts) and not (path.parent.parent / "pyvenv.cfg").exists():
            self.files.append(path)
        elif os.access(path, os.X_OK) or path.suffix in SCRIPT_SUFFIXES:
            self.programs.append(path)
        return str(path)

    def beside(self, folder: Path, word: str, *, folder_too: bool = False) -> Path | None:
        if not (folder_too or re.search(r"[./]", word)) or word.startswith(("/dev/", "/proc/")):
            return None
        if not word.startswith("/") and any(os.path.lexists(fixture / word) for fixture in self.fixtures):
            return None
        path = Path(os.path.normpath(folder / word))
        return path if os.path.isfile(path) or (folder_too and path.is_dir()) else None


def read_settings(key: str, path: Path) -> Json:
    if path.suffix == ".toml":
        return read_toml(path)
    if not path.is_file() or path.stat().st_size > LARGEST_FILE_BYTES:
        raise BadInputError(f"{key}: {path} must be a file of at most {LARGEST_FILE_BYTES // 1_000_000} MB.")
    return _parsed(f"{key}: {path}", path.read_bytes())


def client_settings(key: str, path: Path | None, args: list[str], named: NamedFiles, *, flag: bool) -> ClientSettings:
    """Read an arm's settings file and arguments. With `flag`, what `--settings` names is taken out and read too."""
    given = [(path.parent, read_settings(f"{key}.settings", path))] if path else []
    sources, kept, words = [path] if path else [], list[str](), iter(args)
    for word in words:
        if not (flag and word.partition("=")[0] == SETTINGS_FLAG):
            kept.append(named.in_argument(word, kept[-1] if kept else ""))
            continue
        value = word.partition("=")[2] or next(words, "")
        if value.lstrip().startswith("{"):
            given.append((named.folder, _parsed(f"{key}.args: the value of {SETTINGS_FLAG}", value)))
        elif len(named.fixtures) == 1 and not value.startswith("/") and (named.fixtures[0] / value).is_file():
            given.append((named.folder, read_settings(f"{key}.args", named.fixtures[0] / value)))  # locked with it
        elif found := named.beside(named.folder, str(named.folder / os.path.expanduser(value))):  # noqa: PTH111
            given.append((found.parent, read_settings(f"{key}.args", found)))
            sources.append(found)
        else:
            raise BadInputError(f"{key}.args: there is no settings file {value} beside the plan.")
    data: Json = {}
    for folder, own in given:
        if not _is_plain(own, _MOST_LEVELS):
            raise BadInputError(f"{key}: settings may hold no date or time, and nest at most {_MOST_LEVELS} levels.")
        data = merged(data, with_command_words(own, partial(named.in_command, settings_folder=folder)))
    return ClientSettings(kept, data, named.files, named.programs, sources)


def merged(under: Json, over: Json) -> Json:
    """Join two sets of settings as clients do: tables key by key, lists end to end, and else the second wins."""
    both: Json = {}
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            both[key] = merged(under[key], over[key])
        elif isinstance(under[key], list) and isinstance(over[key], list):
            both[key] = under[key] + over[key]
    return under | over | both


def with_command_words(settings: Any, change: Callable[[str], str], key: str = "") -> Any:
    """Return settings with each word of each `command`, and each of its `args`, passed through `change`."""
    if isinstance(settings, dict):
        if isinstance(command := settings.get("command"), str):
            settings = settings | {"command": change(command) if "args" in settings else _in_shell(command, change)}
        return {name: with_command_words(value, change, name) for name, value in settings.items()}
    if isinstance(settings, list):
        are_words = key in ("command", "args")
        return [
            change(each) if are_words and isinstance(each, str) else with_command_words(each, change)
            for each in settings
        ]
    return settings


def _in_shell(command: str, change: Callable[[str], str]) -> str:
    def changed(found: re.Match[str]) -> str:
        word = "".join(shlex.split(found[2]))
        return found[0] if found[1] or (new := change(word)) == word else as_shell_word(new)

    return _SHELL_WORD.sub(changed, command)


def _is_plain(value: object, levels: int) -> bool:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return levels > 0 and all(_is_plain(each, levels - 1) for each in inner)
    return value is None or isinstance(value, str | int | float)


def _parsed(what: str, text: str | bytes) -> Json:
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise BadInputError(f"{what} must be a JSON object.")
    return settings
