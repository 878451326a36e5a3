"""A workload's `harbor`, as a pool of tasks."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.commands import Invocation
from paircost.plan.harbor import SETTINGS, HarborTask, UnsupportedTaskError, read_task, without_canary
from paircost.plan.schema import Gate, Plan, Workload
from paircost.plan.tasks import LONGEST_PROMPT_BYTES, ImageSource, Task, existing, read_text, sampled
from paircost.util.wording import bulleted, join_truncated, suggest

GATE, TEST_SCRIPT = "tests", "/tests/test.sh"
_OWN_KEYS = {"harbor", "sample", "repeats", "exclude", "skills_for", "agent_network", "passes_untouched"}
_MOST_FAULTS_SHOWN = 40


def load_harbor(name: str, plan: Plan, folder: Path) -> tuple[Workload, list[Task]]:
    """Return a Harbor workload as an ordinary pool with one gate, and its tasks."""
    key, declared = f"workloads.{name}", plan.workloads[name]
    if others := sorted(declared.model_fields_set - _OWN_KEYS):
        raise BadInputError(
            f"{key}: Harbor tasks bring their own prompt, image and tests, and are run `repeats` times each. "
            f"Drop {join_truncated(others)}."
        )
    if isinstance(declared.passes_untouched, str):
        raise BadInputError(f"{key}.passes_untouched: must be true or false.")
    if plan.grind and plan.grind.workload in (None, name):
        raise BadInputError(f"{key}: a grind builds on one tree, and each Harbor task has an image of its own.")
    for arm in declared.skills_for or ():
        if arm not in plan.arms:
            raise BadInputError(f"{key}.skills_for: there is no arm {arm}. {suggest(arm, plan.arms)}")
    places = _task_folders(key, existing(f"{key}.harbor", folder, str(declared.harbor)), declared.exclude)
    tasks, refused = _read_tasks(key, sampled(key, declared, places, plan.design.seed), folder, declared)
    if refused:
        heading = f"{key}.harbor: paircost cannot run these tasks. Leave them out with `exclude`."
        raise BadInputError(listed(heading, refused))
    ordinary = {"prompt": "{instruction}", "gates": [Gate(name=GATE, run=TEST_SCRIPT)], "tasks": declared.harbor}
    return declared.model_copy(update=ordinary), tasks


def unsupported_tasks(key: str, folder: Path, harbor: str) -> dict[str, str]:
    """Return what each task of a set needs that paircost lacks, unless it can run none of them."""
    places = _task_folders(key, existing(f"{key}.harbor", folder, harbor), [])
    tasks, refused = _read_tasks(key, places, folder, Workload(harbor=harbor))
    return refused if tasks else {}


def listed(heading: str, refused: dict[str, str]) -> str:
    return bulleted(heading, [f"{task}: {needs}" for task, needs in refused.items()], _MOST_FAULTS_SHOWN)


def _read_tasks(
    key: str, places: dict[str, Path], folder: Path, declared: Workload
) -> tuple[list[Task], dict[str, str]]:
    tasks, refused = [], {}
    for task_id, place in places.items():
        try:
            tasks.append(_task(key, task_id, place, read_task(place, declared), folder, declared))
        except UnsupportedTaskError as error:
            refused[task_id] = str(error)
    return tasks, refused


def _task_folders(key: str, top: Path, exclude: list[str]) -> dict[str, Path]:
    """Return each task's folder by its path from `top`, which may be a task itself."""
    found, seen = {top.name: top} if (top / SETTINGS).is_file() else {}, set[str]()
    for folder, inner, files in () if found else os.walk(top, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen  # or a link would make two tasks of one
        seen.add(real)
        inner[:] = sorted(name for name in inner if is_new and not (name.startswith(".") or SETTINGS in files))
        if is_new and SETTINGS in files:
            found[os.path.relpath(folder, top)] = Path(folder)
    if not found:
        raise BadInputError(f"{key}.harbor: there is no {SETTINGS} in {top}, nor in any folder under it.")
    for pattern in exclude:
        if not any(fnmatchcase(task, pattern) for task in found):
            raise BadInputError(f"{key}.exclude: {pattern} names no task. {suggest(pattern, found)}")
    if not (kept := {task: path for task, path in found.items() if not any(fnmatchcase(task, p) for p in exclude)}):
        raise BadInputError(f"{key}.exclude: no task is left.")
    return kept


def _task(key: str, task_id: str, place: Path, harbor: HarborTask, folder: Path, declared: Workload) -> Task:
    prompt = without_canary(read_text(f"{key}.harbor", instruction := place / "instruction.md"))
    if not 0 < len(prompt.encode()) <= LONGEST_PROMPT_BYTES:
        raise UnsupportedTaskError(f"an instruction that is empty, or over {LONGEST_PROMPT_BYTES:,} bytes")
    files, dockerfile = place / "environment", place / "environment" / "Dockerfile"
    built = ImageSource(os.path.relpath(dockerfile, folder), dockerfile, (files,))
    return Task(
        id=task_id,
        features=harbor.features,
        prompts=[prompt],
        fixture=files if files.is_dir() and not dockerfile.exists() else None,  # Harbor copies it to the work folder
        oracle=place / "tests",
        solution=place / "solution" if (place / "solution" / "solve.sh").is_file() else None,
        deliver=None,
        gates={GATE: Invocation([TEST_SCRIPT], [])},
        statement=instruction,
        passes_untouched=declared.passes_untouched is True,
        image=ImageSource(harbor.docker_image) if harbor.docker_image else built,
        harbor=harbor,
    )
