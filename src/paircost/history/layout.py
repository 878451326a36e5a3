"""The files of a pool: each task's folder, the table, and the plan."""

import csv
import os
import shlex
import stat
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from paircost.history.candidates import Candidate
from paircost.history.commits import History, start_history
from paircost.history.dependencies import Dependencies
from paircost.history.inline_tests import inline_tests
from paircost.history.skipping import CHANGED_TESTS, takes_options
from paircost.plan.questions import PLACEHOLDER
from paircost.plan.starter import above_workloads, write_schema
from paircost.record.rows import CANNOT_JUDGE
from paircost.tabular.formulas import guard
from paircost.trial.delivery.oracle import INLINE_TESTS
from paircost.util.file_trees import remove
from paircost.util.files import content_of, walk
from paircost.util.toml_file import toml_value

TABLE, TASKS, DEPENDENCIES, DROPPED, PLAN = "tasks.csv", "tasks", "dependencies", "dropped.csv", "plan.toml"
MARKED, WORKLOAD = "marked.csv", "history"
DROPPED_COLUMNS = ("commit", "reason", "detail")
_BEFORE_TESTS = ".paircost-oracle.sh"
_CAP_USD = 30
# git passes over whatever stands before a patch, and the shell never reads past `exec`.
_APPLY = '#!/bin/sh\nexec git apply --whitespace=nowarn "$0"\n'


def workload_table(
    shared: list[str], hidden: Sequence[Path], deliver: list[str], dependencies: Dependencies, test: str | None
) -> dict[str, Any]:
    """Return the plan's table for the pool's workload. With no `test`, each task names its runner in a column."""
    start = dependencies.activation(test or "")
    how = f"The tests run with: {start}{(test or '{runner}').replace(CHANGED_TESTS, 'TEST_FILES')}"
    gate = f". ./{_BEFORE_TESTS}; {start}" + (test or f"eval {{runner}} '{CHANGED_TESTS}'").replace(
        CHANGED_TESTS, '"$@"'
    )
    if test and CHANGED_TESTS not in test and takes_options(test):
        gate += ' "$@"'
    return {
        "tasks": TABLE,
        "statement": f"{TASKS}/{{task}}/prompt.md",
        "prompt": f"Make this change to the project in the current folder.\n\n{{statement}}\n\n{how}",
        "fixture": f"{TASKS}/{{task}}/fixture",
        "oracle": f"{TASKS}/{{task}}/oracle",
        "solution": f"{TASKS}/{{task}}/solution.sh",
        "dependencies": [f"{DEPENDENCIES}/{name}" for name in shared],
        "hide": list(map(str, hidden)),
        "gates": [{"name": "tests", "run": gate}],
        "deliver": deliver,
    }


def write_task(folder: Path, history: History, candidate: Candidate, dependencies: Dependencies) -> None:
    commit, split = candidate.commit, candidate.split
    history.write_files(commit.parent, folder / "fixture")
    start_history(folder / "fixture")
    dependencies.add_to(folder / "fixture")
    history.write_files(commit.id, folder / "oracle", [change.path for change in split.judges if change.blob])
    for path, tests in inline_tests(history, commit, split).items():
        (target := folder / "oracle" / f"{path}{INLINE_TESTS}").parent.mkdir(parents=True, exist_ok=True)
        remove(target)
        target.write_bytes(os.fsencode(tests))
    remove(folder / "oracle" / _BEFORE_TESTS)
    (folder / "oracle" / _BEFORE_TESTS).write_bytes(os.fsencode(_before_tests(candidate, dependencies)))
    (folder / "solution.sh").write_bytes(os.fsencode(_APPLY + history.patch(commit, split.solution)))
    (folder / "solution.sh").chmod(0o755)
    skipped = "".join(f"- {name}\n" for name in candidate.skipped.names)
    note = skipped and f"\nThese tests fail here whatever you do, and do not count:\n{skipped}"
    (folder / "prompt.md").write_text(f"{candidate.prompt}\n{note}", encoding="utf-8", errors="replace")


def share_files(fixture: Path, seen: dict[tuple[str, str], Path]) -> None:
    """Hard-link the files that earlier fixtures also have. They become read-only, since an edit would reach all."""
    for name, status in walk(fixture):
        path = fixture / name
        if stat.S_ISDIR(status.st_mode) or (name.startswith(".git/") and not name.startswith(".git/objects/")):
            continue
        if stat.S_ISREG(status.st_mode):
            path.chmod(status.st_mode & 0o555)
        if (first := seen.setdefault(content_of(path), path)) != path:
            with suppress(OSError):  # a file system with no hard links keeps the copy
                os.link(first, spare := fixture.with_name("spare"), follow_symlinks=False)
                spare.replace(path)


def write_table(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([guard(str(row[column])) for column in columns] for row in rows)


def is_unused(folder: Path) -> bool:
    """Return whether a folder holds nothing but the list from an earlier try that kept no task."""
    header = ",".join(DROPPED_COLUMNS).encode()
    return all(each.name == DROPPED and each.read_bytes().startswith(header) for each in folder.glob("*"))


def write_plan(path: Path, workload: Mapping[str, Any], sandboxed: bool) -> None:
    design = "" if sandboxed else 'sandbox = "none"\n'
    start = above_workloads(replace(PLACEHOLDER, name="own-tasks"), _CAP_USD, design)
    lines = [f"{key} = {toml_value(value)}" for key, value in workload.items() if value and key != "deliver"]
    patterns = " ".join(toml_value(pattern).replace(" ", "\\u0020") + "," for pattern in workload["deliver"])
    wrapped = textwrap.wrap(
        patterns, 120, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    deliver = ["deliver = [  # all but the tests, what steers them, and the dependencies", *wrapped, "]"]
    path.write_text("\n".join([start, f"[workloads.{WORKLOAD}]", *lines, *deliver, ""]), encoding="utf-8")
    write_schema(path.parent)


def _before_tests(candidate: Candidate, dependencies: Dependencies) -> str:
    """Return a script that removes what the commit removed, and sets "$@" to the tests to run and to skip."""
    split = candidate.split
    lines = [
        f"[ -d {shlex.quote(str(dependencies.folder / name))} ] || "
        f"{{ echo 'The pool has moved, and its links to its dependencies are broken.' >&2; exit {CANNOT_JUDGE}; }}"
        for name in dependencies.shared
    ]
    lines += [f"rm -f {shlex.quote(f'./{change.path}')}" for change in split.judges if not change.blob]
    lines += [
        f"[ -f {(path := shlex.quote(f'./{change.path}'))} ] || {{ echo The tests need {path} >&2; exit 1; }}"
        for change in split.inline_tests
    ]
    changed = [f"./{path}" for path in split.tests_to_run if CHANGED_TESTS in candidate.test]
    lines.append(shlex.join(["set", "--", *changed, *candidate.skipped.options]))
    return "\n".join(lines) + "\n"
