"""Changes to make in a running image, written as a layer."""

import io
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from paircost.images.layers import WHITEOUT


class LayerChanges:
    """Files to write, delete and copy in an image."""

    def __init__(self) -> None:
        self._entries: list[tuple[tarfile.TarInfo, bytes]] = []
        self._copies: list[tuple[Path, str]] = []

    def write(self, files: Mapping[str, bytes], mode: int = 0o644) -> None:
        for path, content in files.items():
            self._entries.append((entry := tarfile.TarInfo(path), content))
            entry.size, entry.mode = len(content), mode

    def delete(self, paths: Iterable[str]) -> None:
        self.write({f"{Path(path).parent}/{WHITEOUT}{Path(path).name}": b"" for path in paths})

    def make_folders(self, paths: Iterable[str]) -> None:
        """Make folders in which any user can write."""
        for path in paths:
            self._entries.append((entry := tarfile.TarInfo(path), b""))
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777

    def copy(self, source: Path, place: str) -> None:
        """Copy a file, or a folder with its content, last of all."""
        self._copies.append((source, place))

    def save(self, path: Path) -> None:
        def as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            entry.uid = entry.gid = 0
            entry.mode |= 0o555 if entry.isdir() or entry.name.endswith(".sh") else 0o444
            return entry

        with tarfile.open(path, "w") as layer:
            for entry, content in self._entries:
                layer.addfile(entry, io.BytesIO(content))
            for source, place in self._copies:
                layer.add(source, place, filter=as_roots)
