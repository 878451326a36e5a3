"""A small folder of links that stands in a fixture for a virtualenv or a `node_modules`.

Whatever led to the project's own code in the tree where it was installed leads, in a stand-in, to the tree around it.
"""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paircost.util.file_trees import is_real_folder, remove
from paircost.util.files import walk

_LARGEST_HOOK = 1_000_000
# Folders that a stand-in has of its own, since some of their entries must differ from the shared ones.
_OPENED = re.compile(r"bin|lib(64)?(/(python|pypy)[^/]*(/site-packages)?)?|\.bin|@[^/]*")
# Tools write to their dot folders, and keep compiled copies of the newest code there. pip.conf may hold a token.
_NOT_SHARED = re.compile(r"\.(?!(bin|pnpm|store|bun|deno|prisma)$).*|pip\.conf")
_SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*python.*\n' '''|/.*/bin/(?:python|pypy)[\d.]*(?: -\w+)?)\n")
_OWN_PYTHON = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python\" \"$0\" \"$@\"\n' '''\n"
_ACTIVATE = 'export VIRTUAL_ENV="$(git rev-parse --show-toplevel)"/{}\nexport PATH="$VIRTUAL_ENV/bin:$PATH"\n'


@dataclass(frozen=True)
class Installed:
    """One virtualenv or folder of packages."""

    name: str  # its path in the project
    source: Path  # where it was installed
    shared: Path  # the copy that all trials read
    tree: Path  # the work tree that it was installed for

    def target_of(self, link: str) -> Path:
        """Return where one of its links leads: a relative path for a place in the project, else an absolute one."""
        target = (self.source / link).resolve()
        if target.is_relative_to(self.source):
            return self.name / target.relative_to(self.source)
        return target.relative_to(self.tree) if target.is_relative_to(self.tree) else target


def is_virtualenv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file()


def mentions(file: Path, tree: Path) -> bool:
    """Return whether a small file holds the tree's path."""
    small = file.is_file() and file.stat().st_size <= _LARGEST_HOOK
    return small and bool(re.search(re.escape(os.fsencode(tree)) + rb"(?![\w.-])", file.read_bytes()))


def write_stand_in(installed: Installed, target: Path) -> None:
    """Write the folder of links, and strip the shared copy of all that leads to or tells of the project's code."""
    for entry in list(installed.shared.iterdir()):
        if _NOT_SHARED.fullmatch(entry.name):
            remove(entry)
    target.mkdir(parents=True)
    for name in _entries(installed.shared):
        _write_entry(installed, name, target / name)
    if is_virtualenv(installed.shared):
        _blank_descriptions(installed)
        remove(target / "bin" / "activate")
        (target / "bin" / "activate").write_bytes(os.fsencode(_ACTIVATE.format(shlex.quote(installed.name))))
    remove(target / ".gitignore")
    (target / ".gitignore").write_text("*\n")
    _retarget_links(installed)


def _entries(shared: Path, prefix: str = "") -> Iterator[str]:
    for entry in sorted((shared / prefix).iterdir()):
        if entry.name != "__pycache__":
            yield prefix + entry.name
            if _OPENED.fullmatch(prefix + entry.name) and is_real_folder(entry):
                yield from _entries(shared, f"{prefix}{entry.name}/")


def _write_entry(installed: Installed, name: str, target: Path) -> None:
    shared = installed.shared / name
    if shared.is_symlink():
        place = installed.target_of(name)
        target.symlink_to(place if place.is_absolute() else os.path.relpath(place, Path(installed.name, name).parent))
    elif shared.is_dir() and _OPENED.fullmatch(name):
        target.mkdir()
    elif shared.parent.name == "site-packages" and mentions(shared, installed.tree):
        target.write_bytes(os.fsencode(_redirected(os.fsdecode(shared.read_bytes()), installed, name)))
        for stale in (shared, *shared.parent.glob(f"__pycache__/{shared.stem}.*")):
            stale.unlink()
    elif name == "pyvenv.cfg":
        shutil.copyfile(shared, target)
    elif name.startswith("bin/") and shared.is_file() and _SHEBANG.match(script := shared.read_bytes()):
        target.write_bytes(_SHEBANG.sub(lambda _found: _OWN_PYTHON, script))
        target.chmod(0o755)
    elif name.startswith(".bin/") and mentions(shared, installed.tree):  # pnpm's scripts, which set NODE_PATH
        top = str(installed.shared).removesuffix(f"/{installed.name}")
        target.write_bytes(shared.read_bytes().replace(os.fsencode(installed.tree), os.fsencode(_in_quotes(top))))
        target.chmod(0o755)
    else:
        target.symlink_to(shared)


def _in_quotes(text: str) -> str:
    return re.sub(r'(["$`\\])', r"\\\1", text)


def _redirected(hook: str, installed: Installed, name: str) -> str:
    """Point an editable install's `.pth` file or import finder at the tree around the stand-in."""
    tree = re.escape(str(installed.tree))
    from_site_packages = os.path.relpath(".", Path(installed.name, name).parent)
    hook = re.sub(rf"(?m)^{tree}(?=/|\s*$)", from_site_packages, hook)
    from_prefix = f"__import__('sys').prefix + '/{os.path.relpath('.', installed.name)}'"
    return re.sub(rf"""(['"]){tree}(?=/|\1)""", rf"__import__('os').path.abspath({from_prefix}) + \1", hook)


def blank_description(metadata: Path) -> None:
    """Remove the description from the project's own metadata: it is the newest README, and often the change log."""
    metadata.write_bytes(metadata.read_bytes().partition(b"\n\n")[0] + b"\n")


def _blank_descriptions(installed: Installed) -> None:
    for origin in installed.shared.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        if installed.tree.as_uri().encode() in origin.read_bytes():
            blank_description(origin.with_name("METADATA"))
            origin.unlink()


def _retarget_links(installed: Installed) -> None:
    """Point the shared copy's links at that copy, and cut those into the project's code, which differs by trial."""
    for name in [name for name, status in walk(installed.shared) if stat.S_ISLNK(status.st_mode)]:
        link, place = installed.shared / name, installed.target_of(name)
        link.unlink()
        if place.is_absolute():
            link.symlink_to(place)
        elif place.is_relative_to(installed.name) or "node_modules" in place.parts:
            link.symlink_to(os.path.relpath(place, Path(installed.name, name).parent))
