"""How wide a table must be. Where the page has less room, it shows each row as a block of labelled figures."""

from collections.abc import Iterable
from functools import lru_cache

from paircost.report.blocks import Table

# In rem. The style sheet has a class for each, and the last is wider than any page.
STEPS = (12, 16, 18, 20, 24, 28, 34, 42, 50, 58, 99)
_FONT_REM, _GAP_REM = 0.82, 0.7
_NARROW, _WIDE = frozenset("fijlrt.,:;'!/()-"), frozenset("mwMW%+<>=≥×—…@")


def needed_width(table: Table) -> int:
    """Return the first of `STEPS` at which the table fits with no word broken."""
    columns = zip(table.header, *table.rows, strict=True)
    rem = sum(max(_widest_word([head]) * 1.08, _widest_word(cells)) * _FONT_REM + _GAP_REM for head, *cells in columns)
    return next((step for step in STEPS if rem - _GAP_REM <= step), STEPS[-1])


def _widest_word(cells: Iterable[str]) -> float:
    return max((_em(word) for cell in cells for word in cell.split()), default=0)


@lru_cache(maxsize=4096)
def _em(word: str) -> float:
    """Estimate a word's width in DejaVu Sans, the widest of the usual system fonts."""
    return sum(
        0.4 if letter in _NARROW else 1 if letter in _WIDE or letter > "\u2e7f" else 0.76 if letter.isupper() else 0.64
        for letter in word
    )
