"""What version managers need when the home is a fresh one. Nothing here may carry a credential."""

import copy
import json
import os
import shutil
import sys
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from paircost.util.file_trees import copy_entry
from paircost.util.files import walk

HOME_FILES = ".paircost-home"  # in a folder of `dependencies`, what each trial's home starts with
GO_CACHE = "Library/Caches/go-build" if sys.platform == "darwin" else ".cache/go-build"


@dataclass(frozen=True)
class _Manager:
    variable: str  # names the folder that holds its toolchains
    usual_folder: str
    program: str  # it is in use if this is on PATH, or any part of its folder is
    choices: tuple[str, ...] = ()  # variables that pick a version


_MANAGERS = (
    _Manager("PYENV_ROOT", "~/.pyenv", "pyenv", ("PYENV_VERSION",)),
    _Manager("RBENV_ROOT", "~/.rbenv", "rbenv", ("RBENV_VERSION",)),
    _Manager("NODENV_ROOT", "~/.nodenv", "nodenv", ("NODENV_VERSION",)),
    _Manager("RUSTUP_HOME", "~/.rustup", "rustup", ("RUSTUP_TOOLCHAIN",)),
    _Manager("VOLTA_HOME", "~/.volta", "volta"),
    _Manager("ASDF_DATA_DIR", "~/.asdf", "asdf"),
    _Manager("MISE_DATA_DIR", "{data}/mise", "mise"),
    _Manager("UV_PYTHON_INSTALL_DIR", "{data}/uv/python", "uv"),
)


def search_path() -> list[str]:
    """Return the absolute folders of PATH, each once."""
    return list(dict.fromkeys(folder for folder in os.get_exec_path() if Path(folder).is_absolute()))


class Toolchains:
    """What each trial is given of the user's toolchains, looked up once."""

    def __init__(self) -> None:
        self.variables = {"PATH": os.pathsep.join(search_path())}
        for manager, folder in _managers_in_use():
            self.variables[manager.variable] = str(folder)
            self.variables |= {name: os.environ[name] for name in manager.choices if name in os.environ}
        self._home_files = _home_files()
        self._homes: list[Path] = []

    def with_dependencies(self, dependencies: Sequence[Path]) -> Self:
        """Return the toolchains of a task, whose dependencies may bring settings and build caches for its home."""
        if not (homes := [home for folder in dependencies if (home := folder / HOME_FILES).is_dir()]):
            return self
        own = copy.copy(self)
        own._homes = homes
        return own

    def write_home_files(self, home: Path) -> None:
        for source in self._homes:
            for entry, status in walk(source):
                with suppress(FileExistsError):
                    copy_entry(f"{source}/{entry}", f"{home}/{entry}", status)  # cargo trusts the files' times
            if (home / GO_CACHE).is_dir():  # or Go would clear out a cache that was made over five days ago
                (home / GO_CACHE / "trim.txt").write_text(str(int(time.time())))
        for name, content in self._home_files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)


def toolchain_folders() -> list[Path]:
    """Return the folders of the version managers in use, and of the user's own Python packages."""
    return [*(folder for _manager, folder in _managers_in_use()), *_user_site_packages()]


def _home_files() -> dict[Path, bytes]:
    """Return the files that give a fresh home the user's choice of versions and `pip install --user` packages."""
    files = {site.relative_to(Path.home()) / "user.pth": os.fsencode(site) for site in _user_site_packages()}
    programs = {manager.program for manager, _folder in _managers_in_use()}
    with suppress(OSError):
        if programs & {"asdf", "mise"}:
            files[Path(".tool-versions")] = (Path.home() / ".tool-versions").read_bytes()
    with suppress(OSError, ValueError):
        if "mise" in programs:
            files[Path(".config/mise/config.toml")] = _mise_versions().encode()
    return files


def _managers_in_use() -> Iterator[tuple[_Manager, Path]]:
    data, searched = os.environ.get("XDG_DATA_HOME") or "~/.local/share", search_path()
    for manager in _MANAGERS:
        folder = Path(os.environ.get(manager.variable) or manager.usual_folder.format(data=data)).expanduser()
        if os.access(folder, os.X_OK) and (
            any(each.startswith(f"{folder}/") for each in searched) or shutil.which(manager.program)
        ):
            yield manager, folder.absolute()


def _user_site_packages() -> list[Path]:
    local = Path.home() / ".local"
    return sorted(local.glob("lib/python*/site-packages")) if local / "bin" in map(Path, search_path()) else []


def _mise_versions() -> str:
    """Return the `[tools]` of mise's settings alone, since their `[env]` often holds keys."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "mise" / "config.toml"
    tools = tomllib.loads(settings.read_text(encoding="utf-8")).get("tools", {})
    lines = ["[tools]"]
    for name, wanted in tools.items():
        listed = wanted if isinstance(wanted, list) else [wanted]
        versions = [each.get("version", "latest") if isinstance(each, dict) else each for each in listed]
        lines.append(f"{json.dumps(name)} = {json.dumps(versions)}")
    return "\n".join(lines) + "\n"
