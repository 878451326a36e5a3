"""Which files a sandboxed command sees. Nothing is shown unless a rule shows it, and the deepest rule decides."""

import os
import pwd
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from pathlib import Path

from paircost.errors import BadInputError
from paircost.trial.sandbox.base import SandboxSpec
from paircost.trial.sandbox.programs import RequiredPaths
from paircost.trial.sandbox.toolchains import search_path, toolchain_folders
from paircost.workloads.builtin.variant import SOURCES

MOST_RULES = 2_000
TMP = "/tmp"
_CACHED_RULE_SETS = 64
_SETTINGS = Path("/etc")
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages", "node_modules"})
_SHARED_BY_ALL = ("/", "/tmp", "/var", "/var/tmp", "/run", "/home", "/Users", "/proc", "/dev")
# Where package managers and others keep tokens, relative to a toolchain's folder or to /etc.
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", "npmrc", "etc/npmrc", ".pypirc", "pip.conf", "uv/uv.toml", "credentials.toml"),
    *(".condarc", "condarc", ".mambarc", "conda/.condarc", "conda-meta/state", "pkgs/urls", "pkgs/urls.txt"),
    *("envs/*/.condarc", "envs/*/conda-meta/state", "conf/settings.xml", "environment", "apt/auth.conf.d"),
    *("versions/*/pip.conf", "versions/*/envs/*/pip.conf", "versions/*/etc/npmrc", "installs/*/*/etc/npmrc"),
)


class Access(Enum):
    """What a command may do with a path."""

    HIDE = "hide"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class View:
    """The files that one sandbox sees."""

    rules: dict[str, Access]  # each folder before what it holds, and no rule that changes nothing
    links: dict[str, str]  # these and the passages lie outside what is shown, and lead into it
    passages: list[str]

    def shows(self, path: Path | str) -> bool:
        return _shows(self.rules, str(path))

    @cached_property
    def used_in_tmp(self) -> list[str]:
        """The names in the sandbox's own /tmp that lead to something shown."""
        paths = () if self.shows(TMP) else (*self.rules, *self.links, *self.passages)
        return sorted({path.split("/")[2] for path in paths if path.startswith(f"{TMP}/")})


class ViewBuilder:
    """Builds each sandbox's view. What all of a run's sandboxes show and hide is worked out once."""

    def __init__(self, system: Sequence[str], hidden: Iterable[Path]) -> None:
        homes = [Path.home()]
        with suppress(KeyError):
            homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
        hidden = [Path(os.path.realpath(path)) for path in hidden]
        # A repository around an installed package is a toolchain, such as pyenv or Homebrew.
        repositories = _repositories(path for path in hidden if _PACKAGE_FOLDERS.isdisjoint(path.parts))
        private = [*hidden, *homes, *repositories, *map(Path, _SHARED_BY_ALL)]
        self.private = {os.path.realpath(path) for path in private}
        self._system = [Path(folder).resolve() for folder in system]
        self._common = RequiredPaths(self._system, self.private)
        for folder in (*map(Path, system), *toolchain_folders()):
            self._common.add(folder)
        self._common.add_program(Path(sys.executable))
        for searched in search_path():
            if os.path.realpath(searched) not in self.private:
                self._common.add_search_folder(Path(searched))
        self._secrets = {*_credentials(self._common.paths), *_closed_to_others(_SETTINGS.resolve())}
        self._secrets.add(os.path.realpath(SOURCES))  # the built-in workloads' answers are installed with paircost
        self._wanted_view_for = lru_cache(_CACHED_RULE_SETS)(self._wanted_view)

    def view(self, spec: SandboxSpec) -> View:
        wanted, way = self._wanted_view_for(tuple(spec.readable)), RequiredPaths(self._system, self.private)
        writable = str(way.trace(spec.writable))
        rules = _effective(wanted.rules | {writable: Access.WRITE})
        links, passages = wanted.links | way.links, sorted({*wanted.passages, *way.passages})
        return View(
            rules,
            {link: target for link, target in links.items() if not _shows(rules, link)},
            [folder for folder in passages if not _shows(rules, folder)],
        )

    def _wanted_view(self, readable: tuple[Path, ...]) -> View:
        """Return the rules for these readable paths, whether or not each path exists yet.

        On one path, hiding beats what a program is thought to need, and a path that is named beats hiding.
        """
        own = RequiredPaths(self._system, self.private)
        named = [real for real in map(own.add_program, readable) if real]
        wanted = dict.fromkeys(map(str, self._common.paths | own.paths), Access.READ)
        secrets = [*self.private, *self._secrets, *_credentials(own.paths - self._common.paths - set(named))]
        wanted |= dict.fromkeys(secrets, Access.HIDE)
        wanted |= dict.fromkeys(map(str, named), Access.READ)
        shown: dict[str, Access] = {path: access for path, access in wanted.items() if access is Access.READ}
        inside = tuple(f"{path.rstrip('/')}/" for path in shown)
        hidden = {path: access for path, access in wanted.items() if access is Access.HIDE and path.startswith(inside)}
        links, passages = self._common.links | own.links, self._common.passages | own.passages
        # A link with nothing hidden above it is shown for good.
        holes = tuple(f"{path}/" for path in hidden)
        links = {link: to for link, to in links.items() if not link.startswith(inside) or link.startswith(holes)}
        return View(shown | hidden, links, list(passages))


def _effective(wanted: dict[str, Access]) -> dict[str, Access]:
    """Return the rules whose paths exist and that change something, each folder before its content."""
    rules: dict[str, Access] = {}
    above = [("", Access.HIDE)]
    for folder, access in sorted((f"{path.rstrip('/')}/", access) for path, access in wanted.items()):
        while not folder.startswith(above[-1][0]):
            above.pop()
        if access is not above[-1][1] and os.access(folder[:-1] or "/", os.F_OK):
            above.append((folder, access))
            rules[folder[:-1] or "/"] = access
    if len(rules) > MOST_RULES:
        raise BadInputError(
            f"The sandbox would have to show or hide {len(rules):,} separate paths, and the limit is {MOST_RULES:,}. "
            "Use `expose` for folders that hold no oracles or solutions."
        )
    return rules


def _shows(rules: dict[str, Access], path: str) -> bool:
    while path and path not in rules:
        path = path.rpartition("/")[0]
    return rules.get(path or "/", Access.HIDE) is not Access.HIDE


def _repositories(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each repository around the paths, and its history, which for a worktree or a submodule lies elsewhere."""
    for folder in {each for path in paths for each in (path, *path.parents)}:
        if os.access(history := folder / ".git", os.F_OK):
            yield from (folder, history)
            with suppress(OSError):
                yield (history := folder / os.fsdecode(history.read_bytes()).removeprefix("gitdir:").strip())
                yield (history := (history / os.fsdecode((history / "commondir").read_bytes()).strip()).resolve())
                if history.name == ".git":
                    yield history.parent


def _credentials(folders: Iterable[Path]) -> Iterator[str]:
    """Yield the folders' credential files, but none in a folder of programs, where `environment` could be one."""
    for folder in folders:
        if folder.name not in ("bin", "sbin"):
            with suppress(OSError):
                present = set(os.listdir(folder))  # noqa: PTH208
                for pattern in _CREDENTIALS:
                    if pattern.partition("/")[0] in present:
                        yield from map(os.path.realpath, folder.glob(pattern))


def _closed_to_others(folder: Path | str) -> Iterator[str]:
    """Yield what this user can read and others cannot. An agent that root starts would own /etc/shadow."""
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield entry.path
            elif entry.is_dir():
                yield from _closed_to_others(entry.path)
