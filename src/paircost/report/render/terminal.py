"""A report on a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.model import Report
from paircost.util.printable import printable, write_as_utf8

_WIDTH = 80
_GAP = "  "
_MOST_ROWS = 100
_LAST_ROWS = 10
_NARROWEST_LABEL = 8


def print_report(report: Report, console: Console | None = None, *, full: bool = True) -> None:
    print_blocks(report.blocks() if full else report.brief_blocks(), console)


def print_blocks(blocks: Iterable[Block], console: Console | None = None) -> None:
    console = console or Console()
    write_as_utf8(console.file)
    width = min(console.width, _WIDTH)
    previous: Block | None = None
    for block in blocks:
        in_list = all(isinstance(each, Paragraph) and each.style == "item" for each in (previous, block))
        if previous and not in_list and not (isinstance(previous, Heading) and previous.level == 2):
            console.line()
        with console.capture() as drawn:
            if isinstance(block, Table):
                console.print(_table(block, width), soft_wrap=True)
            else:
                console.print(_renderable(block), width=width)
        console.file.writelines(f"{line.rstrip()}\n" for line in drawn.get().splitlines())
        previous = block


def _renderable(block: Heading | Paragraph) -> RenderableType:
    text = printable(block.text, len(block.text))
    if isinstance(block, Heading):
        byline = f"  {printable(block.byline)}" * bool(block.byline)
        return Text.assemble((text, "bold underline" if block.level == 1 else "bold"), (byline, "dim"))
    if block.style == "item":
        item = RichTable.grid(padding=(0, 1))
        item.add_column()
        item.add_column(overflow="fold")
        item.add_row(Text("-"), Text(text))
        return item
    return Text(text, "bold" if block.style == "strong" else "")


def _table(block: Table, width: int) -> Text:
    """Lay out a table. Headers and labels wrap between words, and no name or figure is ever cut in two."""
    shown, labels = block.shortened(_MOST_ROWS, _LAST_ROWS).rows, block.text_columns
    header, *rows = ([printable(cell) for cell in row] for row in (block.header, *shown))
    widths = _column_widths(header, rows, labels, width)
    gap = _GAP if sum(widths) + len(_GAP) * (len(widths) - 1) <= width else " "

    def lines(row: Sequence[str], *, at_foot: bool = False) -> Iterator[str]:
        wrapped = [_wrapped(cell, most) for cell, most in zip(row, widths, strict=True)]
        if any(cell_len(line) > most for cell, most in zip(wrapped, widths, strict=True) for line in cell):
            yield from chop_cells(" ".join(filter(None, row[:labels])), width)  # a long name has a line of its own
            wrapped[:labels] = [[]] * labels
        if at_foot:
            wrapped = [[""] * (max(map(len, wrapped)) - len(cell)) + cell for cell in wrapped]
        for line in zip_longest(*wrapped, fillvalue=""):
            pads = (" " * (most - cell_len(text)) for text, most in zip(line, widths, strict=True))
            cells = enumerate(zip(line, pads, strict=True))
            yield gap.join(text + pad if at < labels else pad + text for at, (text, pad) in cells)

    body = ["─" * (sum(widths) + len(gap) * (len(widths) - 1)), *(line for row in rows for line in lines(row))]
    if (hidden := len(block.rows) - _MOST_ROWS) > 0:
        body.append(f"{hidden:,} more rows are in --json.")
    return Text.assemble(("\n".join(lines(header, at_foot=True)), "bold"), "\n", "\n".join(body))


def _column_widths(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int, width: int) -> list[int]:
    """Return each column's width. To fit, the widest headers wrap first, then labels, then intervals."""
    columns, room = list(zip(header, *rows, strict=True)), width - len(_GAP) * (len(header) - 1)
    widths = [max(map(cell_len, column)) for column in columns]
    head_words = [max(map(cell_len, head.split()), default=0) for head in header]
    under_heads = [max([word, *map(cell_len, column[1:])]) for word, column in zip(head_words, columns, strict=True)]
    of_labels = [*(max(word, _NARROWEST_LABEL) for word in head_words[:labels]), *under_heads[labels:]]
    words = [max((cell_len(word) for cell in column for word in cell.split()), default=0) for column in columns]
    for least in (under_heads, of_labels, [*of_labels[:labels], *words[labels:]]):
        while sum(widths) > room and (wide := [at for at, each in enumerate(widths) if each > least[at]]):
            widths[max(wide, key=lambda at: widths[at])] -= 1
    return widths


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
