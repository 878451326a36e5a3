"""Answers from the repository's history."""

import subprocess


def first_set(name: str, value: int) -> str:
    return f"Answer: {_changes(f'^{name} ?= ?{value}$')[0]}"


def removed(name: str) -> str:
    (commit,) = (commit for commit in _changes(f"^{name} ?=") if not _git("grep", "--word-regexp", name, commit))
    return f"Answer: {commit}"


def _changes(pattern: str) -> list[str]:
    return _git("log", "--reverse", "--format=%H", f"-G{pattern}").split()


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, check=False).stdout
