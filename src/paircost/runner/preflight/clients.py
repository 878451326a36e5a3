"""The programs that a run needs: each arm's client, with its version, and each built-in workload's toolchain."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from paircost.agents import AGENTS
from paircost.agents.reserved import is_reserved
from paircost.errors import BadInputError
from paircost.plan.loading import LoadedPlan
from paircost.runner.preflight.command_programs import command_version
from paircost.runner.preflight.proxies import proxy_versions
from paircost.trial.workspace.workspace import Workspace
from paircost.util.json_values import as_dict
from paircost.workloads.builtin.catalogue import BUILTINS, Tool

_OPTIONAL_KEYS = (
    "max_output_tokens",
    "effort",
    "cache_ttl",
    "args",
    "plugins",
    "mcp_servers",
    "skills",
    "instructions",
    "settings",
)
_TIMEOUT_S = 60


def check_arms(loaded: LoadedPlan) -> None:
    """Refuse settings that an arm's client would ignore, since they would pass for a treatment."""
    for name, arm in loaded.plan.arms.items():
        agent = AGENTS[arm.agent]
        for key in _OPTIONAL_KEYS:
            if getattr(arm, key) and key not in agent.accepts:
                raise BadInputError(f'arms.{name}.{key}: agent = "{arm.agent}" does not take `{key}`.')
        if arm.command and arm.agent == "shell":
            raise BadInputError(f'arms.{name}.command: to run your own program, use agent = "command".')
        if arm.effort and agent.efforts and arm.effort not in agent.efforts:
            raise BadInputError(f"arms.{name}.effort: must be one of {', '.join(agent.efforts)}.")
        agent.check(arm)
        if reserved := next(filter(is_reserved, arm.env), None):
            raise BadInputError(
                f"arms.{name}.env.{reserved}: paircost sets this for each trial. "
                "For another address or key, use `upstream` and `key_env`."
            )
        for key, is_right_kind in (("plugins", Path.is_dir), ("skills", Path.is_dir), ("instructions", Path.is_file)):
            for relative in getattr(arm, key):
                if not is_right_kind(loaded.locate(relative)):
                    kind = "file" if key == "instructions" else "folder"
                    raise BadInputError(f"arms.{name}.{key}: {relative} must be a {kind}.")
        _check_settings(loaded, name)
        _check_overlay(loaded, name)


def _check_settings(loaded: LoadedPlan, name: str) -> None:
    settings, agent = loaded.client_settings[name].data, AGENTS[loaded.plan.arms[name].agent]
    refused = [*filter(settings.get, agent.refused_settings), *filter(is_reserved, as_dict(settings.get("env")))]
    if refused:
        raise BadInputError(
            f"arms.{name}.settings: `{refused[0]}` cannot be set there. Use the arm's own keys: `upstream` and "
            "`key_env` for an address and a key, and `plugins` and `mcp_servers` for add-ons."
        )


def _check_overlay(loaded: LoadedPlan, name: str) -> None:
    arm = loaded.plan.arms[name]
    if arm.overlay and not (loaded.locate(arm.overlay).is_dir() and any(loaded.locate(arm.overlay).iterdir())):
        raise BadInputError(f"arms.{name}.overlay: {arm.overlay} must be a folder, laid out as the fixture is.")
    for relative in arm.remove:
        parts = Path(relative).parts
        if not parts or parts[0] in ("/", ".git") or ".." in parts:
            raise BadInputError(f"arms.{name}.remove: {relative} must be a path inside the fixture.")
        if not any(os.path.lexists(fixture / relative) for fixture in loaded.fixtures):
            raise BadInputError(f"arms.{name}.remove: no fixture has {relative}.")


def find_program(loaded: LoadedPlan, name: str) -> list[str]:
    """Return the command that starts an arm's agent, which is empty for the built-in agent."""
    arm = loaded.plan.arms[name]
    agent = AGENTS[arm.agent]
    command = arm.command or (agent.program and [agent.program])
    if not command:
        return []
    if agent.program and isinstance(command, str):
        command = [command]  # the path of a client, to which its own arguments are added
    argv = loaded.command(command).argv
    if found := shutil.which(argv[0]):
        return [os.path.abspath(found), *argv[1:]]  # noqa: PTH100
    if arm.command is None:
        raise BadInputError(f"arms.{name}: `{agent.program}` is not on PATH. Install it with: {agent.install}")
    if any(shutil.which(fixture / argv[0]) for fixture in loaded.fixtures):
        return argv
    raise BadInputError(f"arms.{name}.command: {argv[0]} is not a program that can be run.")


def ready_clients(loaded: LoadedPlan) -> dict[str, str]:
    """Return the clients' versions. Raise if a workload lacks one of its tools."""
    if missing := [fault for workload in loaded.tasks for fault in missing_tools(loaded, workload)]:
        raise BadInputError("\n".join(missing))
    return client_versions(loaded)


def missing_tools(loaded: LoadedPlan, workload: str) -> list[str]:
    builtin = loaded.plan.workloads[workload].builtin
    needs = BUILTINS[builtin].needs if builtin else ()
    # The first alone: without Ruby, there is nothing to say about minitest.
    return [tool.missing(workload) for tool in needs if not _works_in_a_trial(tool)][:1]


def _works_in_a_trial(tool: Tool) -> bool:
    """Return whether a tool runs with a trial's fresh home, which lacks the user's own packages."""
    with tempfile.TemporaryDirectory(prefix="paircost-tool-", ignore_cleanup_errors=True) as scratch:
        workspace = Workspace(Path(scratch) / "probe", None)
        workspace.create()
        try:
            return _run_briefly(tool.probe, workspace.environment(), workspace.work).returncode == 0
        except (OSError, subprocess.SubprocessError):
            return False


def _run_briefly(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S
    )


def client_versions(loaded: LoadedPlan, *, skip_missing: bool = False) -> dict[str, str]:
    versions: dict[str, str] = {}
    asked: dict[tuple[str, ...], str] = {}
    for name, arm in loaded.plan.arms.items():
        program = AGENTS[arm.agent].program
        if program and not (skip_missing and arm.command is None and shutil.which(program) is None):
            argv = tuple(find_program(loaded, name))
            versions[name] = asked[argv] = asked.get(argv) or _version(argv)
        elif version := command_version(loaded, name):
            versions[name] = version
    return versions | proxy_versions(loaded)


def _version(argv: tuple[str, ...]) -> str:
    with tempfile.TemporaryDirectory(prefix="paircost-version-", ignore_cleanup_errors=True) as home:
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": home}
        try:
            result = _run_briefly([*argv, "--version"], env, Path(home))
        except subprocess.TimeoutExpired:
            raise BadInputError(f"`{argv[0]} --version` gave no answer in {_TIMEOUT_S} seconds.") from None
    if result.returncode == 0 and (version := re.search(r"\d+\.\d+[\w.+-]*", result.stdout)):
        return version[0]
    raise BadInputError(f"`{argv[0]} --version` gave no version. {(result.stderr or result.stdout).strip()[-300:]}")
