"""What a project's changelog says of a commit. It was written for users, and so describes behaviour."""

import re
from collections.abc import Sequence
from functools import cached_property

from paircost.history.commits import Change, Commit, History

_MOST_ENTRIES = 5  # a commit that adds more is a release, or reorders the file
_LOG = re.compile(r"(?i)(.*/)?(change(s|-?log)|history|news|release[-_]?notes|whats-?new)(\.(md|rst|txt))?")
_FRAGMENT = re.compile(r"(?i)(.*/)?(\.changeset|change(s|log)(\.d)?|news(fragments|\.d)?)/(?!readme).*\.(md|rst|txt)")
_ENTRY = re.compile(r"(?m)^( *)[-*+] +(\S.*(?:\n(?! *[-*+] )\1 +\S.*)*)")
_NUMBER = re.compile(r"(?:#|\bgh-|(?:issue|pr)[}:]`)(\d+)\b")
_CITATION = r"[{:](?:issue|pr|user|ghuser|commit)[}:]`[^`]*`|\[(?:#\d+|[0-9a-f]{7,})\](?:\(\S*?\))?"
_MARKUP = (
    (re.compile(rf"(?: (?:by|for|in) )?(?:{_CITATION})"), ""),
    (re.compile(r"\[([^\]]*)\]\(\S*?\)"), r"\1"),
    (re.compile(r"[{:](?:func|class|meth|attr|mod|exc|data)[}:]`~?"), "`"),
    (re.compile(r"\(by [^()]*\)|\bby @[\w-]+|\*\*"), ""),
    (re.compile(r"\s\([\s,]*\)"), ""),
)


class Changelog:
    """Finds a commit's entries: those that it adds, or else later ones that cite its hash or its pull request."""

    def __init__(self, history: History) -> None:
        self._history = history

    def entries(self, commit: Commit, changes: Sequence[Change]) -> list[str]:
        found = []
        for change in changes:
            if _LOG.fullmatch(change.path):
                old = set(_entries(change.before))
                found += [entry for entry in _entries(change.after) if entry not in old]
            elif _FRAGMENT.fullmatch(change.path) and not change.old_blob:
                found.append(re.sub(r"(?s)\A---\n.*?---\n", "", change.after))
        if not found:
            numbers = set(_NUMBER.findall(commit.message.partition("\n")[0])[-1:])
            found = [e for e in self._newest if commit.id[:7] in e or not numbers.isdisjoint(_NUMBER.findall(e))]
        return [_plain(entry) for entry in found] if len(found) <= _MOST_ENTRIES else []

    @cached_property
    def _newest(self) -> list[str]:
        return [entry for text in self._history.read("HEAD", _LOG.fullmatch).values() for entry in _entries(text)]


def _entries(text: str) -> list[str]:
    return [" ".join(entry.split()) for _indent, entry in _ENTRY.findall(text)]


def _plain(entry: str) -> str:
    for markup, plain in _MARKUP:
        entry = markup.sub(plain, entry)
    return " ".join(entry.split())
