"""Axes and kinds of chart. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, Self

_MOST_STEPS = 6
_WIDE = 30  # a ratio of largest to smallest at which a linear axis would crowd the small values together
_LOG_MARGIN = 1.2
_LETTERS_ACROSS = 28  # of a plot on a phone, with room between them
_HEADROOM = 1.06
Shape = Literal["dot", "ring", "diamond", "cross"]
Tone = Literal["baseline", "arm", "good", "bad", "doubt"]  # never the only sign of anything: shapes and words are

THINNED = "Marks that would cover each other are drawn once."
_MANY_MARKS = 1_000
_MARK_RADIUS = 1.5  # in percent of a plot's side


@dataclass(frozen=True)
class Scale:
    """An axis with round ticks."""

    low: float
    high: float
    labels: dict[float, str]
    title: str = ""
    logarithmic: bool = False

    @classmethod
    def linear(cls, low: float, high: float, show: Callable[[float], str], title: str = "") -> Self:
        high = high if high - low > abs(low) * 1e-6 + 1e-12 else low + (abs(low) or 1)
        power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= _MOST_STEPS)
        ticks = [step * number for number in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
        return cls(low, high, {tick: show(tick) for tick in ticks}, title)

    @classmethod
    def log(cls, low: float, high: float, show: Callable[[float], str], title: str = "") -> Self:
        low, high = low / _LOG_MARGIN, high * _LOG_MARGIN
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
        for factors in ((1, 2, 5), (1, 3), (1,)):
            ticks = [tick for power in powers for factor in factors if low <= (tick := factor * 10.0**power) <= high]
            if len(ticks) <= _MOST_STEPS:
                break
        ticks = ticks[:: len(ticks) // (_MOST_STEPS + 1) + 1]
        return cls(low, high, {tick: show(tick) for tick in ticks}, title, logarithmic=True)

    @classmethod
    def fitting(cls, values: Sequence[float], show: Callable[[float], str], title: str = "") -> Self:
        """Return an axis that holds the values, logarithmic if they span a wide range."""
        low, high = min(values), max(values)
        if low > 0 and high > low * _WIDE:
            return cls.log(low, high, show, title)
        return cls.linear(min(low, 0), high * _HEADROOM, show, title)

    def position(self, value: float) -> float:
        """Return how far along the axis a value lies, in percent."""
        if self.logarithmic:
            share = math.log(max(value / self.low, 1e-9)) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(100 * share, 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.position(value), label) for value, label in self.labels.items()]

    @property
    def crowded(self) -> bool:
        """Whether its labels would touch on a phone, if it ran across the page."""
        return any(
            (right - left) / 100 * _LETTERS_ACROSS < (len(one) + len(other)) / 2
            for (left, one), (right, other) in pairwise(self.ticks)
        )


def number_tick(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:z,.9f}".rstrip("0").removesuffix(".")


def dollar_tick(usd: float) -> str:
    return f"${usd:.2f}" if 0 < usd < 10 and usd % 1 and math.isclose(usd, round(usd, 2)) else f"${number_tick(usd)}"


def percent_tick(percent: float) -> str:
    return f"{percent:z.4g}%"


class Key(NamedTuple):
    """An entry of a plot's legend."""

    shape: Shape
    tone: Tone
    text: str


class Mark(NamedTuple):
    """A point of a plot."""

    x: float
    y: float  # from the bottom
    shape: Shape
    tone: Tone
    tip: str = ""
    label: str = ""


class Line(NamedTuple):
    """A straight line in a plot."""

    start: tuple[float, float]
    end: tuple[float, float]
    style: Literal["guide", "trend"]


@dataclass(frozen=True)
class Plot:
    """Marks and lines on two axes."""

    title: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]
    lines: Sequence[Line] = ()
    keys: Sequence[Key] = ()
    band: tuple[float, float] | None = None


class PairRow(NamedTuple):
    """One pair, as a row with a mark for each side. The whole row is the link, so that a finger can hit it."""

    name: str
    marks: Sequence[Mark]  # the baseline's and the arm's, then a cross on each that failed
    tip: str
    link: str


@dataclass(frozen=True)
class PairRows:
    """Pairs one below another, on one axis."""

    title: str
    x: Scale
    rows: Sequence[PairRow]
    keys: Sequence[Key]


class ArmDecision(NamedTuple):
    """One arm's decision, with its named figures."""

    arm: str
    decision: str
    tone: Tone
    figures: Sequence[tuple[str, str]]
    reason: str


@dataclass(frozen=True)
class ArmDecisions:
    """The decisions on several arms, of which the less promising are folded away."""

    in_view: Sequence[ArmDecision]
    folded: Sequence[ArmDecision]
    caption: str


class Bar(NamedTuple):
    """One bar, with its length in percent."""

    label: str
    length: float
    text: str
    tone: Tone


class ForestRow(NamedTuple):
    """One comparison in a forest plot."""

    label: str
    change: str
    interval: str
    verdict: str
    shape: Shape
    tone: Tone
    position: float | None
    bounds: list[float] | None  # past 0 or 100 where the interval runs off the axis


@dataclass(frozen=True)
class Plots:
    """A chart of plots side by side."""

    plots: Sequence[Plot | PairRows]
    caption: str


@dataclass(frozen=True)
class Bars:
    """A chart of bars in named groups."""

    groups: dict[str, list[Bar]]
    caption: str


@dataclass(frozen=True)
class Forest:
    """A forest plot: changes and their intervals on one axis."""

    rows: Sequence[ForestRow]
    axis: Scale
    zero: float
    caption: str
    margin: list[float] = field(default_factory=list)


Chart = Plots | Bars | Forest | ArmDecisions


def thinned(marks: Sequence[Mark]) -> list[Mark]:
    """Drop the marks that another would cover. Among many, shape is ignored, or a rare one would look common."""
    many = len(marks) > _MANY_MARKS
    return list({(mark.x // _MARK_RADIUS, mark.y // _MARK_RADIUS, many or mark.shape): mark for mark in marks}.values())


def left_out(shown: int, total: int, what: str) -> str:
    """Return a sentence for the caption if only some are drawn."""
    return f" Drawn here: {shown:,} of the {total:,} {what}." if shown < total else ""
