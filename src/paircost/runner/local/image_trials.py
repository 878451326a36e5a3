"""Fitting an arm to a task's image: its client's settings, and which of the image's skills it finds there."""

import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from paircost.agents import AGENTS
from paircost.agents.base import ResolvedArm
from paircost.images.store import SKILL_FILE, Image
from paircost.plan.harbor import HarborTask
from paircost.plan.tasks import Task
from paircost.trial.harbor.environment import HarborEnvironment, harbor_environment
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.image import ImageSandbox
from paircost.trial.workspace.workspace import Workspace
from paircost.util.threads import in_thread


@dataclass(frozen=True)
class TrialSetting:
    """Where one trial's agent runs."""

    resources: TrialResources
    harbor: HarborEnvironment | None = None  # in which its tests are to run
    skills: tuple[Path, ...] = ()  # the task's own, which the arm's client is to load
    programs: tuple[Path, ...] = ()  # this machine's, which the arm needs and the image lacks
    env: dict[str, str] = field(default_factory=dict)


@asynccontextmanager
async def trial_setting(
    resources: TrialResources, task: Task, workspace: Workspace, name: str, arms: dict[str, ResolvedArm]
) -> AsyncIterator[TrialSetting]:
    """Yield the setting for the arm of that name. An image keeps no skill that is an arm's treatment."""
    resources = resources.for_task(task)
    if not isinstance(sandbox := resources.sandbox, ImageSandbox):
        yield TrialSetting(resources)
        return
    treatments = _skill_names(tuple(path for arm in arms.values() for path in (*arm.skills, *arm.plugins)))
    programs, env = _missing_programs(arms[name], sandbox.image), _client_variables(arms[name], workspace.home)
    if (harbor := task.harbor) is None:
        yield TrialSetting(
            replace(resources, sandbox=replace(sandbox, without_skills=treatments)), programs=programs, env=env
        )
        return
    own = _own_skills(harbor, sandbox.image)
    gets_them = bool(harbor.skills_dir) if harbor.skills_for is None else name in harbor.skills_for
    removed = treatments | (set() if gets_them else own.keys())
    loaded = [skill for skill in own if skill not in removed and "skills" in AGENTS[arms[name].arm.agent].accepts]
    given = [await in_thread(sandbox.image.copy_out, own[skill], workspace.root / "skills" / skill) for skill in loaded]
    resources = replace(resources, sandbox=(sandbox := replace(sandbox, without_skills=removed)))
    async with harbor_environment(resources, task, workspace) as environment:
        await in_thread(partial(environment.work_folder.mirror_client_files, sandbox.removed_skills))
        environment.work_folder.removed = arms[name].arm.remove
        tested = environment if task.gates else None
        yield TrialSetting(replace(resources, sandbox=environment), tested, tuple(given), programs, env)


def _client_variables(arm: ResolvedArm, home: Path) -> dict[str, str]:
    """Return what leads a client to its fresh settings, since $HOME is the image's."""
    own = {"gemini": {"GEMINI_CLI_HOME": str(home)}, "opencode": {"XDG_CONFIG_HOME": f"{home}/.config"}}
    return {"IS_SANDBOX": "1"} | own.get(arm.arm.agent, {})  # or Claude Code refuses to work as root


def _missing_programs(arm: ResolvedArm, image: Image) -> tuple[Path, ...]:
    names = [server.command for server in arm.mcp_servers.values() if server.command]
    names += ["rg"] if arm.arm.agent == "opencode" else []
    return tuple(Path(found) for name in names if not image.has_program(name) and (found := shutil.which(name)))


@cache
def _skill_names(folders: Iterable[Path]) -> frozenset[str]:
    return frozenset(found.parent.name for folder in folders for found in folder.rglob(SKILL_FILE))


def _own_skills(harbor: HarborTask, image: Image) -> dict[str, str]:
    """Return one copy in the image of each skill that comes with the task."""
    declared = harbor.skills_dir and Path(harbor.skills_dir)
    paths = map(Path, image.skills)
    return {path.name: str(path) for path in paths if path.name in harbor.skills or path.parent == declared}
