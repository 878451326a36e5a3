"""Quoting what a program printed, in a message."""

import re
from pathlib import Path

from paircost.trial.last_line import tail_of

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def quoted_ending(lead: str, output: Path, most_bytes: int = 600) -> str:
    """Return a sentence to append that gives the end of an output on one line, or "" if it is empty."""
    words = _COLOUR.sub("", tail_of(output, most_bytes)).split()
    if words and output.stat().st_size > most_bytes:
        words[0] = "…"
    return f" {lead}: {' '.join(words)}" if words else ""
