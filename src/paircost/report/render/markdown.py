"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.model import Report
from paircost.util.printable import printable

MOST_BYTES = 64_000  # GitHub refuses a comment of over 65,536 characters, and a workflow may add a few lines
_MOST_UNFOLDED = 15  # rows or items
_ROW_LIMITS = (2_000, 1_000, 700, 500, 350, 250, 180, 120, 80, 50, 30, 20, 12, 8, 5, 3, 2, 1)
# Inline markup, maths, emoji codes and bare links; an underscore inside a word is not markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[^\s\d])|(?<=www)\.", re.IGNORECASE)
_LIST_MARK = re.compile(r"^(\d*)([-+.)])")
_MENTION = re.compile(r"@(?=\w)")


def to_markdown(report: Report, *, whole: bool = False, quotes: bool = False) -> str:
    """Render with the verdict and findings in view and the rest folded. Unless `whole`, cut to fit a comment."""
    report = report if quotes else report.without_quotes()
    blocks = report.blocks()
    end = len(blocks) - report.rehearsal
    front, detail, mark = blocks[: end - len(report.sections)], report.sections, blocks[end:]
    if whole:
        return _layout(front, detail, mark)
    for most in _ROW_LIMITS:
        text = _layout(_cut(front, most), _cut(detail, most), mark)
        if len(text.encode()) <= MOST_BYTES:
            break
    return text


def _layout(front: list[Block], detail: list[Block], mark: list[Block]) -> str:
    parts = [*_with_folds(front), _fold("The rest of the report", detail)]
    return "\n".join([*parts, *(blocks_to_markdown([block]) for block in mark)])


def blocks_to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join("\n".join(map(_block_to_markdown, group)) for group in _groups(blocks)) + "\n"


def _groups(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Yield a list's items as one group, and each other block alone."""
    for are_items, group in groupby(blocks, _is_item):
        members = list(group)
        yield from [members] if are_items else ([block] for block in members)


def _cut(blocks: Sequence[Block], most: int) -> list[Block]:
    """Cut lists and tables to `most` entries. Text and the count of blocks shrink too, so 1 fits any report."""
    groups, kept = list(_groups(blocks)), list[Block]()
    most_groups, longest = 5 + 3 * most, 100 * most
    for group in groups[:most_groups]:
        for block in group[:most]:
            if isinstance(block, Table):
                kept += _cut_table(block, most, longest // 2)
            else:
                kept.append(replace(block, text=printable(block.text, longest)))
        kept += _left_out(len(group) - most, "more of this list")
    return kept + _left_out(len(groups) - most_groups, "more paragraphs and tables")


def _cut_table(table: Table, most: int, longest: int) -> list[Block]:
    rows, hidden = table.shortened(most, last=most // 4 + 1).rows, len(table.rows) - most
    header, *cells = ([printable(cell, longest) for cell in row] for row in (table.header, *rows))
    return [Table(header, cells, table.text_columns), *_left_out(hidden, "rows")]


def _left_out(number: int, what: str) -> list[Block]:
    return [Paragraph(f"Left out to fit a comment: {number:,} {what}. The JSON report has them.")] * (number > 0)


def _with_folds(blocks: list[Block]) -> Iterator[str]:
    for group in _groups(blocks):
        if isinstance(group[0], Table) and len(group[0].rows) > _MOST_UNFOLDED:
            yield _fold("Show the table", group)
        else:
            yield blocks_to_markdown(group[:_MOST_UNFOLDED])
            if rest := group[_MOST_UNFOLDED:]:
                yield _fold(f"{len(rest):,} more", rest)


def _fold(summary: str, blocks: list[Block]) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{blocks_to_markdown(blocks)}\n</details>\n"


def _is_item(block: Block) -> bool:
    return isinstance(block, Paragraph) and block.style == "item"


def _block_to_markdown(block: Block) -> str:
    if isinstance(block, Table):
        rule = ["---" if index < block.text_columns else "--:" for index in range(len(block.header))]
        lines = [map(_escaped, block.header), rule, *(map(_escaped, row) for row in block.rows)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    text = _LIST_MARK.sub(r"\1\\\2", _escaped(block.text).strip())
    if isinstance(block, Heading):
        return f"{'#' * block.level} {text}" + f"\n\n{_escaped(block.byline)}" * bool(block.byline)
    return {"plain": text, "strong": f"**{text}**", "item": f"- {text}"}[block.style]


def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text, len(text)))
    return _MENTION.sub("@&#8203;", escaped)  # so that a name in a pull-request comment calls nobody
