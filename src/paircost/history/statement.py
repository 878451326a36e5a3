"""A commit's message as a task: what was wanted, without the way to the fix."""

import re
from collections.abc import Sequence

_SHORTEST_QUOTED_LINE = 16
_LONGEST_STATEMENT = 20_000

_TRAILER = re.compile(
    r"\s*(?:[\w-]+-(?:by|on|id|url|to|with)|cc|refs?|link|see-also|bug|issue|pr|differential revision):\s"
    r"|\s*\(cherry picked from |\s*This reverts commit |\W*Generated with |-{3,}$",
    re.IGNORECASE,
)
_DIFF_START = re.compile(r"diff --git |--- a/|@@ -\d")
_DIFF_LINE = re.compile(r"[-+ @\\]|index |(?:new|deleted) file |$")
_REFERENCE = re.compile(
    r"(?:\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see|in|commit|issue|pr):? ){0,2}"
    r"(?P<target>https?://[^\s)>\]]+|(?:\b[\w.-]{1,40}/[\w.-]{1,100})?(?<!&)#\d+\b|\bgh-\d+\b"
    r"|(?<![\w#-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}(?![\w-]))",
    re.IGNORECASE,
)
_GONE = "\0"  # no message can hold one
_WORD = re.compile(r"[^\W\d]\w+")


def cleaned(message: str, code_lines: Sequence[str], test_lines: Sequence[str]) -> str:
    """Return the message without trailers, diffs, quoted code and references. What the tests also say stays."""
    tests = "\n".join(test_lines)
    quoted = {line for line in code_lines if len(line) >= _SHORTEST_QUOTED_LINE and line not in tests}
    kept, in_diff = [], False
    for number, line in enumerate(message[:_LONGEST_STATEMENT].splitlines()):
        in_diff = bool(_DIFF_START.match(line) or (in_diff and _DIFF_LINE.match(line)))
        if in_diff or (number and _TRAILER.match(line)) or line.removeprefix("+").strip() in quoted:
            continue
        line = re.sub(r"`([^`]+)`", lambda found: "…" if found[1] in quoted else found[0], line)
        marked = _REFERENCE.sub(lambda found: found[0] if _is_test_data(found, tests) else _GONE, line)
        if _GONE not in marked:
            kept.append(line.rstrip())
        elif _WORD.search(rest := re.sub(r" ?(?:[(\[<]\0(?:(?:,? |/)\0)*[)\]>]|\0(?:(?:,? |/)\0)*)", "", marked)):
            kept.append(rest.rstrip().removeprefix(":").removeprefix(" "))
    without_empty_blocks = re.sub(r"(?m)^```\w*\n+```$", "", "\n".join(kept))
    return re.sub(r"\n{3,}", "\n\n", without_empty_blocks).strip()


def _is_test_data(reference: re.Match[str], tests: str) -> bool:
    """Return whether it is an input of the tests, such as a URL, and not a citation that they repeat."""
    is_cited = reference[0] != reference["target"] and "#" in reference["target"]
    return reference["target"] in tests and not is_cited


def joined(message: str, entries: Sequence[str]) -> str:
    """Return the message, and those of the changelog's entries that say something more."""
    said = set(_WORD.findall(message.lower()))
    more = [entry for entry in entries if not said.issuperset(_WORD.findall(entry.lower()))]
    return "\n".join([message, *(["", "The changelog will say:"] if more else []), *(f"- {e}" for e in more)]).strip()
