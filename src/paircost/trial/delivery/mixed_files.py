"""Files that hold both work and tests or their settings, such as package.json: putting only the latter back."""

import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

LARGEST_BYTES = 2**21
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "vitest", "jasmine")
_TABLES = (
    *("tool.pytest", "tool.tox", "tool.coverage", "tool.poe", "tool.hatch.envs"),
    *("tool.pdm.scripts", "project.entry-points.pytest11"),
    *("tool:pytest", "pytest", "tox:tox", "testenv", "coverage", "aliases"),
)
_HEADER = re.compile(r"""(?m)^\[\[?[ \t]*([\w"'. :-]+?)[ \t]*\]\]?[ \t]*(?:[#;].*)?\r?$""")
_TEST_SWITCH = re.compile(
    r"(?im)^.*(?:skipTests|<skip>|maven\.test|testFailureIgnore|<exclude>|ignoreFailures|onlyIf|excludeTests"
    r"|enabled\s*=\s*false|add_test|enable_testing|set_tests_properties"
    r"|^\s*(?:autotests|test|doctest|harness)\s*=\s*false).*"
)


class InseparableError(ValueError):
    """The work in a file cannot be told from its changes to the tests."""


def text_of(path: Path) -> str | None:
    """Return a file's text, or None for a link, a folder, nothing, or a file that is too large for settings."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.lstat()).st_mode) and status.st_size <= LARGEST_BYTES:
            return os.fsdecode(path.read_bytes())
    return None


def package_scripts(text: str | None) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        scripts = _package(text or "{}").get("scripts", {})
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    return {}


def restore_package(before: str, after: str, programs: Collection[str], is_run: Callable[[str], bool]) -> str:
    """Put back the runners' settings, and each script that starts tests. Dependencies and other scripts stay."""
    old, new, restored = _package(before or "{}"), _package(after), _package(after)
    old_scripts = old.get("scripts", {})
    guarded = [name for name in old_scripts if is_run(name) or re.match(r"test\b", name)]
    hooks = [f"{when}{name}" for name in guarded for when in ("pre", "post")]
    if guarded:
        _put_back(restored.setdefault("scripts", {}), old_scripts, [*guarded, *hooks])
    runners = [name for name in programs if name in old and isinstance(old[name], dict) and not name.endswith("npm")]
    _put_back(restored, old, [*_PACKAGE_KEYS, *runners, *(["eslintConfig"] if "eslint" in programs else [])])
    if restored == new:
        return after
    indent = re.search(r'\n([ \t]+)"', after)
    return before if restored == old else json.dumps(restored, indent=indent and indent[1]) + "\n"


def restore_tables(before: str, after: str, programs: Collection[str], *, is_toml: bool) -> str:
    """Put back the tables of pyproject.toml or setup.cfg that belong to a test runner, or to a gate's program."""
    guarded = [*_TABLES, *(f"tool.{name}" if is_toml else name for name in programs)]

    def sections(text: str) -> list[tuple[bool, str]]:
        starts = {0: "", **{found.start(): re.sub(r"[\"' ]", "", found[1]) for found in _HEADER.finditer(text)}}
        return [
            (any(re.match(rf"{re.escape(each)}($|[.:])", name) for each in guarded), text[start:end])
            for (start, name), end in zip(starts.items(), [*list(starts)[1:], len(text)], strict=True)
        ]

    def of_tests(text: str) -> str:
        return "".join(section for is_guarded, section in sections(f"{text.rstrip()}\n") if is_guarded)

    def settings(text: str) -> object:
        if not is_toml:
            return of_tests(text).split()
        document = tomllib.loads(text)
        return [_table(document, name) for name in guarded]

    if settings(before) == settings(after):
        return after
    new = sections(f"{after.rstrip()}\n")
    place = next((number for number, (is_guarded, _section) in enumerate(new) if is_guarded), len(new))
    work = [section for is_guarded, section in new if not is_guarded]
    restored = "".join([*work[:place], of_tests(before), *work[place:]])
    if settings(restored) != settings(before):  # such as dotted keys under [tool]
        raise InseparableError
    return restored


def keep_test_switches(before: str, after: str) -> str:
    """Accept a build file whose lines that switch tests on or off are as they were. A new test may be added."""
    old, new = ({line.strip() for line in _TEST_SWITCH.findall(text)} for text in (before, after))
    if old - new or any(not re.match(r"(?i)add_test|enable_testing", line) for line in new - old):
        raise InseparableError
    return after


def only_adds_sources(before: str, after: str, added: Collection[str]) -> bool:
    """Return whether a Makefile only gained libraries, or the names of new source files, on lines that it had."""
    stems = {Path(name).stem for name in added}

    def lines(text: str) -> list[list[str]]:
        split = (line.split() for line in text.replace("\\\n", " ").splitlines())
        return [[word for word in words if not is_source(word)] for words in split if words]

    def is_source(word: str) -> bool:
        found = re.fullmatch(r"(?:[\w$(){}./-]*/)?([\w-]+)\.(?:[cho]|cc|[ch]pp|s)|-l\w+", word)
        return bool(found and (found[1] in stems or not found[1]))

    return lines(before) == lines(after)


def _package(text: str) -> dict[str, Any]:
    package = json.loads(text.removeprefix("\ufeff"))
    if not (isinstance(package, dict) and isinstance(package.get("scripts", {}), dict)):
        raise InseparableError
    return package


def _put_back(table: dict[str, Any], original: dict[str, Any], keys: list[str]) -> None:
    for key in keys:
        if key in original:
            table[key] = original[key]
        else:
            table.pop(key, None)


def _table(document: Any, name: str) -> object:
    for key in name.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document
