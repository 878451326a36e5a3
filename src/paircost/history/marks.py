"""Judging a prompt by rule: whether it says too little to act on, or says how to make the fix."""

import re

from paircost.history.interface import WORD, bare_code
from paircost.history.roles import FileSplit

_LEAST_WORDS = 3
_NAMES_THAT_TELL = 2
_SHORTEST_EXPRESSION = 10
_SAYS_NOTHING = re.compile(
    r"(?:a|an|the|and|or|of|to|in|on|for|with|from|by|at|as|is|are|be|it|its|this|that|some|more|few|all|also|now|again"
    r"|will|say|changelog|wip|misc|minor|small|various|new|better|properly|correctly|up|feat|chore|perf|style|docs?"
    r"|(?:fix|bug|issue|problem|regression|typo|test|code|thing|stuff|comment|review|feedback|error|lint"
    r"|add|updat|chang|improv|refactor|clean|cleanup|tweak|address|handl|support|mak|work|simplif)(?:e|e?s|ed|ing|y)?)"
)
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\x00-\u2e7f]{1,2}|[^\W\x00-\x7f]+")
_AS_CODE = re.compile(r"`([^`\n]+)`|(\b\w*(?:_|[a-z][A-Z])\w*|\b\w+(?=\()|(?<=\w\.)\w+)")


def is_thin(statement: str) -> bool:
    """Return whether a statement has under three words that are particular to it. `fix glob regression` has one."""
    words = {piece.lower() for piece in _PIECE.findall(re.sub(r"(?i)(edge|corner|test)[ -]cases?", "", statement))}
    return sum(not _SAYS_NOTHING.fullmatch(word) for word in words) < _LEAST_WORDS


def gives_away(statement: str, split: FileSplit) -> str:
    """Return what a statement quotes of the fix that its tests do not show: an expression, or several names."""
    tests = "\n".join(change.after for change in split.tests)
    added = "\n".join(line for change in split.code for line in change.added)
    spans = ["".join(groups) for groups in _AS_CODE.findall(statement)]
    for span in spans:
        is_expression = len(span) >= _SHORTEST_EXPRESSION and re.search(r"\w\([^)]| [-+*/%<>=!&|]+ ", span)
        if is_expression and span in added and span not in tests:
            return span
    names = set(WORD.findall(" ".join(spans))) & set(WORD.findall(bare_code(added))) - set(WORD.findall(tests))
    return ", ".join(sorted(names)) if len(names) >= _NAMES_THAT_TELL else ""
