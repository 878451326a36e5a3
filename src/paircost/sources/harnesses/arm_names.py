"""Names for arms that a harness tells apart only by their settings."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from paircost.sources.harnesses.trials import ForeignTrial

# A name is published, so it never shows a value that may be a key.
_SECRET = re.compile(r"key|token(?!s)|secret|password|auth|env|header|url", re.IGNORECASE)
_SHOWN = re.compile(r"[\w .+/:-]{0,24}")
_MOST_SETTINGS_SHOWN = 3


def tell_arms_apart(trials: Iterable[ForeignTrial]) -> None:
    """Where trials of one workload share an arm's name but not its settings, add those that differ to the name."""
    alike = defaultdict(list)
    for trial in trials:
        alike[trial.arm, trial.workload, repr(trial.settings)].append(trial)
    settled = [(same, dict(_flattened("", same[0].settings))) for same in alike.values()]
    variants: dict[tuple[str, str], set[frozenset[tuple[str, str]]]] = defaultdict(set)
    for (trial, *_), settings in settled:
        variants[trial.arm, trial.workload].add(frozenset(settings.items()))
    differing: dict[str, set[str]] = defaultdict(set)
    for (arm, _), found in variants.items():
        differing[arm] |= {key for key, _ in frozenset.union(*found) - frozenset.intersection(*found)}
    for same, settings in settled:
        if keys := sorted(differing[same[0].arm]):
            described = _described({key: settings.get(key, "unset") for key in keys})
            for trial in same:
                trial.arm += f" ({described})"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _flattened(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}".lstrip("."), inner)
    elif value is not None and value != []:
        yield key, value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _described(settings: dict[str, str]) -> str:
    if len(settings) > _MOST_SETTINGS_SHOWN:
        return f"settings {digest(settings)}"
    return ", ".join(
        f"{key}={value if value == 'unset' or (_SHOWN.fullmatch(value) and not _SECRET.search(key)) else digest(value)}"
        for key, value in settings.items()
    )
