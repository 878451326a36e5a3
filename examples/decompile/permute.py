"""A rung that costs nothing: nudge each number in the draft, and keep what brings it nearer."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, ".")
import match

name = os.environ["PAIRCOST_TASK"]
draft = Path(f"src/{name}.c")
best = draft.read_text()
nearest = len(match.differences(name, best))
for number in reversed(list(re.finditer(r"\b\d+\b", best))):
    before, after = best[: number.start()], best[number.end() :]
    for step in (-2, -1, 1, 2):
        nudged = f"{before}{int(number[0]) + step}{after}"
        with suppress(ValueError):
            if (distance := len(match.differences(name, nudged))) < nearest:
                best, nearest = nudged, distance
draft.write_text(best)
