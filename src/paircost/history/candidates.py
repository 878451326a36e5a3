"""Choosing the commits that are worth a run of their tests."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from paircost.history.changelog import Changelog
from paircost.history.commits import Change, Commit, History
from paircost.history.interface import interface_of
from paircost.history.marks import before_the_fix, gives_away, is_thin
from paircost.history.roles import FileSplit, Roles
from paircost.history.skipping import CHANGED_TESTS, Skipped
from paircost.history.statement import cleaned, joined
from paircost.util.git import GitError

MOST_LINES = 2_000
MOST_FILES = 500


class Reason(StrEnum):
    """Why a commit makes no task."""

    NO_PARENT = "has no parent here"
    UNREADABLE = "git cannot read its files"
    NO_TESTS = "changes no tests"
    NO_CODE = "changes no code"
    TOO_LARGE = f"changes over {MOST_LINES:,} lines of code or {MOST_FILES} files"
    INSTALLED = "the dependencies hold a copy of its code"
    PASSES_BEFORE = "the tests pass before it"
    FAILS_AFTER = "the tests fail after it"
    FLAKY = "the tests gave two different answers"
    CANNOT_RUN = "the tests could not be run"
    THIN = "its prompt says too little"
    GIVES_AWAY = "its prompt gives the fix away"
    PRIVATE = "its tests rely on private code that it changes"


@dataclass(frozen=True)
class Dropped:
    """A commit that makes no task."""

    commit: Commit
    reason: Reason
    detail: str = ""


@dataclass(frozen=True)
class Candidate:
    """A commit that makes a task if its gates can be proved."""

    commit: Commit
    split: FileSplit
    prompt: str
    mark: Dropped | None  # why it would be an unfair task
    test: str = ""  # the command with which it is proved
    skipped: Skipped = field(default_factory=Skipped)
    install: str = ""  # the folder of the dependencies with which it was proved

    @property
    def id(self) -> str:
        """The task's id. An agent can read it, so it must not be a way to look the commit up."""
        return f"{self.commit.date}-{hashlib.sha256(self.commit.id.encode()).hexdigest()[:8]}"

    @property
    def row(self) -> dict[str, object]:
        return {
            "task": self.id,
            "commit": self.commit.id,
            "code_files": len(self.split.code),
            "code_lines": _lines(self.split.code),
            "test_files": len(self.split.tests),
            "test_lines": _lines(self.split.tests),
            "message_chars": len(self.prompt),
            "skipped_tests": len(self.skipped.names),
            "runner": self.test.removesuffix(f" {CHANGED_TESTS}"),
            "dependencies": self.install,
        }


def find_candidates(history: History, commits: Sequence[Commit], roles: Roles) -> Iterator[Candidate | Dropped]:
    """Yield each commit as a candidate, or with the reason to drop it. No tests are run."""
    changelog = Changelog(history)
    for commit in commits:
        try:
            yield _assess(history, commit, roles, changelog) if commit.parent else Dropped(commit, Reason.NO_PARENT)
        except GitError as error:
            yield Dropped(commit, Reason.UNREADABLE, f"If this is a partial clone, use a full one. {error}")


def _assess(history: History, commit: Commit, roles: Roles, changelog: Changelog) -> Candidate | Dropped:
    changes = history.changes(commit)
    if not any(change.blob and (roles.is_test(change.path) or change.path.endswith(".rs")) for change in changes):
        return Dropped(commit, Reason.NO_TESTS)
    if sum(roles.is_code(change.path) for change in changes) > MOST_FILES:
        return Dropped(commit, Reason.TOO_LARGE)
    split = roles.split(history.with_texts(changes), history.files(commit.parent), history.submodules(commit.id))
    if not any(change.blob for change in split.tests):
        return Dropped(commit, Reason.NO_TESTS)
    if not split.code:
        return Dropped(commit, Reason.NO_CODE)
    if _lines(split.code) > MOST_LINES:
        return Dropped(commit, Reason.TOO_LARGE)
    return _with_prompt(history, commit, split, changelog)


def _with_prompt(history: History, commit: Commit, split: FileSplit, changelog: Changelog) -> Candidate:
    code, tests = ([line for change in changes for line in change.added] for changes in (split.code, split.tests))
    entries = [cleaned(entry, code, tests) for entry in changelog.entries(commit, [*split.prose, *split.code])]
    message, public = cleaned(commit.message, code, tests), "\n".join(entries)
    if not is_thin(public):  # then the message's account of the fix can be spared
        message = before_the_fix(message, split, public)
    statement = joined(message, entries)
    interface = interface_of(split, statement, partial(history.absent, commit.parent))
    mark = None
    if interface.private:
        mark = Dropped(commit, Reason.PRIVATE, ", ".join(interface.private))
    elif told := gives_away(message, split, public):
        mark = Dropped(commit, Reason.GIVES_AWAY, told)
    elif is_thin(statement + interface.documentation):
        mark = Dropped(commit, Reason.THIN, statement)
    return Candidate(commit, split, f"{statement}\n\n{interface.text}".strip() or "(The commit says nothing.)", mark)


def _lines(changes: Sequence[Change]) -> int:
    return sum(change.lines_added + change.lines_removed for change in changes)
