"""What a rehearsal's model does on a Harbor task: write the solution's files, and run them."""

import shlex
from pathlib import Path

from paircost.plan.tasks import Task
from paircost.rehearsal.script import Script, script_for
from paircost.trial.resources import TrialResources
from paircost.util.files import walk

_EXPLORATION = ("pwd", "ls -A", "ls -lA | head -50", "id; uname")  # the work folder may be the whole image


def solution_script(resources: TrialResources, task: Task) -> Script:
    if not (isinstance(task.solution, Path) and task.harbor and task.image):
        return Script(exploration=_EXPLORATION)
    solution, user = resources.snapshots.of(task.solution), task.harbor.agent.user
    is_root = (user or resources.images.image(task.image.name).user).partition(":")[0] in ("0", "root")
    place = "/solution" if is_root else "/tmp/solution"
    writing = script_for({name: "added" for name, _status in walk(solution)}, solution, "").steps
    env = {"DEBIAN_FRONTEND": "noninteractive"} | task.harbor.solution_env
    run = shlex.join(["env", *(f"{name}={value}" for name, value in env.items()), f"{place}/solve.sh"])
    steps = [f"(mkdir -p {place} && cd {place} || exit\n{step}\n)" for step in writing]
    last = f"chmod +x {place}/solve.sh && {run} >/logs/agent/solution.txt 2>&1 </dev/null"
    return Script((*steps, last), exploration=_EXPLORATION)
