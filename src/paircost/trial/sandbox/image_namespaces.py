"""Starting bubblewrap with the launcher that enters an image."""

import marshal
import os
import py_compile
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from paircost.images.users import has_other_users
from paircost.trial.process.commands import Command
from paircost.trial.sandbox.bubblewrap import CONTROL_INSIDE, ISOLATION, Namespaces
from paircost.trial.sandbox.host_files import HostFiles
from paircost.trial.sandbox.mounts import mount_arguments

if TYPE_CHECKING:
    from paircost.trial.sandbox.image_launcher import Layout

_PACKAGE = Path(__file__).parents[2]
_LIBRARY = ("images/layers", *(f"trial/sandbox/{name}" for name in ("launcher", "shared_launcher", "image_launcher")))
_START = "import sys; sys.path.insert(0, '/.library'); from paircost.trial.sandbox.image_launcher import main; main()"
_FROM_BUBBLEWRAP = ("/dev", "/proc", "/sys/devices/system/cpu")


def compile_launcher(folder: Path) -> Path:
    """Put the launcher's modules in a folder, and return it."""
    for name in _LIBRARY:
        py_compile.compile(f"{_PACKAGE}/{name}.py", f"{folder}/paircost/{name}.pyc", doraise=True)
    return folder


@dataclass(kw_only=True)
class ImageNamespaces(Namespaces):
    """Namespaces whose root is a new layer, kept in `folder`."""

    library: Path
    files: HostFiles
    writable: Path

    @property
    def upper(self) -> Path:
        """The layer's own files, as overlayfs keeps them."""
        return self.folder / "layer/upper"

    @property
    def verifier(self) -> Path:
        """What a `judge` command sees as the verifier's folder."""
        return self.folder / "layer/verifier"

    def command_line(self, job: Command) -> list[str]:
        control = self.folder / "control"
        for name in ("tmp", "layer/upper", "layer/work", "layer/root", "layer/verifier"):
            (self.folder / name).mkdir(parents=True)
        self.upper.chmod(0o755)
        self.verifier.chmod(0o777)
        (control / "empty").touch()
        (control / "layout").write_bytes(marshal.dumps({**self._layout()}))
        mounts = mount_arguments(self.view, f"{self.folder}/tmp", f"{control}/empty")
        mounts += ["--ro-bind", str(control), CONTROL_INSIDE, "--ro-bind", str(self.library), "/.library"]
        mounts += ["--ro-bind", str(self.files.image.root), "/.image", "--bind", str(self.upper.parent), "/.layer"]
        user = () if has_other_users() else ("--unshare-user", "--uid", "0", "--gid", "0")
        options = [*ISOLATION, *user, "--cap-add", "ALL", "--hostname", "sandbox"]  # no command gets them all
        launcher = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, CONTROL_INSIDE]
        return [self.bwrap, *options, *mounts, "--", *launcher, ",".join(map(str, self.services))]

    def _layout(self) -> "Layout":
        # Taken from the view, so what that hides inside a folder stays hidden.
        shown = {place: source for place, source in self.files.mounts.items() if self.view.shows(source)}
        own = {path: os.path.realpath(path) for path in (*_FROM_BUBBLEWRAP, str(self.writable))}
        return {
            "mounts": shown | own,
            "links": self.files.links,
            "writable": str(self.writable),
            "owners": has_other_users(),
        }
