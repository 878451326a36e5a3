"""Rust's tests, which stand in the same files as the code that they test."""

import re
from collections.abc import Iterator

_ATTRIBUTES = r"""(?:#\[(?:"(?:\\.|[^"\\])*+"|\[[^\[\]]*+\]|[^\[\]"])*+\]\s*){0,9}?"""
_TESTS = re.compile(
    rf"(?m)^[ \t]*{_ATTRIBUTES}#\[(?:cfg\((?:all\()?test\b.*|(?:\w+::)?test)\]\s*{_ATTRIBUTES}(?:pub\S* )?"
    r"(?:mod (\w+)\s*(?=[{;])|(?:async )?fn (\w+)\(\))"
)
_PIECE = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[{};]""")


def split(text: str) -> tuple[str, str]:
    """Return a file without its test modules and test functions, and those alone."""
    tests = [test for _name, test in _tests(text)]
    for test in tests:
        text = text.replace(test, "", 1)
    return text, "".join(f"{test}\n" for test in tests)


def restore(original: str, text: str, *, only: bool = False) -> str:
    """Return the text with each of the original's tests put back. With `only`, its other tests are removed."""
    present = list(_tests(text))
    for name, test in _tests(original):
        if changed := next((each for each in present if each[0] == name), None):
            present.remove(changed)
            text = text.replace(changed[1], test, 1)
        else:
            text += f"\n{test}\n"
    for _name, test in present if only else ():
        text = text.replace(test, "", 1)
    return text


def _tests(text: str) -> Iterator[tuple[str, str]]:
    end = 0
    while found := _TESTS.search(text, end):
        depth, end = 0, len(text)
        for piece in _PIECE.finditer(text, found.end()):
            depth += (piece[0] == "{") - (piece[0] == "}")
            if not depth and piece[0] in "};":
                end = piece.end()
                break
        yield found[1] or f"{found[2]}()", text[found.start() : end]
