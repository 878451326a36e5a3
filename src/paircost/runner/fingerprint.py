"""What a trial started from: a digest of its first request's system prompt, tools and injected context."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from paircost.record.folder import ResultsFolder

# These differ in every trial, and always by the same number of characters.
_ALWAYS_DIFFERENT = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?|(?<=cc_version=)[\w.]+|(?<=cch=)\w+"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*,? \w+ \d+,? \d{4}|(?<=127\.0\.0\.1:)\d+"
)


def fingerprint(parts: Mapping[str, Any], own_values: Mapping[str, str], folder: ResultsFolder) -> dict[str, str]:
    """`own_values` are the trial's own prompt, paths and ids, each with the label that takes its place."""
    digests = {}
    for name, part in parts.items():
        text = "\n".join(_lines(part))
        for value, label in own_values.items():
            text = text.replace(value, label)
        content = _ALWAYS_DIFFERENT.sub("<varies>", text).encode(errors="replace")
        digests[name] = hashlib.sha256(content).hexdigest()[:16]
        if not (kept := folder.starting_part(digests[name])).exists():
            kept.parent.mkdir(exist_ok=True)
            kept.write_bytes(content)
    return digests


def _lines(value: Any) -> Iterator[str]:
    """A part as readable text, so that two can be compared line by line."""
    if isinstance(value, list):
        for item in value:
            yield from _lines(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in ("input_schema", "parameters", "cache_control") or isinstance(inner, bool | int | float):
                yield f"{key}: {json.dumps(inner)}"
            elif key in ("name", "role"):
                yield f"{key}: {inner}"
            elif key not in ("type", "id"):
                yield from _lines(inner)
    elif value is not None:
        yield str(value)
