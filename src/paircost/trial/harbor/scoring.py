"""Scoring work on a Harbor task by the reward that its tests write."""

import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.harbor_pool import GATE
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import CANNOT_JUDGE, TIMED_OUT_NOTE, GateResult, Score
from paircost.trial.harbor.environment import HarborEnvironment, harbor_environment
from paircost.trial.harbor.reward import NoRewardError, read_reward
from paircost.trial.harbor.saved_layer import layer_in
from paircost.trial.last_line import tail_of
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.image import LayerError
from paircost.util import clock
from paircost.util.file_trees import remove
from paircost.util.wording import join_truncated

# A gate's exit code is its verdict, and a Harbor script's own says nothing.
_EXIT_CODES = {True: 0, False: 1, None: CANNOT_JUDGE}


async def score_environment(environment: HarborEnvironment, folder: TrialFolder, trial_id: str) -> Score:
    """Run the tests. A failure while they lacked a host counts only if the solution passes without that host."""
    score, lacked = await _run_tests(environment, folder, trial_id)
    if score.success is False and lacked and not await _passes_without(environment, lacked):
        score.success = None
        score.gates[0] = score.gates[0].model_copy(update={"passed": None, "exit_code": CANNOT_JUDGE})
        score.gates[0].timed_out = False
    return score


async def score_saved_layer(resources: TrialResources, task: Task, folder: TrialFolder, trial_id: str) -> Score:
    if not layer_in(folder).is_file():
        raise BadInputError(f"{folder.path} has lost its layer, so it cannot be scored again.")
    async with (
        resources.workspace(trial_id, task) as workspace,
        harbor_environment(resources, task, workspace) as environment,
    ):
        await environment.restore(layer_in(folder))
        return await score_environment(environment, folder, trial_id)


@asynccontextmanager
async def judged_in_image(
    resources: TrialResources, task: Task, *, solved: bool, closed_hosts: Collection[str] = ()
) -> AsyncIterator[tuple[Score, TrialFolder, str]]:
    """Yield the score of the untouched or the solved image, the tests' output, and how the solution failed."""
    name, trouble = secrets.token_hex(8), ""
    (folder := TrialFolder(resources.scratch / f"solution-{name}")).path.mkdir()
    try:
        async with (
            resources.workspace(name, task) as workspace,
            harbor_environment(resources, task, workspace) as environment,
        ):
            if solved and isinstance(task.solution, Path):
                trouble = await _solve(environment, task.solution, folder)
                score, _lacked = await _run_tests(environment, folder, name, closed_hosts)
            else:
                score = await score_environment(environment, folder, name)
        yield score, folder, trouble
    finally:
        remove(folder.path)


async def _solve(environment: HarborEnvironment, solution: Path, folder: TrialFolder) -> str:
    ended, egress = await environment.run_solution(solution, folder), (await environment.started()).egress
    if egress.refused:
        return (
            f"The solution was refused {join_truncated(sorted(egress.refused))}: see `allow_hosts` and `agent_network`."
        )
    return "" if ended.code == 0 else f"The solution {ended}: {' '.join(tail_of(folder.stderr, 300).split())}"


async def _passes_without(environment: HarborEnvironment, hosts: frozenset[str]) -> bool:
    resources, task = environment.resources, environment.task
    if task.solution is None:
        return False
    if (task.oracle, hosts) not in resources.needless_hosts:
        whole = replace(resources, sandbox=replace(environment.sandbox, without_skills=()))
        async with judged_in_image(whole, task, solved=True, closed_hosts=hosts) as (score, _folder, _trouble):
            if not score.success:
                return False
        resources.needless_hosts.add((task.oracle, hosts))
    return True


async def _run_tests(
    environment: HarborEnvironment, folder: TrialFolder, trial_id: str, closed_hosts: Collection[str] = ()
) -> tuple[Score, frozenset[str]]:
    """Return the score, and the hosts that the tests asked for in vain."""
    score = Score(trial_id=trial_id, success=None, gates=[])
    output, errors = (folder.gate_output(score.id, GATE, stream) for stream in ("stdout", "stderr"))
    confinement, started = await environment.started(), clock.now()
    gate, lacked = GateResult(name=GATE, passed=None, exit_code=None, duration_s=0), frozenset[str]()
    try:
        ended = await environment.run_tests(output, errors, closed_hosts)
        lacked = frozenset(confinement.egress.refused | confinement.egress.unreachable)
        if ended.timed_out:
            gate.passed, gate.note, gate.timed_out = False, TIMED_OUT_NOTE, True
        else:
            reward = read_reward(confinement.inner.verifier)
            gate.passed, gate.note, gate.distance = reward >= 1, f"reward {reward:g}", max(0, round(1 - reward, 12))
    except NoRewardError as error:
        gate.note = f"{error}, and {ended}"
    except LayerError as error:
        gate.note = str(error)
    if lacked and not gate.passed:
        gate.note = f"{gate.note}; the tests could not reach {join_truncated(sorted(lacked))}"
    gate.exit_code, gate.duration_s = _EXIT_CODES[gate.passed], clock.now() - started
    score.success, score.gates = gate.passed, [gate]
    return score, lacked
