"""A Harbor task's work folder, which lies in its image, and the folder on this machine that stands for it."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paircost.images.store import Image
from paircost.trial.sandbox.layer_changes import LayerChanges
from paircost.util.files import walk
from paircost.util.timestamps import signature

_CLIENT_FILES = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "CONTEXT.md", "GEMINI.md", ".mcp.json")
_CLIENT_FOLDERS = (".agents", ".claude", ".codex", ".gemini", ".opencode")
_READ_SUFFIXES = (".md", ".json", ".toml")


@dataclass
class WorkFolder:
    """Clients are set up from the `mirror`. What is put there, such as an overlay, goes into the image at its start."""

    image: Image
    inside: str
    mirror: Path
    removed: Sequence[str] = ()
    _mirrored: dict[str, int] = field(default_factory=dict)  # each file's signature

    def mirror_client_files(self, left_out: Sequence[str]) -> None:
        """Copy the project's instructions and settings out of the image, but for those in the folders `left_out`."""
        hidden = set(map(self.image.locate, left_out))
        for name in self._client_files():
            found, copy = self.image.locate(f"{self.inside}/{name}"), self.mirror / name
            if found.is_file() and hidden.isdisjoint(found.parents) and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(found, copy)
                os.utime(copy, (0, 0))  # so that any later write shows
                self._mirrored[name] = signature(copy.stat())

    def add_changes(self, changes: LayerChanges) -> None:
        if not self.image.locate(self.inside).exists():
            changes.make_folders([self.inside])
        changes.delete(f"{self.inside}/{os.path.normpath(name)}" for name in self.removed)
        for name, status in walk(self.mirror):
            path = self.mirror / name
            is_implied = stat.S_ISDIR(status.st_mode) and any(path.iterdir())
            if not is_implied and signature(status) != self._mirrored.get(name):
                changes.copy(path, f"{self.inside}/{name}")

    def _client_files(self) -> Iterator[str]:
        yield from _CLIENT_FILES
        for folder in _CLIENT_FOLDERS:
            if (found := self.image.locate(f"{self.inside}/{folder}")).is_dir():
                yield from (f"{folder}/{name}" for name, _status in walk(found) if name.endswith(_READ_SUFFIXES))
