"""Images, unpacked once in the user's cache. An image's digest is the SHA-256 of its configuration.

`trees/` holds root folders, each named after the layers in it. One that extends another shares its files by hard links.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO

from paircost.errors import BadInputError
from paircost.images.builder import Builder
from paircost.images.layers import apply_layer, resolve
from paircost.images.users import has_other_users
from paircost.util.file_trees import remove
from paircost.util.files import walk
from paircost.util.json_values import as_dict

SKILL_FILE = "SKILL.md"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_WORTH_SHARING_BYTES = 20_000_000  # after a layer this large, the tree is kept for other images to start from


@dataclass(frozen=True)
class Image:
    """An unpacked image, and how it asks to be run."""

    digest: str
    root: Path
    env: dict[str, str]
    workdir: str
    user: str
    entrypoint: list[str]
    skills: list[str]  # each folder with a SKILL.md

    def locate(self, inside: str) -> Path:
        """Return the file on this machine that a path in the image leads to. Links in a loop lead to none."""
        try:
            return Path(resolve(str(self.root), inside))
        except OSError:
            return Path(os.devnull, "nothing")

    def copy_out(self, folder: str, target: Path) -> Path:
        """Copy a folder's files to this machine. A link gives the image's file, since here it would lead elsewhere."""
        target.mkdir(parents=True)
        for name, _status in walk(self.locate(folder)):
            if (found := self.locate(f"{folder}/{name}")).is_file():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(found, target / name)
        return target

    def has_program(self, program: str) -> bool:
        places = [program] if "/" in program else [f"{folder}/{program}" for folder in self.env["PATH"].split(":")]
        return any(path.is_file() and os.access(path, os.X_OK) for path in map(self.locate, places))


class ImageStore:
    """The cache of unpacked images. Deleting it loses nothing that the builder still has."""

    def __init__(self) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = (cache / "paircost" / "images").resolve()

    def get(self, digest: str) -> Image | None:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
            return None
        with suppress(FileNotFoundError):
            stored = json.loads(self._description(digest).read_bytes())
            config, root = as_dict(stored["config"]), self.folder / "trees" / stored["tree"]
            env = {"PATH": _DEFAULT_PATH} | dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
            run_as = (config.get("WorkingDir") or "/", config.get("User") or "0", config.get("Entrypoint") or [])
            return Image(digest, root, env, *run_as, stored["skills"]) if root.is_dir() else None
        return None

    def recall(self, key: str) -> str | None:
        """Return the digest that was noted under a key, if that image is still here."""
        with suppress(FileNotFoundError):
            return digest if self.get(digest := self._note(key).read_text()) else None
        return None

    def remember(self, key: str, digest: str) -> None:
        self._note(key).write_text(digest)

    def take_from(self, builder: Builder, image_id: str) -> str:
        """Unpack one of the builder's images, unless that has been done. Return its digest."""
        if digest := self.recall(image_id):
            return digest
        with self.exported(builder, image_id) as archive:
            digest = self.unpack(archive)
        self.remember(image_id, digest)
        self._note(f"id of {digest}").write_text(image_id)
        return digest

    def builder_id(self, digest: str) -> str:
        """Return the builder's id for an image. With Docker's containerd store, that is not its digest."""
        note = self._note(f"id of {digest}")
        return note.read_text() if note.exists() else digest.removeprefix("sha256:")

    @contextmanager
    def exported(self, builder: Builder, image_id: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="paircost-image-") as folder:
            builder.save(image_id, archive := Path(folder, "image.tar"))
            yield archive

    def unpack(self, archive: Path) -> str:
        """Add the image that an archive of `docker save` holds, and return its digest."""
        try:
            with self._locked(), tarfile.open(archive) as saved:
                manifest = json.load(_member(saved, "manifest.json"))[0]
                text = _member(saved, manifest["Config"]).read()
                digest, config = f"sha256:{hashlib.sha256(text).hexdigest()}", json.loads(text)
                tree = self._tree(saved, manifest["Layers"], config["rootfs"]["diff_ids"])
                found = (folder for folder, _folders, files in os.walk(tree) if SKILL_FILE in files)
                skills = sorted(folder.removeprefix(str(tree)) for folder in found)
                description = {"tree": tree.name, "config": config.get("config"), "skills": skills}
                (draft := self.folder / "draft.json").write_text(json.dumps(description))
                draft.replace(self._description(digest))
        except (OSError, tarfile.TarError, LookupError, ValueError, subprocess.CalledProcessError) as error:
            raise BadInputError(f"The image cannot be unpacked in {self.folder}: {error}") from None
        return digest

    def _tree(self, saved: tarfile.TarFile, layers: list[str], layer_digests: list[str]) -> Path:
        if not layers:
            raise ValueError("it has no layers")
        chains = accumulate(layer_digests, lambda below, layer: f"{below} {layer}")
        trees = [self.folder / "trees" / _hash(chain) for chain in chains]
        done = max((count for count, tree in enumerate(trees, 1) if tree.is_dir()), default=0)
        remove(draft := self.folder / "draft")
        for place in range(done, len(layers)):
            if place == 0:
                draft.mkdir(0o755)
            elif not draft.exists():
                subprocess.run(["cp", "-al", "--", trees[place - 1], draft], capture_output=True, check=True)
            apply_layer(layer := _member(saved, layers[place]), str(draft), owners=has_other_users())
            if place == len(layers) - 1 or layer.tell() > _WORTH_SHARING_BYTES:
                draft.rename(trees[place])
        return trees[-1]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)  # images hold programs that run as their owner
        for name in ("trees", "notes"):
            (self.folder / name).mkdir(exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _description(self, digest: str) -> Path:
        return self.folder / f"{digest.removeprefix('sha256:')}.json"

    def _note(self, key: str) -> Path:
        return self.folder / "notes" / _hash(key)


def _member(saved: tarfile.TarFile, name: str) -> IO[bytes]:
    if (content := saved.extractfile(name)) is None:
        raise ValueError(f"its {name} is not a file")
    return content


def _hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
