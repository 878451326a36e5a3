"""What a rehearsal's model does on a Harbor task: write the solution's files, and run them."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from paircost.images.store import Image
from paircost.plan.tasks import Task
from paircost.rehearsal.script import Script, script_for
from paircost.trial.resources import TrialResources
from paircost.util.files import NOT_CONTENT, walk

_EXPLORATION = ("pwd", "ls -A", "ls -lA | head -50", "id; uname")  # the work folder may be the whole image
_LARGEST_SKILL_BYTES = 200_000


def solution_script(resources: TrialResources, task: Task) -> Script:
    if not (isinstance(task.solution, Path) and task.harbor and task.image):
        return Script(exploration=_EXPLORATION)
    solution, image = resources.snapshots.of(task.solution), resources.images.image(task.image.name)
    is_root = (task.harbor.agent.user or image.user).partition(":")[0] in ("0", "root")
    place = "/solution" if is_root else "/tmp/solution"
    env = {"DEBIAN_FRONTEND": "noninteractive"} | task.harbor.solution_env
    run = shlex.join(["env", *(f"{name}={value}" for name, value in env.items()), f"{place}/solve.sh"])
    steps = [
        *_skills_code(image, solution, task.harbor.skills),
        *_writing(solution, [name for name, _status in walk(solution)], place),
        f"chmod +x {place}/solve.sh && {run} >/logs/agent/solution.txt 2>&1 </dev/null",
    ]
    return Script(tuple(steps), exploration=_EXPLORATION)


def _skills_code(image: Image, solution: Path, skills: frozenset[str]) -> Iterator[str]:
    """Yield commands that write the code of each skill that the solution may import, for an arm that lacks it."""
    texts = [path.read_text(errors="replace") for path in solution.rglob("*") if path.is_file()]
    mentions = "\n".join([*image.env.values(), *texts])
    for skill in sorted(skills):
        places = [place for place in image.skills if Path(place).name == skill]
        if places and f"/{skill}" in mentions:
            source, first = image.locate(places[0]), places[0]
            sizes = {name: status.st_size for name, status in walk(source, NOT_CONTENT) if not name.endswith(".md")}
            if sum(sizes.values()) <= _LARGEST_SKILL_BYTES:
                yield from _writing(source, list(sizes), first)
                copies = (f"mkdir -p {to} && cp -r {shlex.quote(first)}/. {to}" for to in map(shlex.quote, places[1:]))
                yield "\n".join([*copies, "true"])


def _writing(source: Path, names: list[str], place: str) -> Iterator[str]:
    for step in script_for(dict.fromkeys(names, "added"), source, "").steps:
        yield f"(mkdir -p {shlex.quote(place)} && cd {shlex.quote(place)} || exit\n{step}\n)"
