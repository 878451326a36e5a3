"""The trial as an Inspect task, in Inspect's `local` sandbox, which is a temporary folder for each sample."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

JOB = json.loads(Path("job.json").read_text())


@solver
def command():
    async def solve(state, _generate):
        await sandbox().exec(["sh", "-c", JOB["command"]])
        return state

    return solve


@scorer(metrics=[accuracy()])
def check():
    async def score(_state, _target):
        result = await sandbox().exec(["sh", "-c", JOB["check"]])
        return Score(value=CORRECT if result.success else INCORRECT)

    return score


@task
def trials():
    files = {path.name: str(path) for path in Path(JOB["fixture"]).iterdir()}
    samples = [Sample(input="Say done.", files=files) for _ in range(JOB["trials"])]
    return Task(dataset=samples, solver=command(), scorer=check(), sandbox="local")
