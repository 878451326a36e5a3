"""Running each arm's `install` once, so that the lock fixes what it leaves."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.fields import Command
from paircost.plan.loading import ARM_FILE_KEYS, LoadedPlan, load_plan, read_plan
from paircost.plan.schema import Arm, Plan
from paircost.runner.preflight.keys import model_key_variables
from paircost.runner.preflight.locking import checked_lock

_DONE = ".paircost/installed"


def load_installed(path: Path) -> LoadedPlan:
    """Load a plan, after running each `install` that has not run in its folder."""
    path, plan, _version = read_plan(path)
    waiting = {name: arm for name, arm in plan.arms.items() if _needs_install(arm, path.parent)}
    if waiting:
        with suppress(BadInputError):
            if checked_lock(loaded := load_plan(path), {}) and all(
                _has_files(arm, path.parent) for arm in waiting.values()
            ):
                return loaded  # as in a copy of the folder, where installing again could only break the lock
    for name, arm in waiting.items():
        if arm.install and _needs_install(arm, path.parent):  # arms may share a command
            _install(name, arm.install, plan, path.parent)
    return load_plan(path)


def _needs_install(arm: Arm, folder: Path) -> bool:
    return arm.install is not None and not (_receipt(arm.install, folder).exists() and _has_files(arm, folder))


def _has_files(arm: Arm, folder: Path) -> bool:
    named = [*(path for key in (*ARM_FILE_KEYS, "expose") for path in getattr(arm, key)), arm.settings, arm.overlay]
    return all((folder / Path(path).expanduser()).exists() for path in named if path)


def _receipt(command: Command, folder: Path) -> Path:
    return folder / _DONE / hashlib.sha256(repr(command).encode()).hexdigest()[:16]


def _install(name: str, command: Command, plan: Plan, folder: Path) -> None:
    print(f"Installing for {name}. To do so again, delete {_DONE}.", file=sys.stderr, flush=True)
    keys = model_key_variables(plan)
    env = {variable: value for variable, value in os.environ.items() if variable not in keys}
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    try:
        code = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=2, check=False).returncode
    except OSError as error:
        raise BadInputError(f"arms.{name}.install could not start: {error}") from None
    if code:
        raise BadInputError(f"arms.{name}.install exited with {code}.")
    (receipt := _receipt(command, folder)).parent.mkdir(parents=True, exist_ok=True)
    receipt.touch()
