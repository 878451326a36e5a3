"""A workload's tasks, with their placeholders filled and their files found."""

import hashlib
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from paircost.errors import BadInputError
from paircost.plan.background import TaskService, task_service
from paircost.plan.commands import Invocation, fill, invocation, texts_in
from paircost.plan.fields import MOST_PAIRS, Command
from paircost.plan.harbor import HarborTask
from paircost.plan.schema import Gate, Workload
from paircost.plan.shell import PLACEHOLDER
from paircost.tabular.rows import read_rows
from paircost.util.files import digest
from paircost.util.wording import join_truncated, suggest
from paircost.workloads.builtin.cache import FIXTURE, ORACLE, SOLUTION, TaskCache
from paircost.workloads.builtin.catalogue import BUILTINS, GIT

LONGEST_PROMPT_BYTES = 120_000  # Linux passes at most 128 KiB in one variable or argument
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0", "")
_OWN_KEYS = {"builtin", "pairs", "variants", "repeats"}

T = TypeVar("T")


@dataclass(frozen=True)
class ImageSource:
    """Where a task's image comes from."""

    name: str  # the image's own, or the path of its Dockerfile from the plan
    dockerfile: Path | None = None
    locked_paths: tuple[Path, ...] = ()  # while these match the lock, it is not built again


@dataclass(frozen=True)
class Task:
    """One task of a workload, ready to run."""

    id: str
    features: dict[str, str]
    prompts: list[str]  # the first, then each follow-up
    fixture: Path | None
    oracle: Path | None
    solution: Invocation | Path | None  # a command, or a folder of finished files
    deliver: list[str] | None
    gates: dict[str, Invocation]
    statement: Path | None = None
    dependencies: Sequence[Path] = ()
    passes_untouched: bool = False
    guards_tests: bool = True  # not under a lock in format 1
    tree_check: Invocation | None = None  # in a grind
    services: Sequence[TaskService] = ()
    image: ImageSource | None = None
    harbor: HarborTask | None = None  # its tests are the `oracle`

    @property
    def judges(self) -> list[Invocation]:
        """The gates, and a grind's check of the whole tree."""
        return [*self.gates.values(), *filter(None, [self.tree_check])]

    @property
    def gate_scripts(self) -> list[Path]:
        return [script for gate in self.gates.values() for script in gate.scripts]

    @property
    def hidden_paths(self) -> list[Path]:
        """What the agent must never see."""
        solution = self.solution.scripts if isinstance(self.solution, Invocation) else [self.solution]
        built_from = [path for path in self.image.locked_paths if path != self.fixture] if self.image else []
        settings = [*built_from, self.harbor and self.harbor.settings]
        return [path for path in (self.oracle, self.statement, *solution, *self.gate_scripts, *settings) if path]


def load_tasks(name: str, workload: Workload, folder: Path, seed: int, *, format_1: bool = False) -> list[Task]:
    key = f"workloads.{name}"
    if workload.tasks is None:
        return [make_task(key, workload, folder, name, {}, format_1=format_1)]
    rows = _read_pool(key, folder / workload.tasks)
    _refuse_misspelt_placeholders(key, workload, [*rows[0], *(["statement"] if workload.statement else [])])
    chosen = sampled(key, workload, {row["task"]: row for row in rows}, seed)
    return [make_task(key, workload, folder, task_id, row, format_1=format_1) for task_id, row in chosen.items()]


def sampled(key: str, workload: Workload, pool: dict[str, T], seed: int) -> dict[str, T]:
    """Return the workload's `sample` of a pool, or all of it."""
    if workload.sample:
        if workload.sample > len(pool):
            raise BadInputError(f"{key}.sample: {workload.sample} is more than the pool's {len(pool)} tasks.")
        pool = {task: pool[task] for task in sorted(pool, key=lambda task: seeded_rank(seed, task))[: workload.sample]}
    if len(pool) * (workload.repeats or 1) > MOST_PAIRS:
        raise BadInputError(f"{key}: a workload has at most {MOST_PAIRS:,} pairs. Draw a `sample`.")
    return pool


def seeded_rank(seed: int, task_id: str) -> bytes:
    """Return a sort key that depends on neither the rows' order nor a random generator's version."""
    return hashlib.sha256(f"{seed}:{task_id}".encode()).digest()


