"""Passes a workspace whose files hold the expected words on the expected lines. Spacing does not count."""

import json
import sys
from itertools import zip_longest
from pathlib import Path


def _lines(text: str) -> list[str]:
    return ["".join(line.split()) for line in text.splitlines() if line.strip()]


def fault_in(files: dict[str, str]) -> str | None:
    for name, expected in files.items():
        if not Path(name).is_file():
            return f"{name} is gone."
        for found, wanted in zip_longest(_lines(Path(name).read_text("utf-8", "replace")), _lines(expected)):
            if found != wanted:
                return f"{name} has {found!a} where {wanted!a} belongs."
    return None


if __name__ == "__main__":
    sys.exit(fault_in(**json.loads(Path(sys.argv[1]).read_bytes())))
