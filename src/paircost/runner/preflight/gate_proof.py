"""Proving a task's gates: they fail on the untouched fixture, pass on the solution, and answer the same twice."""

import os
import re
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Score
from paircost.trial.delivery.decision import delivery
from paircost.trial.gates import gate_summary, gate_summary_line, score_trial
from paircost.trial.harbor.scoring import judged_in_image
from paircost.trial.last_line import tail_of
from paircost.trial.resources import TrialResources
from paircost.trial.solution import solved
from paircost.trial.workspace.workspace import Workspace
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

_NOT_FOUND = re.compile(
    r"(?m): \d+: ([\w.+-]+): not found$|: ([\w.+-]+): command not found$"
    r"|^(?:\S*/)?(?:g?make|env)(?:\[\d+\])?: ['\u2018]?([\w.+-]+)['\u2019]?: No such file or directory$"
    r"|(?:^|python[\d.]*): No module named (pytest|tox|nox|nose2|coverage|mypy|ruff|flake8|pylint)$"
)
_SHELL_FOUND_NO_PROGRAM = 127
_CHOOSES_ITS_PROGRAMS = re.compile(r"\bPATH\b|command -v|(?<![\w./-])(?:type|which|hash|source)\s|(?:^|[;&\n])\s*\.\s")


@dataclass(frozen=True)
class GateFault:
    """Why a task's gates cannot be trusted."""

    kind: Literal["flaky", "cannot_start", "cannot_judge", "passes_untouched", "fails_solved"]
    message: str
    output: str = field(default="", repr=False)  # the end of what the last gate printed, line by line


@dataclass(frozen=True)
class Proof:
    """What to prove of one task. It is plain data, so that it can travel to a worker."""

    task: Task
    runs: int = 2
    tree: Path | None = None  # in a grind, it takes the fixture's place
    solved: Path | None = None  # the solution's work, if that was done on another machine
    with_solution: bool = True  # for a Harbor task, whose solution also shows which hosts its tests need


@dataclass(frozen=True)
class _Judgement:
    score: Score
    last_output: str
    not_installed: str | None  # says which program a gate looked for in vain
    withheld: list[str]
    output: str

    @property
    def pattern(self) -> list[bool | None]:
        return [gate.passed for gate in self.score.gates]


async def gate_fault(resources: TrialResources, proof: Proof) -> GateFault | None:
    """Run a proof, and return the first fault that it finds."""
    task, untouched = proof.task, replace(proof, task=replace(proof.task, solution=None), solved=None)
    if task.harbor:
        untouched = replace(proof, with_solution=False)
    judged = await _judge_repeatedly(resources, untouched)
    fault = _fault_in(judged, "the untouched fixture", expected=None if task.passes_untouched else False)
    if not fault and (task.solution or proof.solved):
        try:
            judged = await _judge_repeatedly(resources, proof)
        except BadInputError as error:
            return GateFault("cannot_judge", str(error))
        if not (fault := _fault_in(judged, "the solution", expected=True)):
            return None
    fault = fault and replace(fault, output=judged[0].output)
    if judged[0].score.success:
        return fault
    # With nothing that passes, a gate that cannot run looks like one that waits for the work.
    cause = await _what_the_machine_lacks(resources, untouched, judged[0])
    return GateFault("cannot_start", cause) if cause else fault


def program_not_found(output: str) -> str | None:
    """Return the program that a shell, make or Python says is not installed."""
    found = _NOT_FOUND.search(output)
    return found[found.lastindex or 0] if found else None


def _fault_in(judged: list[_Judgement], work: str, expected: bool | None) -> GateFault | None:
    first = judged[0]
    if any(other.pattern != first.pattern for other in judged):
        return GateFault("flaky", f"The gates gave two different answers on {work}. Make them deterministic.")
    if first.score.success is None:
        program = first.score.gates[-1].missing_program
        advice = f" If the work is to make it, begin the gate with: test -x {program} &&" * bool(program)
        return GateFault("cannot_judge", f"The gates cannot judge {work}. {first.last_output}{advice}")
    if expected in (None, first.score.success):
        return None
    if not expected:
        return GateFault(
            "passes_untouched",
            f"The gates pass on {work}, so an agent that does nothing would succeed. "
            "If that is meant, set `passes_untouched = true` in the workload.",
        )
    kept_back = (
        f", whose changes to {join_truncated(first.withheld)} do not reach them unless `deliver` names those files"
    )
    return GateFault("fails_solved", f"The gates fail on {work}{kept_back * bool(first.withheld)}. {first.last_output}")


