"""Judging what a trial left on disk."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from paircost.plan.commands import Invocation
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import CANNOT_JUDGE, TIMED_OUT_NOTE, GateResult, Score
from paircost.trial.delivery.decision import delivery, touch
from paircost.trial.delivery.oracle import add_oracle
from paircost.trial.last_line import distance_in, tail_of
from paircost.trial.process.commands import Command, Exit, countdown
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import SandboxSpec
from paircost.trial.services import ServiceError, Services
from paircost.trial.workspace.workspace import Workspace
from paircost.util import clock
from paircost.util.file_trees import place
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

_SHELL_COULD_NOT_START = (126, 127)
_Verdict = tuple[bool | None, str | None, str | None]


async def score_trial(
    resources: TrialResources,
    task: Task,
    workspace: Workspace,
    folder: TrialFolder,
    trial_id: str,
    *,
    every_gate: bool = False,
) -> Score:
    """Judge the fixture with the trial's saved and delivered changes. With `every_gate`, go on after a failure."""

    def lay_out() -> None:
        delivered = delivery(task, workspace.fixture, folder)
        workspace.rebuild(folder, delivered.paths.__contains__)
        delivered.write_restored(folder, workspace.work)
        touch(workspace.work, delivered.withheld)
        _add_oracle_and_answer(resources, task, workspace, folder)

    await in_thread(lay_out)
    try:
        return await _run_chain(resources, task, workspace, folder, trial_id, every_gate)
    except ServiceError as error:
        # Or an agent could escape a failure by breaking a service.
        broken = await _services_start_without_the_work(resources, task, workspace, folder)
        return _without_services(task, trial_id, error, broken_by_the_work=broken)


async def run_gates(
    resources: TrialResources, task: Task, workspace: Workspace, folder: TrialFolder, trial_id: str
) -> Score:
    """Judge the workspace as it stands."""
    await in_thread(lambda: _add_oracle_and_answer(resources, task, workspace, folder))
    try:
        return await _run_chain(resources, task, workspace, folder, trial_id, every_gate=False)
    except ServiceError as error:
        return _without_services(task, trial_id, error, broken_by_the_work=False)


async def _services_start_without_the_work(
    resources: TrialResources, task: Task, workspace: Workspace, folder: TrialFolder
) -> bool:
    if not json.loads(folder.change_list.read_bytes()):
        return False
    await in_thread(workspace.create)
    await in_thread(lambda: _add_oracle_and_answer(resources, task, workspace, folder))
    try:
        await _run_chain(resources, replace(task, gates={}), workspace, folder, "", every_gate=False)
    except ServiceError:
        return False
    return True


def _without_services(task: Task, trial_id: str, error: ServiceError, *, broken_by_the_work: bool) -> Score:
    success, note = (False, f"the work broke a service. {error}") if broken_by_the_work else (None, str(error))
    unrun = GateResult(name=next(iter(task.gates)), passed=success, exit_code=None, duration_s=0, note=note)
    return Score(trial_id=trial_id, success=success, gates=[unrun])


def _add_oracle_and_answer(resources: TrialResources, task: Task, workspace: Workspace, folder: TrialFolder) -> None:
    if task.oracle:
        add_oracle(resources.snapshots.of(task.oracle, check_again=True), workspace.work)
    place(folder.path, workspace.root, folder.answer.name)


async def _run_chain(
    resources: TrialResources, task: Task, workspace: Workspace, folder: TrialFolder, trial_id: str, every_gate: bool
) -> Score:
    resources, answer = resources.for_task(task), workspace.root / folder.answer.name
    named_files = [path for gate in task.gates.values() for path in gate.files]
    score = Score(trial_id=trial_id, success=True, gates=[])
    readable = [*task.gate_scripts, *named_files, *task.dependencies]
    if resources.sandbox.confines and not task.image:
        readable += _programs(task, workspace)
    services = Services(resources, task, workspace)
    async with services.confined(SandboxSpec(workspace.root, readable)) as confinement:
        env = workspace.environment() | confinement.env
        await services.start(confinement, env, lambda name: folder.path / f"service-{name}-{score.id}.txt")
        env |= services.env | {"PAIRCOST_ANSWER": str(answer)}
        for name, gate in task.gates.items():
            output, errors = (folder.gate_output(score.id, name, stream) for stream in ("stdout", "stderr"))
            label, started = f"Trial {trial_id}: the gate {name} of {task.id}", clock.now()
            job = Command(gate.argv, workspace.work, env | gate.env, output, errors, label, task.prompts)
            ended = await confinement.run(resources.supervisors, job, countdown(resources.limits.gate_timeout_s))
            result = GateResult(name=name, passed=False, exit_code=ended.code, duration_s=clock.now() - started)
            result.timed_out, result.distance = ended.timed_out, distance_in(output)
            result.passed, result.note, result.missing_program = _judge(gate, ended, workspace, env["PATH"])
            notes = [result.note, *(() if result.passed else services.crashes())]
            if refused := sorted(confinement.refused_hosts):
                notes.append(f"the sandbox refused {join_truncated(refused)} (see `allow_hosts`)")
                confinement.refused_hosts.clear()
            result.note = "; ".join(filter(None, notes)) or None
            score.gates.append(result)
            if not result.passed:
                score.success = result.passed
                if not every_gate:
                    break
    return score


def gate_summary(folder: TrialFolder, score: Score, most_bytes: int = 300) -> str:
    """Return how the last gate that ran ended, and the end of what it printed."""
    gate = score.gates[-1]
    outputs = (tail_of(folder.gate_output(score.id, gate.name, stream), most_bytes) for stream in ("stdout", "stderr"))
    return "\n".join(filter(None, [f"The gate {gate.name}: {gate.note or f'exit {gate.exit_code}'}", *outputs]))


def gate_summary_line(folder: TrialFolder, score: Score) -> str:
    return " ".join(gate_summary(folder, score).split())


def _programs(task: Task, workspace: Workspace) -> list[Path]:
    """Return the gates' programs. Those in the workspace are found in the fixture, where the agent made no link."""
    words = [word for gate in task.gates.values() for word in gate.programs]
    start = workspace.fixture or Path()
    found = (shutil.which(start / word if "/" in word else word) for word in words)
    return [path for path in map(Path, filter(None, found)) if path.is_absolute()]


def _judge(gate: Invocation, ended: Exit, workspace: Workspace, path: str) -> _Verdict:
    """Return whether the gate passed (None if it could not judge), a note, and the program that it lacked."""
    if ended.timed_out:
        return False, TIMED_OUT_NOTE, None
    if ended.code == CANNOT_JUDGE:
        return None, f"exit {CANNOT_JUDGE}: the gate could not judge", None
    if ended.start_fault or ended.code in _SHELL_COULD_NOT_START:
        for program in gate.programs:
            in_image = workspace.image and workspace.image.has_program(program)
            if not (in_image or _runnable(program, workspace.work, "" if workspace.image else path)):
                # Or an agent could escape a failure by deleting the script that would have found it.
                if workspace.fixture and _runnable(program, workspace.fixture, ""):
                    return False, f"the work broke or removed {program}", None
                return None, f"{program} could not start", program
    return None if ended.start_fault else ended.code == 0, ended.start_fault, None


def _runnable(program: str, folder: Path, search_path: str) -> bool:
    if "/" in program:
        return (folder / program).is_file() and os.access(folder / program, os.X_OK)
    return shutil.which(program, path=search_path) is not None
