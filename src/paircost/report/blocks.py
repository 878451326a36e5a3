"""The few kinds of block that every view of a report is drawn from. Their text is plain, never markup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

# The sections that the page looks for, in the order that it shows them. Any other follows these.
SectionId = Literal[
    "decisions", "cost", "pairs", "money", "sources", "success", "per_success", "gates", "claims", "solvers",
    "frontier", "findings", "invalid_attempts", "amendment", "other",
]  # fmt: skip
Style = Literal["plain", "strong", "item"]  # consecutive items make a list
Formatters = Mapping[str, Callable[[Any], str]]  # a column's name, and how to get its cell from a row


@dataclass(frozen=True)
class Heading:
    """The document's title (level 1), or the start of a section."""

    text: str
    level: Literal[1, 2] = 2
    id: SectionId = "other"
    short: str = ""  # its name in a table of contents, if not `text`
    arm: str = ""  # for a section that is repeated for each arm
    byline: str = ""  # for the title: the date and version


@dataclass(frozen=True)
class Paragraph:
    """A paragraph, or one item of a list."""

    text: str
    style: Style = "plain"
    quotes_the_run: bool = False  # so the views that are made to be shared leave it out


class Legend(Paragraph):
    """A paragraph that explains a mark in the table above it."""


@dataclass(frozen=True)
class Headline(Paragraph):
    """A paragraph that gives the result. It keeps the parts of its text, which the page sets in different sizes."""

    claim: str = ""
    interval: str = ""
    rest: str = ""

    @classmethod
    def of(cls, claim: str, rest: str = "", interval: str = "", style: Style = "strong") -> Self:
        """Join a first sentence, which has no full stop yet, with its interval and the sentences after it."""
        text = f"{claim}{f' ({interval})' if interval else ''}. {rest.strip()}".rstrip()
        return cls(text, style, claim=claim, interval=interval, rest=rest.strip())


@dataclass(frozen=True)
class Table:
    """Rows of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # these come first and align left; the figures after them align right

    @classmethod
    def of(cls, rows: Sequence[Any], labels: Mapping[str, Sequence[str]], figures: Formatters) -> Self:
        """Build a table from ready columns of labels, and a formatter for each column of figures."""
        columns = [*labels.values(), *(map(show, rows) for show in figures.values())]
        return cls([*labels, *figures], list(zip(*columns, strict=True)), len(labels))

    def shortened(self, most: int, last: int) -> Self:
        """Keep `most` rows, with an ellipsis for the rest. The `last` few stay, because pooled rows come last."""
        if len(self.rows) <= most:
            return self
        return replace(self, rows=[*self.rows[: most - last], ["…"] * len(self.header), *self.rows[-last:]])


Block = Heading | Paragraph | Table