def gate_invocation(
    command: Command, folder: Path, row: dict[str, str], trees: Sequence[Path | None], *, format_1: bool = False
) -> Invocation:
    def in_workspace(word: str) -> bool:
        # A bare name may be the very file that the agent is asked to write.
        return "/" not in word or (word[0] != "/" and any(os.path.lexists(tree / word) for tree in trees if tree))

    return invocation(command, folder, row, in_workspace, format_1=format_1)


def existing(key: str, folder: Path, relative: str) -> Path:
    """Return the full path for a plan's key, or raise if nothing is there."""
    path = Path(os.path.normpath(folder / os.path.expanduser(relative)))  # noqa: PTH111 (which never raises)
    if not os.path.exists(path):  # noqa: PTH110
        raise BadInputError(f"{key}: there is no {path}.")
    return path


def _read_pool(key: str, path: Path) -> list[dict[str, str]]:
    rows = read_rows(existing(f"{key}.tasks", path.parent, path.name))
    if not rows:
        raise BadInputError(f"{key}.tasks: {path} has no rows.")
    if "task" not in rows[0]:
        raise BadInputError(f"{key}.tasks: {path} needs a column `task`. It has: {join_truncated(rows[0])}.")
    for number, row in enumerate(rows, 1):
        row["task"] = row["task"].strip()
        if not row["task"]:
            raise BadInputError(f"{key}.tasks: row {number} of {path} has no `task`.")
        if any("\0" in value for value in row.values()):
            raise BadInputError(f"{key}.tasks: row {number} of {path} holds a NUL character.")
    if repeated := [task for task, count in Counter(row["task"] for row in rows).items() if count > 1]:
        raise BadInputError(
            f"{key}.tasks: {path} lists a task twice: {join_truncated(repeated)}. Use `repeats` to repeat one."
        )
    return rows


def _refuse_misspelt_placeholders(key: str, workload: Workload, columns: list[str]) -> None:
    for text in texts_in(workload.model_dump()):
        for name in PLACEHOLDER.findall(text):
            nearest = get_close_matches(name.lower(), columns, n=1, cutoff=0.75)
            if name.isidentifier() and nearest and name.lower() not in columns and f"${{{name}}}" not in text:
                raise BadInputError(f"{key}: the pool has no column for {{{name}}}. Did you mean {{{nearest[0]}}}?")


def _existing_folder(key: str, folder: Path, relative: str) -> Path:
    path = existing(key, folder, relative)
    if not path.is_dir():
        raise BadInputError(f"{key}: {path} must be a folder.")
    return path


def make_task(key: str, workload: Workload, folder: Path, task_id: str, row: dict[str, str], *, format_1: bool) -> Task:
    """Build a task from a workload and one row of its pool. `format_1` applies the rules of a lock in that format."""
    fixture, oracle = (
        None if relative is None else _existing_folder(f"{key}.{name}", folder, fill(relative, row))
        for name, relative in (("fixture", workload.fixture), ("oracle", workload.oracle))
    )
    statement = existing(f"{key}.statement", folder, fill(workload.statement, row)) if workload.statement else None
    texts = row | ({"statement": read_text(f"{key}.statement", statement)} if statement else {})
    prompts = [fill(prompt, texts) for prompt in (workload.prompt, *workload.follow_ups)]
    if any(len(prompt.encode()) > LONGEST_PROMPT_BYTES for prompt in prompts):
        raise BadInputError(f"{key}.prompt: over {LONGEST_PROMPT_BYTES:,} bytes. Put long material in the fixture.")
    return Task(
        id=task_id,
        features={column: value for column, value in row.items() if column != "task"},
        prompts=prompts,
        fixture=fixture,
        oracle=oracle,
        solution=_solution(key, workload, folder, row, format_1=format_1),
        deliver=workload.deliver and [fill(pattern, row, _escape_pattern) for pattern in workload.deliver],
        gates={
            gate.name: gate_invocation(gate.run, folder, row, (fixture, oracle), format_1=format_1)
            for gate in workload.gates
        },
        statement=statement,
        dependencies=[existing(f"{key}.dependencies", folder, fill(each, row)) for each in workload.dependencies],
        guards_tests=not format_1,
        services=[task_service(each, folder, row, (fixture, oracle)) for each in workload.services],
        passes_untouched=_passes_untouched(key, workload.passes_untouched, row),
        image=_image(key, workload, folder, row, fixture),
    )


