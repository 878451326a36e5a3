"""Formatting numbers for reading."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from paircost.util.wording import pluralize

NONE = "–"
MOST_SPELLED_OUT = 8  # lines of one kind, before they are only counted
_LARGEST_PCT = 99_999


class Span(str):
    """The text of a range, which a narrow page gives a wider column."""


class Links(str):
    """A list of names, each of which a page links to its anchor, if it has one."""

    parts: Sequence[tuple[str, str | None]]

    def __new__(cls, parts: Sequence[tuple[str, str | None]]) -> "Links":
        text = super().__new__(cls, ", ".join(name for name, _ in parts))
        text.parts = parts
        return text


def dollars(usd: float | Decimal | None) -> str:
    """Format to the cent, or a small sum to three significant digits."""
    if usd is None:
        return NONE
    places = 2 if usd == 0 else min(max(2, 2 - math.floor(math.log10(abs(float(usd))))), 8)
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{places}f}" if usd < 1e7 else ">$10M"


def signed_dollars(usd: float) -> str:
    usd = round(usd, 8)
    return f"{'+' if usd > 0 else ''}{dollars(usd)}"


def amount(value: float | None) -> str:
    if value is None:
        return NONE
    return f"{value:,.0f}" if value >= 1_000 else f"{value:.3g}" if value < 1 else f"{value:.2f}"


def signed(value: float | None) -> str:
    if value is None:
        return NONE
    if abs(value) > _LARGEST_PCT:
        return f">+{_LARGEST_PCT:,}" if value > 0 else f"<-{_LARGEST_PCT:,}"
    return f"{value:+z,.0f}" if abs(value) >= 1_000 else f"{value:+z.1f}"


def percent(value: float | None) -> str:
    return NONE if value is None else f"{signed(value)}%"


def share(rate: float) -> str:
    return f"{100 * rate:.1f}%"


def factor(ratio: float) -> str:
    return f"{ratio:,.1f}" if ratio >= 2 else f"{ratio:.2f}"


def plain(number: float | None) -> str:
    return NONE if number is None else f"{number:,.10g}"


def span(bounds: Sequence[float] | None, show: Callable[[float], str] = percent) -> str:
    return NONE if bounds is None else Span(f"{show(bounds[0])} to {show(bounds[1])}")


def unit_count(number: int, unit: str) -> str:
    return pluralize(number, "task" if unit == "task" else "pair")
