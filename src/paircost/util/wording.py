"""Wording that messages share: counts, lists and suggestions."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def suggest(unknown: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    if nearest := get_close_matches(unknown.lower(), names, n=1):
        return f"Did you mean `{nearest[0]}`?"
    return f"Known: {join_truncated(names, 25)}."


def join_truncated(names: Iterable[str], most: int = 8) -> str:
    """Return a list short enough for a message."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def bulleted(heading: str, lines: Sequence[str], most: int) -> str:
    rest = [f"and {len(lines) - most:,} more."] if len(lines) > most else []
    return "\n- ".join([heading, *lines[:most], *rest])


def cause_in(output: str, longest: int = 200) -> str:
    """Return the line of a program's error output that best says what went wrong."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    named = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b[^:]*: ", line)]
    return (named or lines or [""])[-1][:longest]
