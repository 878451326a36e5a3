"""Making sure that no real key is where an agent, a lock or a record would get a copy."""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from paircost.errors import BadInputError
from paircost.meter.routes import DEFAULT_KEY_VARIABLES
from paircost.plan.loading import LoadedPlan
from paircost.util.files import NOT_CONTENT, walk

_SHORTEST_REAL_KEY = 12


def refuse_key_in_plan(loaded: LoadedPlan) -> None:
    rows = [task.features for tasks in loaded.tasks.values() for task in tasks]
    written = f"{loaded.plan.model_dump_json()}{rows}".encode()
    if variable := next((name for key, name in _keys(loaded).items() if key in written), None):
        raise BadInputError(f"The plan holds the key that is in {variable}. Remove it from the plan.")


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


def _keys(loaded: LoadedPlan) -> dict[bytes, str]:
    named = [arm.key_env for arm in loaded.plan.arms.values() if arm.key_env]
    variables = (*named, *(variable for usual in DEFAULT_KEY_VARIABLES.values() for variable in usual))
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
