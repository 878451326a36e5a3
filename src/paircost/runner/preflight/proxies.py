"""The programs behind the arms' proxies, and their versions for the lock."""

import shutil

from paircost.errors import BadInputError
from paircost.plan.commands import Invocation
from paircost.plan.loading import LoadedPlan
from paircost.runner.preflight.command_programs import Program, programs_in


def ready_proxy(loaded: LoadedPlan, name: str) -> Invocation | None:
    """Return the command of an arm's proxy, if it has one. Raise if its first program cannot be run."""
    if (proxy := loaded.plan.arms[name].proxy) is None:
        return None
    command = loaded.proxy_command(proxy)
    for program in command.programs[:1]:
        if not shutil.which(program):
            raise BadInputError(f"arms.{name}.proxy.command: {program} cannot be run. Install it, or give its path.")
    return command


def proxy_programs(loaded: LoadedPlan) -> dict[str, list[Program]]:
    """Return the installed programs that each proxy starts, by `ARM.proxy`."""
    arms = loaded.plan.arms.items()
    return {f"{name}.proxy": programs_in(loaded, arm.proxy.command) for name, arm in arms if arm.proxy}


def proxy_versions(loaded: LoadedPlan) -> dict[str, str]:
    found = {key: [each.version() for each in own] for key, own in proxy_programs(loaded).items()}
    return {key: "+".join(dict.fromkeys(filter(None, versions))) for key, versions in found.items() if any(versions)}
