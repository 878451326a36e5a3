"""The defaults that a plan was locked under, so that a later release does not change the rules of a registered run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CURRENT_VERSION = 2
# For each earlier version, the keys whose default has changed since. `*` stands for every table at that level.
_EARLIER: dict[int, dict[str, Any]] = {
    1: {
        "design": {"rate_limits": "rerun", "interval_version": 1, "success_rule": "any-lower"},
        "arms": {"*": {"answered_by": ["*"], "load_project": False, "max_output_tokens": 0}},
    },
}


def version_in(stored_lock: Mapping[str, Any]) -> int:
    """Return the version of the defaults that a lock was made under. Format 1 does not state it."""
    return int(stored_lock.get("defaults_version", 1))


def version_at(lock_path: Path) -> int:
    """Return the version for the plan whose lock is at this path. `read_lock` explains a damaged one."""
    try:
        return version_in(json.loads(lock_path.read_bytes()))
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return CURRENT_VERSION


def with_defaults(plan: Any, version: int) -> Any:
    """Return a plan's data with that version's default for each key that it leaves out."""
    return _filled(plan, _EARLIER.get(version, {}))


def _filled(table: Any, defaults: Any) -> Any:
    if not (isinstance(table, dict) and isinstance(defaults, dict)):
        return table
    if "*" in defaults:
        return {key: _filled(value, defaults["*"]) for key, value in table.items()}
    return table | {key: _filled(table.get(key, default), default) for key, default in defaults.items()}
