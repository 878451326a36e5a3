"""Passes a reply, on standard input, that commits to the expected answer and to no other.

The expected file holds the `answer`, and a `pattern` that finds candidates. Two are the same if the pattern's group is.
"""

import json
import re
import sys
from pathlib import Path

# As the prompt asks, then as prose has it. The first form that names a candidate decides.
_LABELS = (
    re.compile(r"(?im)^[#>\- ]*(?:final )?answer *(?:[:=—–]|$)\s*(.*)"),
    re.compile(r"(?i)\banswer *(?::|is\b:?)\s*(.*)"),
)
_UNSURE = r"(?<!not a )guess|unsure|not (?:sure|certain)|(?:could|might|may) be wrong"
_DOUBT = re.compile(
    rf"(?i)\b(?:{_UNSURE}|maybe|perhaps|possibl[ey]|probably|likely|might|(?:may|could) (?:also |well )?be|unclear"
    r"|(?<!only )candidates?|alternatively|i (?:think|suspect)"
    r"|(?:can ?not|can't|couldn't|could not|unable to) (?:tell|say|determine|confirm|verify))\b"
    r"(?! (?:due|because|caused|from|after)\b)|\?"
)
_DENIED_BEFORE = re.compile(r"(?i)(?:\bnot|n't|\brather than|\binstead of|\bruled out)\s+(?:\w+ )?\$?$")
_DENIED_AFTER = re.compile(r"(?i)\s*(?:is|was)(?: not|n't) (?:it|the)\b")
_OR = re.compile(r"(?i)\bor\b")
_EMPHASIS = re.compile(r"[*`]|(?<![\w\\])_+|_+(?!\w)")
_ASIDE = re.compile(r"\([^()]*\)")
_BOLD = re.compile(r"\*\*(.+?)\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_CLAUSE_END = re.compile(r"\. |; |—| [-–] ")
_LIST_ITEM = re.compile(r"\s*(?:[-•|]|\d+[.)])\s")
_LONGEST_REPLY = 200_000


class _Reading:
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def named(self, *texts: str) -> set[str]:
        """The candidates that the texts put forward. One that they deny is not."""
        return {
            found[1].lower().replace(",", "")
            for text in texts
            for found in self._pattern.finditer(text)
            if not _DENIED_BEFORE.search(text, max(0, found.start() - 40), found.start())
            and not _DENIED_AFTER.match(text, found.end())
        }

    def choice(self, reply: str) -> set[str]:
        """What the reply commits to: nothing if it hedges, and several if it does not choose."""
        reply = re.sub(r"(?m)^( *)\* ", r"\1- ", reply).replace("\u2019", "'").replace("\r", "")
        plain = _EMPHASIS.sub("", reply)
        for label in _LABELS:
            if labelled := [found for found in label.finditer(plain) if self.named(found[1])]:
                return self._labelled(plain, labelled)
        return self._unlabelled(plain, _BOLD.findall(reply))

    def _labelled(self, plain: str, labelled: list[re.Match[str]]) -> set[str]:
        last = labelled[-1]
        rest = plain[last.start(1) :]
        lead = _SENTENCE_END.split(plain[: last.start()])[-1]
        chosen = self.named(self._main_clause(last[1]))
        if len(labelled) > 1 and not self._supersedes(last, labelled[-2], chosen):
            chosen |= self.named(self._main_clause(labelled[-2][1]))
        if _DOUBT.search(lead + last[1]) or re.search(rf"(?i)\b(?:{_UNSURE})\b", rest):
            return set()
        if _LIST_ITEM.match(rest):
            return chosen | self.named(*filter(_LIST_ITEM.match, rest.splitlines()))
        return chosen | self._rivals([*_CLAUSE_END.split(last[1]), *_SENTENCE_END.split(rest)], chosen)

    def _supersedes(self, last: re.Match[str], earlier: re.Match[str], chosen: set[str]) -> bool:
        """A last answer may narrow an earlier one, or correct it with a reason. It may not just be added to it."""
        between = last.string[earlier.end() : last.start()]
        corrects = self._wording(between) not in ("", "and", "or") and not _DOUBT.search(between)
        return corrects or chosen <= self.named(earlier[1])

    def _unlabelled(self, plain: str, bold: list[str]) -> set[str]:
        """Where an explanation names other candidates too, the answer is in bold, alone on a line, or the opening."""
        sentences = _SENTENCE_END.split(plain.strip())
        alone = [line for line in plain.splitlines() if not self._wording(line)]
        opening = "" if _LIST_ITEM.match(plain) else self._main_clause(sentences[0])
        chosen = self.named(*bold) or self.named(*alone) or self.named(opening) or self.named(*sentences)
        if any(_DOUBT.search(sentence) for sentence in sentences if self.named(sentence) & chosen):
            return set()
        return chosen | self._rivals([*sentences, *_CLAUSE_END.split(sentences[0])], chosen)

    def _rivals(self, sentences: list[str], chosen: set[str]) -> set[str]:
        """Other candidates that are offered too: with doubt, with no words, or in the same words as the chosen one."""
        alike = {"", "and", *(self._wording(sentence) for sentence in sentences if self.named(sentence) == chosen)}
        offered = (s for s in sentences if _DOUBT.search(s) or self._is_alternative(s) or self._wording(s) in alike)
        return self.named(*offered)

    def _is_alternative(self, sentence: str) -> bool:
        """An `or` offers a candidate that follows within a few words, and not one further on."""
        return any(self.named(" ".join(after.split()[:5])) for after in _OR.split(sentence)[1:])

    def _wording(self, text: str) -> str:
        return re.sub(r"[^a-z]", "", self._pattern.sub("", text).lower())

    def _main_clause(self, text: str) -> str:
        rest = _ASIDE.sub(lambda aside: aside[0] if not self._wording(aside[0]) else "", text)
        return next(filter(self.named, _CLAUSE_END.split(rest)), text)


def fault_in(reply: str, answer: str, pattern: str) -> str | None:
    reading = _Reading(pattern)
    chosen = reading.choice(reply[-_LONGEST_REPLY:])
    if len(chosen) != 1:
        return "The reply does not commit to one answer."
    return None if chosen == reading.named(answer) else f"The reply says {chosen.pop()}, and the answer is {answer}."


if __name__ == "__main__":
    sys.exit(fault_in(sys.stdin.buffer.read().decode(errors="replace"), **json.loads(Path(sys.argv[1]).read_bytes())))
