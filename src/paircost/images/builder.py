"""The user's own image builder. It builds, pulls and exports images, and never runs a trial."""

import logging
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paircost.errors import BadInputError

_log = logging.getLogger(__name__)
BUILDERS = ("buildah", "podman", "docker")
CHOICE = "PAIRCOST_BUILDER"
_LINES_SHOWN = 12
_LIMITS = {"nofile": (resource.RLIMIT_NOFILE, 65_536), "nproc": (resource.RLIMIT_NPROC, 32_768)}


@dataclass(frozen=True)
class Builder:
    """buildah, podman or Docker."""

    name: str

    def image_id(self, image: str) -> str | None:
        """Return the builder's own id for an image, if it has that image."""
        if self.name == "buildah":
            found = self._run(["inspect", "--type", "image", "--format", "{{.FromImageID}}", "--", image])
        else:
            found = self._run(["image", "inspect", "--format", "{{.Id}}", "--", image])
        return None if found.returncode else found.stdout.strip().removeprefix("sha256:")

    def pull(self, image: str) -> str:
        self._must(f"pull {image}", ["pull", "--", image])
        if (found := self.image_id(image)) is None:
            raise BadInputError(f"{self.name} pulled {image}, and cannot find it by that name.")
        return found

    def build(self, dockerfile: Path, left_out: Sequence[str]) -> str:
        """Build with the Dockerfile's folder as the context, but for the paths `left_out`. Return the image's id."""
        context = dockerfile.parent
        own_rules = (Path(f"{dockerfile}.dockerignore"), context / ".containerignore", context / ".dockerignore")
        rules = next((path.read_bytes() for path in own_rules if path.is_file()), b"")
        with tempfile.TemporaryDirectory(prefix="paircost-build-") as folder:
            # Docker takes another ignore file only from beside the Dockerfile.
            copy, ignored, made = (Path(folder, name) for name in ("Dockerfile", "Dockerfile.dockerignore", "id"))
            shutil.copyfile(dockerfile, copy)
            ignored.write_bytes(b"\n".join([rules, *map(os.fsencode, left_out)]))
            options = [] if self.name == "docker" else [*_without_a_runtime(), "--ignorefile", str(ignored)]
            self._must(
                f"build {dockerfile}", ["build", *options, "--iidfile", str(made), "-f", str(copy), str(context)]
            )
            return made.read_text().strip().removeprefix("sha256:")

    def save(self, image_id: str, archive: Path) -> None:
        """Write an image in the format of `docker save`."""
        if self.name == "buildah":
            self._must(f"export {image_id}", ["push", "--quiet", image_id, f"docker-archive:{archive}"])
        else:
            self._must(f"export {image_id}", ["save", "--output", str(archive), image_id])

    def _must(self, what: str, arguments: list[str]) -> None:
        if (done := self._run(arguments)).returncode:
            said = [*done.stdout.splitlines()[-_LINES_SHOWN:], *done.stderr.splitlines()][-_LINES_SHOWN:]
            raise BadInputError("\n  ".join([f"{self.name} could not {what}:", *(line[:300] for line in said)]))

    def _run(self, arguments: list[str]) -> subprocess.CompletedProcess[str]:
        _log.info("Running %s %s", self.name, " ".join(arguments))
        return subprocess.run(
            [self.name, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
        )


def installed_builder() -> Builder | None:
    if (chosen := os.environ.get(CHOICE)) and not (chosen in BUILDERS and shutil.which(chosen)):
        raise BadInputError(f"{CHOICE} must name an installed one of {', '.join(BUILDERS)}.")
    return next((Builder(name) for name in ([chosen] if chosen else BUILDERS) if shutil.which(name)), None)


def find_builder() -> Builder:
    if (builder := installed_builder()) is None:
        raise BadInputError(f"An image needs a builder. Install one of {', '.join(BUILDERS)}.")
    return builder


def _without_a_runtime() -> list[str]:
    """Return the options with which buildah and podman need no cgroups, and raise no limit."""
    options = ["--layers", "--format", "docker", "--isolation", os.environ.get("BUILDAH_ISOLATION", "chroot")]
    for name, (kind, enough) in _LIMITS.items():
        limit = hard if 0 <= (hard := resource.getrlimit(kind)[1]) < enough else enough
        options += ["--ulimit", f"{name}={limit}:{limit}"]
    return options
