"""Proving a task's gates: they fail on the untouched fixture, pass on the solution, and answer the same twice."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Score
from paircost.trial.bench import Bench
from paircost.trial.gates import last_words, score_trial
from paircost.trial.processes import in_thread
from paircost.trial.solution import apply_solution
from paircost.trial.trees import remove


@dataclass(frozen=True)
class _Judgement:
    score: Score
    last_output: str

    @property
    def pattern(self) -> list[bool | None]:
        return [gate.passed for gate in self.score.gates]


async def gate_faults(bench: Bench, task: Task) -> list[str]:
    untouched = [await _judge(bench, replace(task, solution=None)) for _ in range(2)]
    faults = list(_faults(untouched, "the untouched fixture", expected=False))
    if task.solution is not None:
        try:
            faults += _faults([await _judge(bench, task) for _ in range(2)], "the solution", expected=True)
        except BadInputError as error:
            faults.append(str(error))
    return faults


def _faults(runs: list[_Judgement], work: str, expected: bool) -> Iterator[str]:
    first, second = runs
    if first.pattern != second.pattern:
        yield f"The gates gave two different answers on {work}. Make them deterministic."
    elif first.score.success is None:
        yield f"The gates cannot judge {work}. {first.last_output}"
    elif first.score.success and not expected:
        yield "The gates pass on the untouched fixture, so an agent that does nothing would succeed."
    elif expected and not first.score.success:
        yield f"The gates fail on {work}. {first.last_output}"


async def _judge(bench: Bench, task: Task) -> _Judgement:
    name = secrets.token_hex(8)
    folder = TrialFolder(bench.scratch / f"proof-{name}")
    workspace = await in_thread(lambda: bench.new_workspace(name, task))
    try:
        await apply_solution(bench, task, workspace, folder)
        score = await score_trial(bench, task, workspace, folder, name)
        return _Judgement(score, " ".join(last_words(folder, score).split()))
    finally:
        workspace.discard()
        remove(folder.path)