async def _what_the_machine_lacks(resources: TrialResources, untouched: Proof, judged: _Judgement) -> str | None:
    if os.statvfs(resources.scratch).f_flag & getattr(os, "ST_NOEXEC", 0):
        return (
            f"No program in a workspace can run, because $TMPDIR ({resources.scratch.parent}) is mounted noexec. "
            "Point TMPDIR at another disk."
        )
    gates, image = untouched.task.gates, untouched.task.image
    find_program = resources.images.image(image.name).has_program if image else shutil.which
    words = [word for gate in gates.values() for command in gate.commands for word in command.words]
    for name, gate in gates.items():
        for program in () if _CHOOSES_ITS_PROGRAMS.search(" ".join(gate.argv[1:])) else gate.programs:
            # One that the gates name twice may be built by one command and run by the next.
            is_installed_program = "/" not in program or (program[0] == "/" and words.count(program) < 2)
            if is_installed_program and not find_program(program):
                return _not_installed(name, program)
    if untouched.runs > 1 and len(judged.score.gates) < len(gates) and not judged.score.gates[-1].timed_out:
        judged = await _judge(resources, untouched, every_gate=True)
    return judged.not_installed


def _not_found_by_a_gate(task: Task, folder: TrialFolder, score: Score) -> str | None:
    for gate in score.gates:
        output, errors = (tail_of(folder.gate_output(score.id, gate.name, each), 4000) for each in ("stdout", "stderr"))
        # Further up, it may be a test's own output.
        said = (
            f"{output}\n{errors}" if gate.exit_code == _SHELL_FOUND_NO_PROGRAM else "\n".join(errors.splitlines()[-3:])
        )
        may_be_built = re.search(r"\bPATH=.*\$PWD|\bPATH=[\"']?[\w.]", " ".join(task.gates[gate.name].argv))
        if not (gate.passed or may_be_built) and (program := program_not_found(said)):
            return f"{_not_installed(gate.name, program)} It said: {' '.join(said[-200:].split())}"
    return None


def _not_installed(gate: str, program: str) -> str:
    return f"The gate {gate} needs {program}, which is not installed. If the work is to provide it, give a `solution`."


async def _judge_repeatedly(resources: TrialResources, proof: Proof) -> list[_Judgement]:
    judged = [await _judge(resources, proof)]
    while len(judged) < proof.runs and not judged[0].score.gates[-1].timed_out:
        judged.append(await _judge(resources, proof))
    return judged


async def _judge(resources: TrialResources, proof: Proof, *, every_gate: bool = False) -> _Judgement:
    task = proof.task
    if task.harbor:
        async with judged_in_image(resources, task, solved=proof.with_solution) as (score, folder, trouble):
            said = f"{trouble} {gate_summary_line(folder, score)}".strip()
            return _Judgement(score, said, None, [], gate_summary(folder, score, 100_000))
    async with _work(resources, proof) as (workspace, folder):
        score = await score_trial(resources, task, workspace, folder, workspace.root.name, every_gate=every_gate)
        missing = _not_found_by_a_gate(task, folder, score)
        withheld = delivery(task, workspace.fixture, folder).withheld
        judgement = _Judgement(
            score, gate_summary_line(folder, score), missing, withheld, gate_summary(folder, score, 2000)
        )
        if task.solution or proof.solved:
            await in_thread(workspace.create)  # the copy waits for a trial, whose agent could look for it
        return judgement


@asynccontextmanager
async def _work(resources: TrialResources, proof: Proof) -> AsyncIterator[tuple[Workspace, TrialFolder]]:
    if proof.solved:
        async with resources.workspace(secrets.token_hex(8), proof.task, proof.tree) as workspace:
            yield workspace, TrialFolder(proof.solved)
    else:
        async with solved(resources, proof.task, proof.tree) as (workspace, folder, _changes):
            yield workspace, folder
