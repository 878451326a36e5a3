"""Proving a task's gates: they fail on the untouched fixture, pass on the solution, and answer the same twice."""

import secrets
from dataclasses import dataclass, replace
from typing import Literal

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Score
from paircost.trial.bench import Bench
from paircost.trial.gates import last_words, score_trial
from paircost.trial.solution import apply_solution
from paircost.trial.trees import remove


@dataclass(frozen=True)
class GateFault:
    kind: Literal["flaky", "cannot_judge", "passes_untouched", "fails_solved"]
    message: str


@dataclass(frozen=True)
class _Judgement:
    score: Score
    last_output: str

    @property
    def pattern(self) -> list[bool | None]:
        return [gate.passed for gate in self.score.gates]


async def gate_fault(bench: Bench, task: Task) -> GateFault | None:
    """The first thing found wrong."""
    if fault := await _fault_on(bench, replace(task, solution=None), "the untouched fixture", expected=False):
        return fault
    if task.solution is None:
        return None
    try:
        return await _fault_on(bench, task, "the solution", expected=True)
    except BadInputError as error:
        return GateFault("cannot_judge", str(error))


async def _fault_on(bench: Bench, task: Task, work: str, expected: bool) -> GateFault | None:
    first, second = await _judge(bench, task), await _judge(bench, task)
    if first.pattern != second.pattern:
        return GateFault("flaky", f"The gates gave two different answers on {work}. Make them deterministic.")
    if first.score.success is None:
        return GateFault("cannot_judge", f"The gates cannot judge {work}. {first.last_output}")
    if first.score.success == expected:
        return None
    if expected:
        return GateFault("fails_solved", f"The gates fail on {work}. {first.last_output}")
    return GateFault("passes_untouched", f"The gates pass on {work}, so an agent that does nothing would succeed.")


async def _judge(bench: Bench, task: Task) -> _Judgement:
    name = secrets.token_hex(8)
    folder = TrialFolder(bench.scratch / f"proof-{name}")
    try:
        async with bench.workspace(name, task) as workspace:
            await apply_solution(bench, task, workspace, folder)
            score = await score_trial(bench, task, workspace, folder, name)
        return _Judgement(score, " ".join(last_words(folder, score).split()))
    finally:
        remove(folder.path)
