"""Which pairs a workload has, and in what order the arms run in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paircost.errors import BadInputError, suggest
from paircost.plan.study import Study
from paircost.plan.tasks import Task
from paircost.record.rows import Role
from paircost.runner.handover import Handover


@dataclass(frozen=True)
class Solo:
    """What makes a pair one try of a grind: a single arm, working on a state of the bank."""

    arm: str
    tree: Path
    commit: str
    handover: Handover | None = None


@dataclass(frozen=True, slots=True)
class Pair:
    workload: str
    number: int
    task: Task
    role: Role = "measured"
    repeat: int = 1
    solo: Solo | None = None

    def __str__(self) -> str:
        if self.solo:
            return f"the try of {self.solo.arm} at {self.task.id}"
        return "the smoke run" if self.role == "smoke" else f"{self.workload} pair {self.number}"


def pairs_of(study: Study, workload: str) -> list[Pair]:
    """Warm-ups, then measured pairs. A task's repeats follow each other, so that their orders balance too."""
    tasks, count = study.tasks[workload], study.pairs(workload)
    repeats = count // len(tasks)
    warmups = [Pair(workload, number, tasks[0], "warmup") for number in range(1 - study.plan.design.warmup, 1)]
    return warmups + [Pair(workload, i + 1, tasks[i // repeats], repeat=i % repeats + 1) for i in range(count)]


def order_in_pair(arms: Sequence[str], number: int) -> list[str]:
    first = number % len(arms)
    return [*arms[first:], *arms[:first]]


def chosen_workloads(study: Study, only: Sequence[str]) -> list[str]:
    names = [name.strip() for listed in only for name in listed.split(",")]
    for name in names:
        if name not in study.plan.workloads:
            raise BadInputError(f"--only: the plan has no workload `{name}`. {suggest(name, study.plan.workloads)}")
    return [name for name in study.plan.workloads if name in names or not names]
