"""Reading a task in Harbor's format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from paircost.errors import BadInputError
from paircost.plan.hosts import parse_place
from paircost.plan.schema import Workload
from paircost.util.toml_file import read_toml, validated

SETTINGS = "task.toml"
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_FROM_THE_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
# Marks a benchmark's text, so that it can be kept out of training data. Harbor shows it to no agent.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE)

_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Hosts = list[str] | None  # None stands for the public network


class Healthcheck(BaseModel):
    """A command that must pass before the agent starts."""

    command: str
    interval_sec: float = 5
    timeout_sec: _Seconds = 30
    start_period_sec: float = 0
    retries: int = 3


class _Table(BaseModel):
    network_mode: Literal["public", "allowlist", "no-network"] | None = None
    allowed_hosts: list[str] = []
    env: dict[str, str] = {}

    def hosts(self, otherwise: Hosts) -> Hosts:
        modes: dict[str | None, Hosts] = {"public": None, "allowlist": self.allowed_hosts, "no-network": []}
        return modes.get(self.network_mode, otherwise)


class _Phase(_Table):
    timeout_sec: _Seconds | None = None
    user: str | int | None = None
    environment_mode: str | None = None
    environment: Any = None
    collect: list[Any] = []


class _Environment(_Table):
    docker_image: str | None = None
    os: str = "linux"
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None
    healthcheck: Healthcheck | None = None
    workdir: str | None = None
    allow_internet: bool = True


class _Settings(BaseModel):
    metadata: dict[str, Any] = {}
    agent: _Phase = _Phase()
    verifier: _Phase = _Phase()
    environment: _Environment = _Environment()
    solution: _Table = _Table()
    steps: list[Any] = []


@dataclass(frozen=True)
class Phase:
    """How the agent, or the tests, are run."""

    timeout_s: float | None
    user: str | None
    hosts: Hosts
    beyond_the_plan: bool  # whether those may be more than the plan's `allow_hosts`
    env: dict[str, str]


@dataclass(frozen=True)
class HarborTask:
    """What a Harbor task has besides a prompt, an image, tests and a solution."""

    settings: Path
    agent: Phase
    tests: Phase
    solution_env: dict[str, str]
    workdir: str | None
    healthcheck: Healthcheck | None
    docker_image: str | None
    skills_dir: str | None
    features: dict[str, str]
    skills: frozenset[str]  # the names of those that come with it
    skills_for: list[str] | None  # the arms that get them

    @property
    def time_limits(self) -> dict[str, float]:
        """Those that it states, by the keys of `[limits]` that they replace."""
        stated = {"trial_timeout_s": self.agent.timeout_s, "gate_timeout_s": self.tests.timeout_s}
        return {key: seconds for key, seconds in stated.items() if seconds}


class UnsupportedTaskError(BadInputError):
    """A task needs something that paircost does not have. The message is a list of those things."""


def read_task(folder: Path, workload: Workload) -> HarborTask:
    settings = validated(_Settings, read_toml(folder / SETTINGS), folder / SETTINGS)
    if lacking := list(dict.fromkeys(_unsupported(folder, settings))):
        raise UnsupportedTaskError(", ".join(lacking))
    environment, files = settings.environment, folder / "environment"
    usual_hosts = environment.hosts(None if environment.allow_internet else [])

    def phase(table: _Phase, beyond_the_plan: bool) -> Phase:
        user = None if table.user is None else str(table.user)
        env = _with_defaults(environment.env | table.env)
        return Phase(table.timeout_sec, user, table.hosts(usual_hosts), beyond_the_plan, env)

    return HarborTask(
        agent=phase(settings.agent, beyond_the_plan=workload.agent_network == "task"),
        tests=phase(settings.verifier, beyond_the_plan=True),
        solution_env=_with_defaults(settings.solution.env),
        workdir=environment.workdir,
        healthcheck=environment.healthcheck,
        docker_image=environment.docker_image,
        skills_dir=environment.skills_dir,
        features={name: str(settings.metadata.get(name, "")) for name in ("category", "difficulty")},
        settings=folder / SETTINGS,
        skills=frozenset(path.parent.name for path in files.rglob("SKILL.md")),
        skills_for=workload.skills_for,
    )


def without_canary(instruction: str) -> str:
    return _CANARY.sub("", instruction).strip()


def _unsupported(folder: Path, settings: _Settings) -> Iterator[str]:
    environment, verifier, files = settings.environment, settings.verifier, folder / "environment"
    yield from (f"a compose file ({name})" for name in _COMPOSE_FILES if (files / name).exists())
    needs = {
        "several `steps`": settings.steps,
        "`gpus`": environment.gpus,
        "a `tpu`": environment.tpu,
        f"the `os` {environment.os}": environment.os.lower() != "linux",
        "its own `mcp_servers`": environment.mcp_servers,
        "a `separate` environment for its verifier": verifier.environment_mode == "separate" or verifier.environment,
        "`verifier.collect`": verifier.collect,
    }
    yield from (name for name, needed in needs.items() if needed)
    for table in (environment, settings.agent, verifier, settings.solution):
        yield from (f"the allowed host {host}" for host in table.allowed_hosts if parse_place(host) is None)
        for value in table.env.values():
            if (found := _FROM_THE_HOST.fullmatch(value)) and found[2] is None:
                yield f"your variable {found[1]}"
    if not (settings.steps or any(needs.values())):
        yield from (
            f"a missing {name}" for name in ("instruction.md", "tests/test.sh") if not (folder / name).is_file()
        )
        if not (environment.docker_image or (files / "Dockerfile").is_file()):
            yield "a missing environment/Dockerfile"


def _with_defaults(env: dict[str, str]) -> dict[str, str]:
    """Give each `${NAME:-default}` its default. None of the user's own variables reaches a task."""
    return {name: found[2] if (found := _FROM_THE_HOST.fullmatch(value)) else value for name, value in env.items()}
