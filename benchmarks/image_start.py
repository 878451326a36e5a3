"""How long a Harbor trial's environment takes to start, run `true` and go, beside bubblewrap alone. Linux only."""

import argparse
import asyncio
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from simulated_costs import Targets

from paircost.plan.loading import load_plan
from paircost.plan.lock import make_lock
from paircost.runner.resources import open_resources
from paircost.trial.harbor.environment import harbor_environment
from paircost.trial.process.commands import Command, countdown
from paircost.trial.sandbox.base import SandboxSpec

MOST_SECONDS = 0.5
MOST_TIMES_THE_FLOOR = 25
MOST_TIMES_THE_PLAIN_SANDBOX = 6
PLAN = """
name = "image-start"
baseline = "a"
limits = { cap_usd = 1 }
arms.a = { agent = "command", free = true, command = "true" }
arms.b = { agent = "command", free = true, command = "true" }
workloads.work = { harbor = "task" }
"""


def write_plan(folder, image):
    (folder / "task/tests").mkdir(parents=True)
    (folder / "task/tests/test.sh").touch()
    (folder / "task/instruction.md").write_text("Nothing.")
    (folder / "task/task.toml").write_text(f'environment.docker_image = "{image}"')
    (folder / "plan.toml").write_text(PLAN)
    return load_plan(folder)


async def measure(loaded, rounds):
    """Return the median seconds of each way to run `true`. They take turns, so that all meet the same load."""
    task = loaded.tasks["work"][0]
    async with open_resources(loaded, make_lock(loaded, {}), loaded.default_results, sandboxed=True) as resources:

        async def run_true(confinement, workspace):
            output = loaded.folder / "output"
            job = Command(["/bin/sh", "-c", ":"], workspace.work, {}, output, output)
            assert (await confinement.run(resources.supervisors, job, countdown(60))).code == 0

        async def in_image():
            async with (
                resources.workspace("trial", task) as workspace,
                harbor_environment(resources, task, workspace) as environment,
            ):
                await run_true(await environment.started(), workspace)

        async def plain_sandbox():
            async with (
                resources.workspace("trial", task) as workspace,
                resources.sandbox.confine(SandboxSpec(workspace.root)) as confinement,
            ):
                await run_true(confinement, workspace)

        async def floor():
            root = resources.images.image(task.image.name).root
            subprocess.run(["bwrap", "--unshare-all", "--ro-bind", root, "/", "/bin/sh", "-c", ":"], check=True)

        seconds = {way: [] for way in (in_image, plain_sandbox, floor)}
        for _ in range(rounds + 1):
            for way, taken in seconds.items():
                started = time.perf_counter()
                await way()
                taken.append(time.perf_counter() - started)
    return [median(taken[1:]) for taken in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="Any image with a shell that your builder has, or can pull.")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        image, plain, floor = asyncio.run(measure(write_plan(Path(folder), options.image), options.rounds))
    targets = Targets()
    targets.check(image < MOST_SECONDS, f"A fresh layer, one command and removal: {image * 1000:.0f} ms")
    targets.check(
        image / floor < MOST_TIMES_THE_FLOOR, f"{image / floor:.1f} times bubblewrap alone ({floor * 1000:.0f} ms)"
    )
    ratio = image / plain
    targets.check(
        ratio < MOST_TIMES_THE_PLAIN_SANDBOX, f"{ratio:.1f} times the sandbox with no image ({plain * 1000:.0f} ms)"
    )
    targets.finish()


if __name__ == "__main__":
    main()
