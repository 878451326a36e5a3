"""Reading the reward that a Harbor task's tests wrote."""

import json
import os
from math import isfinite
from pathlib import Path

_LARGEST_BYTES = 2**16


class NoRewardError(Exception):
    """The tests left no reward that can be read. The message says how."""


def read_reward(folder: Path) -> float:
    """Return the number in `reward.json` or `reward.txt`. Of several, it is the one named `reward`, or the lowest."""
    path = next((path for name in ("reward.json", "reward.txt") if os.path.lexists(path := folder / name)), None)
    if path is None:
        raise NoRewardError("the tests wrote no reward")
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
            raise ValueError
        found = json.loads(path.read_bytes()) if path.suffix == ".json" else float(path.read_bytes())
        named = found if isinstance(found, dict) else {"reward": found}
        if not all(isinstance(value, int | float) and isfinite(value) for value in named.values()):
            raise ValueError
        return float(named["reward"] if "reward" in named else min(named.values()))
    except (OSError, ValueError, OverflowError, RecursionError):
        raise NoRewardError(f"{path.name} holds no number") from None
