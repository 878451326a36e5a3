"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.model import Report
from paircost.tabular.printable import printable

# Inline markup, maths, emoji codes and bare links; an underscore inside a word is not markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[^\s\d])|(?<=www)\.", re.IGNORECASE)
_LIST_MARK = re.compile(r"^(\d*)([-+.)])")
_MENTION = re.compile(r"@(?=\w)")


def to_markdown(report: Report) -> str:
    return blocks_to_markdown(report.blocks())


def blocks_to_markdown(blocks: Iterable[Block]) -> str:
    parts, after_item = [], False
    for block in blocks:
        is_item = isinstance(block, Paragraph) and block.style == "item"
        parts += ["\n" if is_item and after_item else "\n\n", _written(block)]
        after_item = is_item
    return "".join(parts[1:]) + "\n"


def _written(block: Block) -> str:
    if isinstance(block, Table):
        rule = ["---" if place < block.text_columns else "--:" for place in range(len(block.header))]
        lines = [map(_escaped, block.header), rule, *(map(_escaped, row) for row in block.rows)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    text = _LIST_MARK.sub(r"\1\\\2", _escaped(block.text).strip())
    if isinstance(block, Heading):
        return f"{'#' * block.level} {text}"
    return {"plain": text, "strong": f"**{text}**", "item": f"- {text}"}[block.style]


def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text, len(text)))
    return _MENTION.sub("@&#8203;", escaped)  # so that a name in a pull-request comment calls nobody
