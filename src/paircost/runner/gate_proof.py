"""Proving a task's gates: they fail on the untouched fixture, pass on the solution, and answer the same twice."""

import secrets
from dataclasses import dataclass, replace
from typing import Literal

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Score
from paircost.trial.bench import Bench
from paircost.trial.gates import last_words_in_a_line, score_trial
from paircost.trial.solution import solved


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
    async with solved(bench, task) as (workspace, folder, _changes):
        score = await score_trial(bench, task, workspace, folder, workspace.root.name)
        return _Judgement(score, last_words_in_a_line(folder, score))


async def complaint_about(bench: Bench, task: Task, work: TrialFolder) -> str | None:
    """What the gates have against work that was done in another folder. No trial finds it afterwards."""
    name = secrets.token_hex(8)
    async with bench.workspace(name, task, keep=False) as workspace:
        score = await score_trial(bench, task, workspace, work, name)
    return None if score.success else last_words_in_a_line(work, score)
