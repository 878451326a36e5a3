"""A changed file as the lines of a unified diff."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from paircost.util.text_diff import shared_start

_CONTEXT = 3
_MOST_LINES_MATCHED = 2_000  # matching takes up to the square of this


def diff_lines(before: str, after: str) -> Iterator[str]:
    """Yield each run of changes under the number of its first line, with a few unchanged lines around it."""
    old, new = before.splitlines(), after.splitlines()
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    start, kept_tail = max(0, head - _CONTEXT), max(0, tail - _CONTEXT)
    old, new = old[start : len(old) - kept_tail], new[start : len(new) - kept_tail]
    if max(len(old), len(new)) > _MOST_LINES_MATCHED:
        yield f"@@ line {start + 1:,}: only the first {_MOST_LINES_MATCHED:,} lines from here are compared"
    old, new = old[:_MOST_LINES_MATCHED], new[:_MOST_LINES_MATCHED]
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ line {start + group[0][3] + 1:,}"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from (f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_from:old_to])
            yield from (f"+{line}" for line in new[new_from:new_to] if tag != "equal")
