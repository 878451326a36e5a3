"""Passes a reply, on standard input, that commits to the expected answer and to no other.

The expected file holds the `answer`, and a `pattern` that finds candidates. Two are the same if the pattern's group is.
"""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

_LABEL = re.compile(r"(?i)(?:\banswer\s*(?::|=|[—–]|is\b:?)|^[# ]*(?:final )?answer$)\s*(.*)", re.MULTILINE)
_DOUBT = re.compile(
    r"(?i)\b(?:maybe|perhaps|possibl[ey]|probably|likely|might|may (?:also )?be|could (?:also |well )?be|guess|either"
    r"|one of|candidates?|alternatively|unsure|uncertain|unclear|not (?:sure|certain)|i (?:think|suspect)"
    r"|(?:can ?not|can't|couldn't|could not|unable to) (?:tell|say|determine|confirm|verify))\b|\?"
)
_DENIAL = re.compile(r"(?i)(?:\bnot|n't|\brather than|\binstead of|\bruled out)\s+(?:\w+ )?[$€]?$")
_DENIED_AFTER = re.compile(r"(?i)\s*(?:is|was)(?: not|n't) (?:it|the)\b")
_OR = re.compile(r"(?i)\bor\b")
_ASIDE = re.compile(r"\([^()]*\)")
_BOLD = re.compile(r"\*\*(.+?)\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LIST_ITEM = re.compile(r"(?m)^\s*(?:[-*•|]|\d+[.)])\s.*")
_LONGEST_REPLY = 200_000


class Reading:
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def named(self, *texts: str) -> set[str]:
        """The candidates that the texts put forward. One that they deny is not."""
        return {
            found[1].lower().replace(",", "")
            for text in texts
            for found in self._pattern.finditer(text)
            if not _DENIAL.search(text, max(0, found.start() - 40), found.start())
            and not _DENIED_AFTER.match(text, found.end())
        }

    def choice(self, reply: str) -> set[str]:
        """What the reply commits to: nothing if it hedges, and several if it does not choose."""
        plain = re.sub(r"[*`]", "", reply).replace("\u2019", "'").replace("\r", "")
        labelled = [found for found in _LABEL.finditer(plain) if self.named(found[1])]
        if labelled:
            start = plain.rfind("\n", 0, labelled[-1].start()) + 1
            lead = _SENTENCE_END.split(plain[start : labelled[-1].start()])[-1]
            chosen = self.named(*(self._without_asides(found[1]) for found in labelled))
            after = _SENTENCE_END.split(plain[labelled[-1].end() :])
            hedged = _DOUBT.search(lead + labelled[-1][1]) or self._offers_another(after, chosen)
        else:
            sentences = _SENTENCE_END.split(plain)
            chosen = self._unlabelled(reply, plain, sentences)
            hedged = self._offers_another(sentences, chosen) or any(
                _DOUBT.search(sentence) for sentence in sentences if self.named(sentence) & chosen
            )
        return set() if hedged else chosen

    def _unlabelled(self, reply: str, plain: str, sentences: list[str]) -> set[str]:
        """Where an explanation names other candidates too, the answer is in bold, alone on a line, or the opening."""
        opening = self._without_asides(next(filter(str.strip, sentences), ""))
        alone = [line for line in plain.splitlines() if self._is_bare(line)]
        for texts in (_BOLD.findall(reply), alone, [] if _LIST_ITEM.match(plain) else [opening]):
            if chosen := self.named(*texts):
                return chosen
        return self.named(plain)

    def _offers_another(self, sentences: Iterable[str], chosen: set[str]) -> bool:
        return any(
            _DOUBT.search(sentence) or _OR.search(sentence) or self._is_bare(sentence)
            for sentence in sentences
            if self.named(sentence) - chosen
        )

    def _is_bare(self, text: str) -> bool:
        return not re.search(r"[a-zA-Z]", self._pattern.sub("", text))

    def _without_asides(self, text: str) -> str:
        rest = _ASIDE.sub(lambda aside: aside[0] if _OR.search(aside[0]) else "", text)
        return rest if self.named(rest) else text


def fault_in(reply: str, answer: str, pattern: str) -> str | None:
    reading = Reading(pattern)
    chosen = reading.choice(reply[-_LONGEST_REPLY:])
    if len(chosen) != 1:
        return "The reply does not commit to one answer."
    return None if chosen == reading.named(answer) else f"The reply says {chosen.pop()}, and the answer is {answer}."


if __name__ == "__main__":
    sys.exit(fault_in(sys.stdin.buffer.read().decode(errors="replace"), **json.loads(Path(sys.argv[1]).read_bytes())))
