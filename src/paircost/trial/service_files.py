"""The files that services make in a workspace, which are no part of the agent's work."""

import os
from collections.abc import Iterator
from pathlib import Path

from paircost.util.file_trees import has_real_parents, remove

_LONGEST_PATH = 1000  # os.walk recurses, and an agent can make folders of any depth


class ServiceFiles:
    """Finds what is made in a workspace between each `mark` and `claim`, while only services run."""

    def __init__(self, work: Path) -> None:
        self._work = work
        self._before: set[str] | None = None
        self._claimed: list[str] = []

    def mark(self) -> None:
        self._before = {f"{top}/{name}" for top, folders, files in self._walk() for name in (*folders, *files)} | {
            str(self._work)
        }

    def claim(self) -> None:
        """Take each new file, and each new folder whole, but for one that only leads to others."""
        before, self._before = self._before, None
        if before is None:
            return
        for top, folders, files in self._walk():
            if top in before:
                self._claimed += [path for name in files if (path := f"{top}/{name}") not in before]
            elif files or not folders:
                self._claimed.append(top)
                folders.clear()

    def remove(self) -> None:
        """Remove all that was claimed. Call it once the services have ended."""
        self.claim()
        for path in self._claimed:
            if has_real_parents(self._work, os.path.relpath(path, self._work)):  # the agent may have made a link
                remove(path)

    def _walk(self) -> Iterator[tuple[str, list[str], list[str]]]:
        for top, folders, files in os.walk(self._work):  # which passes over what a running service removes
            yield top, folders, files
            if len(top) > _LONGEST_PATH:
                folders.clear()
