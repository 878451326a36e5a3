"""Which pairs a workload has, and in what order the arms run in each."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.loading import LoadedPlan
from paircost.plan.tasks import Task
from paircost.record.rows import Role
from paircost.runner.handover import Handover
from paircost.util.wording import suggest


@dataclass(frozen=True)
class GrindTry:
    """What makes a pair one try of a grind: a single arm, working on a state of the bank."""

    arm: str
    tree: Path
    commit: str
    handover: Handover | None = None


@dataclass(frozen=True, slots=True)
class Pair:
    """One task, to be run once in each arm. In a grind it has a single arm."""

    workload: str
    number: int
    task: Task
    role: Role = "measured"
    repeat: int = 1
    grind_try: GrindTry | None = None
    candidates: frozenset[str] | None = None  # in a race, the arms that run beside the baseline

    def arms(self, loaded: LoadedPlan) -> list[str]:
        """Return the pair's arms, in the order in which they run."""
        if self.grind_try:
            return [self.grind_try.arm]
        return order_in_pair(loaded.plan.arm_order, self.number, self.candidates)

    def __str__(self) -> str:
        if self.grind_try:
            return f"the try of {self.grind_try.arm} at {self.task.id}"
        return "the smoke run" if self.role == "smoke" else f"{self.workload} pair {self.number}"


def pairs_of(loaded: LoadedPlan, workload: str) -> list[Pair]:
    """Return the warm-ups, then the measured pairs. A task's repeats are adjacent, so that their orders balance."""
    tasks, count = loaded.tasks[workload], loaded.pairs(workload)
    repeats = count // len(tasks)
    warmups = [Pair(workload, number, tasks[0], "warmup") for number in range(1 - loaded.plan.design.warmup, 1)]
    return warmups + [Pair(workload, i + 1, tasks[i // repeats], repeat=i % repeats + 1) for i in range(count)]


def order_in_pair(arms: Sequence[str], number: int, candidates: Container[str] | None = None) -> list[str]:
    """Return the baseline, which is first in `arms`, and the candidates, rotated so that each goes first in turn."""
    if candidates is not None:
        arms = [arms[0], *(arm for arm in arms[1:] if arm in candidates)]
    first = number % len(arms)
    return [*arms[first:], *arms[:first]]


def chosen_workloads(loaded: LoadedPlan, only: Sequence[str]) -> list[str]:
    names = [name.strip() for listed in only for name in listed.split(",")]
    for name in names:
        if name not in loaded.plan.workloads:
            raise BadInputError(f"--only: the plan has no workload `{name}`. {suggest(name, loaded.plan.workloads)}")
    return [name for name in loaded.plan.workloads if name in names or not names]
