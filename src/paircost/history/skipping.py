"""Skipping the tests that fail with the author's own change, as those that need a browser or a network do.

The runner is told to skip them, so that its exit status is still all that judges.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircost.history.commits import Change

CHANGED_TESTS = "{tests}"
MOST_SKIPPED = 20
_ENDS_WITH_A_RUNNER = re.compile(
    r"\b(?:pytest|vitest|jest|(?:go|cargo|p?npm|yarn)(?: run)? test)(?: [^|;&<>#()\n'\"`]*)?\Z"
)
_NEEDS_DASHES = re.compile(r"\b(?:cargo|npm)(?: run)? test\b(?!.* --(?: |$))")
_DECLARED = re.compile(
    r"\b(?:def|func) ([Tt]est\w*)\(|test\]\s*(?:#.*\n\s*)*(?:async )?fn (\w+)|\b(?:it|test)\(\s*['\"`](.+?)['\"`],"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def _other_titles(names: Sequence[str]) -> list[str]:
    escaped = (re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", name) for name in names)
    titles = "|".join(re.sub(" [>\u203a] ", "(?: >)? ", name) for name in escaped)
    return ["-t", rf"^(?!\s*(?:{titles})$)"]


# How each runner names a test that failed, and its options to skip some: pytest, Go, cargo, Vitest and Jest.
_RUNNERS: dict[str, Callable[[Sequence[str]], list[str]]] = {
    r"^(?:FAILED|ERROR) (\S+\.py::.+?)(?: - .*)?$": lambda names: [f"--deselect={name}" for name in names],
    r"^--- FAIL: (\w+) \(": lambda names: [f"-skip=^({'|'.join(names)})$"],
    r"^test ([\w:]+)(?: - should panic)? \.\.\. FAILED$": lambda names: [f"--skip={name}" for name in names],
    r"^ FAIL +(?:\|[^|]*\| +)?\S+ > (.+)$": _other_titles,
    r"^  \u25cf (?!Test suite failed to run|Console$)(.+)$": _other_titles,
}


@dataclass(frozen=True)
class Skipped:
    """The tests that a task's gate passes over."""

    names: Sequence[str] = ()
    options: Sequence[str] = ()  # for the test command

    def and_those_in(self, output: str, command: str) -> "Skipped | None":
        """Add the tests that a run's output says failed. Return None if it names no new one, or too many."""
        if CHANGED_TESTS not in command and not takes_options(command):
            return None
        for pattern, options in _RUNNERS.items():
            names = sorted({*self.names, *re.findall(pattern, _COLOUR.sub("", output), re.MULTILINE)})
            if len(self.names) < len(names) <= MOST_SKIPPED:
                dashes = ["--"] if _NEEDS_DASHES.search(command) else []
                return Skipped(names, [*dashes, *options(names)])
        return None

    def cover_all_new(self, tests: Sequence[Change]) -> bool:
        """Return whether a commit adds tests and all are skipped. What is left may ask only that a name exists."""
        new = {title for change in tests for title in _declared(change.after) - _declared(change.before)}
        own = tuple(re.split("::| [>\u203a] ", re.sub(r"(?<=\w)\[.*\]$", "", name))[-1] for name in self.names)
        # pytest and cargo also skip the tests whose names start with a given one.
        return bool(new) and all(title in own or (title.isidentifier() and title.startswith(own)) for title in new)


def _declared(text: str) -> set[str]:
    return set(map("".join, _DECLARED.findall(text)))


def takes_options(command: str) -> bool:
    """Return whether words added to a shell command would go to a test runner that can skip tests."""
    return bool(_ENDS_WITH_A_RUNNER.search(command))
