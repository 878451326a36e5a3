"""Judging a prompt by rule: whether it says too little to act on, or says how to make the fix."""

import re

from paircost.history.interface import WORD, bare_code, is_private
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
_SAYS_HOW = re.compile(
    r"(?im)\n\W*(?:the )?(?:fix|solution|implementation)(?::| is\b)|\b(?:fix(?:es|ed)?|solved?) (?:this |it )?by \w+ing"
)


def is_thin(statement: str) -> bool:
    """Return whether a statement has under three words that are particular to it. `fix glob regression` has one."""
    words = {piece.lower() for piece in _PIECE.findall(re.sub(r"(?i)(edge|corner|test)[ -]cases?", "", statement))}
    return sum(not _SAYS_NOTHING.fullmatch(word) for word in words) < _LEAST_WORDS


def gives_away(message: str, split: FileSplit, public: str = "") -> str:
    """Return what a message tells of the fix that neither the tests nor the `public` text show, or "" if nothing."""
    if how := _SAYS_HOW.search(message):
        return f"{how[0].strip()} …"
    known = "\n".join([public, *(change.after for change in split.tests)])
    added = "\n".join(line for change in split.code for line in change.added)
    spans = ["".join(groups) for groups in _AS_CODE.findall(message)]
    for span in spans:
        is_expression = len(span) >= _SHORTEST_EXPRESSION and re.search(r"\w\([^)]| [-+*/%<>=!&|]+ ", span)
        if is_expression and span in added and span not in known:
            return span
    named = set(WORD.findall(" ".join(spans))) - set(WORD.findall(known))
    old = {word for change in split.code for word in WORD.findall(bare_code(change.before))}
    written = named & set(WORD.findall(bare_code(added)))
    written = {name for name in written if name not in old or re.search(r"_|[a-z][A-Z]", name)}
    private = {name for name in named & (old | written) if is_private(name)}
    return ", ".join(sorted(written | private)) if private or len(written) >= _NAMES_THAT_TELL else ""


def before_the_fix(message: str, split: FileSplit, public: str) -> str:
    """Return a message's subject, and its paragraphs up to the one with which it gives the fix away."""
    kept, *paragraphs = message.split("\n\n")
    for paragraph in paragraphs:
        if gives_away(longer := f"{kept}\n\n{paragraph}", split, public):
            break
        kept = longer
    return kept
