"""Making a plan's arms ready to run: their programs, files and keys."""

import os
import shutil
from pathlib import Path

from paircost.agents import AGENTS
from paircost.agents.base import ResolvedArm
from paircost.errors import BadInputError
from paircost.meter.routes import SUBSCRIPTION_VARIABLE, Routes, find_routes, maker_of
from paircost.plan.loading import LoadedPlan
from paircost.plan.schema import Arm
from paircost.runner.preflight.clients import find_program
from paircost.runner.preflight.clouds import check_cloud_route, cloud_routes, refuse_managed_routes
from paircost.runner.preflight.keys import server_secrets
from paircost.runner.preflight.proxies import ready_proxy
from paircost.trial.services import needed_files
from paircost.trial.workspace.snapshots import Snapshots
from paircost.usage.base import Vendor

_MAY_USE_A_SUBSCRIPTION = ("claude-code", "command")  # a command may wrap Claude Code


def resolve_arm(loaded: LoadedPlan, name: str, snapshots: Snapshots) -> ResolvedArm:
    arm = loaded.plan.arms[name]
    program = find_program(loaded, name)
    plugins, skills, instructions = (
        [snapshots.of(loaded.locate(relative)) for relative in listed]
        for listed in (arm.plugins, arm.skills, arm.instructions)
    )
    commands = [loaded.command(arm.command)] if arm.command else []
    servers = dict(arm.mcp_servers)
    for server_name, server in arm.mcp_servers.items():
        if server.command is None:
            continue
        commands.append(loaded.command([server.command, *server.args]))
        first, *rest = commands[-1].argv
        if shutil.which(first) is None:
            raise BadInputError(f"arms.{name}.mcp_servers.{server_name}.command: {first} cannot be run.")
        servers[server_name] = server.model_copy(update={"command": first, "args": rest})
    words = [*program[:1], *(word for command in commands for word in command.programs)]
    answers = set(loaded.hidden_paths)
    settings = loaded.client_settings[name]
    if answer := next(filter(loaded.is_answer, settings.files), None):
        raise BadInputError(f"arms.{name}: its settings or `args` name {loaded.shown(answer)}, which holds answers.")
    readable = [
        *settings.files,
        *settings.programs,
        *(Path(word) for word in words if word.startswith("/")),
        *(script for command in commands for script in command.scripts if script not in answers),
        *plugins,
        *map(loaded.locate, arm.expose),
    ]
    refuse_managed_routes(name, arm)
    proxy = ready_proxy(loaded, name)
    readable += needed_files(proxy) if proxy else []
    return ResolvedArm(
        arm.model_copy(update={"args": settings.args}),
        program,
        plugins,
        skills,
        instructions,
        servers,
        readable,
        proxy=proxy,
        settings=settings.data,
        overlay=snapshots.of(loaded.locate(arm.overlay)) if arm.overlay else None,
        secrets=server_secrets(loaded, name),
    )


def vendor_of(arm: Arm) -> Vendor | None:
    return maker_of(arm.model) or AGENTS[arm.agent].vendor


def declared_routes(loaded: LoadedPlan, name: str) -> Routes:
    arm = loaded.plan.arms[name]
    if arm.provider:
        return cloud_routes(name, arm)
    environment = dict(os.environ)
    if arm.agent not in _MAY_USE_A_SUBSCRIPTION and not arm.key_env and "ANTHROPIC_AUTH_TOKEN" in environment:
        environment.pop(SUBSCRIPTION_VARIABLE, None)
    return find_routes(environment, arm.upstream, arm.key_env, vendor_of(arm))


def checked_routes(loaded: LoadedPlan, name: str) -> Routes:
    """Return where an arm's calls go. Raise if its key is missing or of the wrong kind."""
    arm, routes = loaded.plan.arms[name], declared_routes(loaded, name)
    if arm.provider and (routes["anthropic"].key or not arm.key_env):
        check_cloud_route(name, routes["anthropic"])
    if not arm.free and all(route.lacks_key or (arm.key_env and route.key is None) for route in routes.values()):
        if arm.key_env:
            # Not quoted, in case it is a key that happens to look like a name.
            named = arm.key_env if arm.key_env.isupper() else "that it names"
            raise BadInputError(f"arms.{name}.key_env: the variable {named} is not set. Export the key in it.")
        wanted = dict.fromkeys(variable for route in routes.values() for variable in route.key_variables)
        if not wanted:
            raise BadInputError(
                f"arms.{name}: {arm.upstream} is no provider that paircost knows, so it gets no vendor's key. "
                "Name the variable that holds its key in `key_env`."
            )
        raise BadInputError(
            f"arms.{name}: there is no key. Set {' or '.join(wanted)}, or name a variable in `key_env`."
        )
    if arm.agent not in _MAY_USE_A_SUBSCRIPTION and any(route.subscription for route in routes.values()):
        raise BadInputError(
            f"arms.{name}: its key is a Claude subscription's token, which is for Claude Code and not for {arm.agent}. "
            "Set ANTHROPIC_API_KEY, or name another variable in `key_env`."
        )
    return routes