def _image(key: str, workload: Workload, folder: Path, row: dict[str, str], fixture: Path | None) -> ImageSource | None:
    if workload.exclude or workload.skills_for is not None or workload.agent_network != "plan":
        raise BadInputError(f"{key}: `exclude`, `skills_for` and `agent_network` belong to `harbor`.")
    if workload.image and workload.dockerfile:
        raise BadInputError(f"{key}: give `image` or `dockerfile`, not both.")
    if workload.dockerfile is None:
        return ImageSource(fill(workload.image, row)) if workload.image else None
    if not (path := existing(f"{key}.dockerfile", folder, fill(workload.dockerfile, row))).is_file():
        raise BadInputError(f"{key}.dockerfile: {path} must be a file.")
    return ImageSource(os.path.relpath(path, folder), path, (fixture if fixture and fixture in path.parents else path,))


def _passes_untouched(key: str, stated: bool | str, row: dict[str, str]) -> bool:
    if isinstance(stated, bool):
        return stated
    if (value := fill(stated, row).strip().lower()) not in _YES + _NO:
        raise BadInputError(f"{key}.passes_untouched: {stated} must be a column of true or false, and gave {value!r}.")
    return value in _YES


def read_text(key: str, path: Path) -> str:
    with suppress(UnicodeDecodeError):
        if (text := path.read_text(encoding="utf-8-sig").strip()) and "\0" not in text:
            return text
    raise BadInputError(f"{key}: {path} must hold text, saved as UTF-8.")


def _solution(
    key: str, workload: Workload, folder: Path, row: dict[str, str], *, format_1: bool
) -> Invocation | Path | None:
    if workload.solution is None:
        return None
    if isinstance(workload.solution, str) and not re.search(r"[\s;&|<>]", workload.solution):
        relative = fill(workload.solution, row)
        if "/" in relative or "." in relative or (folder / relative).exists():
            path = existing(f"{key}.solution", folder, relative)
            if path.is_dir():
                return path
            argv = [str(path)] if os.access(path, os.X_OK) else ["/bin/sh", str(path)]
            return Invocation(argv, argv[:1], scripts=[path])
    return invocation(workload.solution, folder, row, format_1=format_1)


def _escape_pattern(value: str) -> str:
    return re.sub(r"([\\*?\[\]!#])", r"\\\1", value)


def load_builtin(
    name: str, declared: Workload, folder: Path, seed: int, *, format_1: bool = False
) -> tuple[Workload, list[Task]]:
    """Return a built-in as an ordinary workload with its tasks, so that a lock says it all and needs no generator."""
    key, chosen = f"workloads.{name}", str(declared.builtin)
    if chosen not in BUILTINS:
        raise BadInputError(f"{key}.builtin: there is no built-in of that name. {suggest(chosen, BUILTINS)}")
    if others := sorted(declared.model_fields_set - _OWN_KEYS):
        raise BadInputError(
            f"{key}: a `builtin` takes only `pairs`, or `variants` and `repeats`. Drop {join_truncated(others)}."
        )
    builtin, cache = BUILTINS[chosen], TaskCache(folder, seed, digest)
    if GIT in builtin.needs and shutil.which("git") is None:  # even a lock needs it, to read the fixture's commit
        raise BadInputError(GIT.missing(name))
    rows = [cache.task(chosen, number) for number in range(1, (declared.variants or 1) + 1)]
    shown = {"task": "{task}", "prompt": "{prompt}"} if declared.variants else rows[0]
    place = f"{cache.place}/{shown['task']}"
    gates = {**builtin.earlier_gates, f"built-in {chosen}": builtin.gate}
    workload = declared.model_copy(
        update={
            "prompt": shown["prompt"],
            "gates": [Gate(name=gate, run=run) for gate, run in gates.items()],
            "fixture": f"{place}/{FIXTURE}",
            "oracle": f"{place}/{ORACLE}",
            "solution": ["{python}", "-IS", f"{place}/{SOLUTION}"],
            "deliver": builtin.sources and [f"/{builtin.sources}/**"],
            "tasks": cache.place if declared.variants else None,
        }
    )

    def task(row: dict[str, str]) -> Task:
        task_id, features = (row["task"], {"kind": row["kind"]}) if declared.variants else (name, {})
        made = make_task(key, workload, folder, task_id, row | {"python": sys.executable}, format_1=format_1)
        return replace(made, features=features)

    return workload, [task(row) for row in rows]
