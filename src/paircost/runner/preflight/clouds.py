"""The routes of an arm that names a cloud as its `provider`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from paircost.agents.claude_variables import managed_variables
from paircost.errors import BadInputError
from paircost.meter.clouds import CLOUDS
from paircost.meter.clouds.base import Cloud
from paircost.meter.routes import Route, Routes, check_cloud, cloud_route
from paircost.plan.schema import Arm
from paircost.usage.base import DEFAULT_UPSTREAMS


def cloud_of(name: str, arm: Arm, environment: Mapping[str, str]) -> Cloud | None:
    if arm.provider is None:
        return None
    kind = CLOUDS[arm.provider]
    with _naming(name):
        if arm.agent not in (agents := (*kind.clients, "command")):
            raise BadInputError(f"{arm.provider} takes these agents, and not {arm.agent}: {', '.join(agents)}.")
        return kind(environment, arm.agent, arm.model, arm.region)


def cloud_routes(name: str, arm: Arm) -> Routes:
    cloud = cloud_of(name, arm, os.environ)
    assert cloud is not None
    return dict.fromkeys(DEFAULT_UPSTREAMS, cloud_route(cloud, arm.upstream, arm.key_env))


def check_cloud_route(name: str, route: Route) -> None:
    with _naming(name):
        check_cloud(route)


def refuse_managed_routes(name: str, arm: Arm) -> None:
    """Raise if this machine's managed settings would send an arm's Claude Code somewhere else."""
    if arm.agent == "claude-code":
        with _naming(name):
            managed_variables(CLOUDS[arm.provider].mode_variables[:1] if arm.provider else ())


def credential_files() -> list[Path]:
    """Return the files of credentials that variables name, which may lie outside the home that a sandbox hides."""
    named = (os.environ.get(variable) for cloud in CLOUDS.values() for variable in cloud.file_variables)
    return [Path(path).resolve() for path in named if path and os.path.isfile(path)]


@contextmanager
def _naming(arm: str) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"arms.{arm}.provider: {error}") from None
