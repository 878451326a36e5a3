"""Making sure that no real key is where an agent, a lock or a record would get a copy."""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from paircost.errors import BadInputError
from paircost.meter.clouds import CLOUDS
from paircost.meter.routes import DEFAULT_KEY_VARIABLES
from paircost.plan.loading import LoadedPlan
from paircost.plan.schema import Plan
from paircost.util.files import NOT_CONTENT, walk
from paircost.util.logs import hide_in_log
from paircost.util.secrets import SECRET_NAME

_SHORTEST_REAL_KEY = 12


def refuse_key_in_plan(loaded: LoadedPlan) -> None:
    rows = [task.features for tasks in loaded.tasks.values() for task in tasks]
    settings = [each.data for each in loaded.client_settings.values()]
    written = f"{loaded.plan.model_dump_json()}{rows}{settings}".encode(errors="replace")
    if variable := next((name for key, name in _keys(loaded).items() if key in written), None):
        raise BadInputError(f"The plan holds the key that is in {variable}. Remove it from the plan and its settings.")


def refuse_key_in_files(loaded: LoadedPlan, roots: Iterable[Path]) -> None:
    for root in filter(Path.is_dir, roots):  # a script is the user's own program, and a hook may well need the key
        files = ((name, status) for name, status in walk(root, NOT_CONTENT) if stat.S_ISREG(status.st_mode))
        left_out = loaded.secret_files.get(root, ())
        _refuse_key_in(loaded, (root / name for name, status in files if status.st_size and name not in left_out))


def refuse_key_in_exposures(loaded: LoadedPlan) -> None:
    _refuse_key_in(loaded, _readable_files([*loaded.own_exposures, *loaded.background_files]))


def _refuse_key_in(loaded: LoadedPlan, files: Iterable[Path]) -> None:
    keys = _keys(loaded)
    for path in files if keys else ():
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if variable := next((name for key, name in keys.items() if content.find(key) >= 0), None):
                raise BadInputError(
                    f"{loaded.shown(path)} holds the key that is in {variable}. A trial could read it and print it "
                    "into the record. Take it out of that folder."
                )


def server_secrets(loaded: LoadedPlan, arm: str) -> dict[str, str]:
    """Return the secrets of an arm's MCP servers, by variable. Raise if one is missing, or is a model's key."""
    secrets, model_keys = {}, _values_of(model_key_variables(loaded.plan))
    for name, server in loaded.plan.arms[arm].mcp_servers.items():
        for variable in server.secret_variables:
            key = f"arms.{arm}.mcp_servers.{name}"
            if not (value := os.environ.get(variable, "").strip()):
                named = variable if variable.isupper() else "that it names"  # it may be the secret itself
                raise BadInputError(f"{key}: the variable {named} is not set. Export the secret in it.")
            if any(model_key in os.fsencode(value) for model_key in model_keys):
                raise BadInputError(f"{key}: {variable} holds a model's key, with which it could spend unmetered.")
            if server.url and not (value.isascii() and value.isprintable()):
                raise BadInputError(f"{key}: {variable} must hold one line of ASCII, as a header does.")
            secrets[variable] = value
    hide_in_log(*secrets.values())
    return secrets


def model_key_variables(plan: Plan) -> list[str]:
    named = [arm.key_env for arm in plan.arms.values() if arm.key_env]
    for cloud in (CLOUDS[arm.provider] for arm in plan.arms.values() if arm.provider):
        named += cloud.key_variables + cloud.secret_variables
    return [*named, *(variable for usual in DEFAULT_KEY_VARIABLES.values() for variable in usual)]


def _keys(loaded: LoadedPlan) -> dict[bytes, str]:
    servers = (server for arm in loaded.plan.arms.values() for server in arm.mcp_servers.values())
    of_servers = [name for server in servers for name in server.secret_variables if SECRET_NAME.search(name)]
    return _values_of([*model_key_variables(loaded.plan), *of_servers])


def _values_of(variables: Iterable[str]) -> dict[bytes, str]:
    return {
        os.fsencode(key): name
        for name in variables
        if len(key := os.environ.get(name, "").strip()) >= _SHORTEST_REAL_KEY
    }


def _readable_files(roots: Iterable[Path]) -> Iterator[Path]:
    for root in roots:
        inside = (Path(folder, name) for folder, _folders, names in os.walk(root) for name in names)
        for path in chain([root.resolve()], inside):
            if os.access(path, os.R_OK) and stat.S_ISREG((status := path.lstat()).st_mode) and status.st_size:
                yield path
