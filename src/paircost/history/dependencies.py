"""One install of a project's dependencies: kept in a shared copy, and linked into each fixture."""

import os
import re
import secrets
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paircost.errors import BadInputError
from paircost.history.copies import Copies, Lookalike, is_older_than
from paircost.history.linked_dependencies import Installed, blank_description, is_virtualenv, mentions, write_stand_in
from paircost.history.project import Project
from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, Supervisors, countdown
from paircost.trial.sandbox.base import Confinement
from paircost.trial.sandbox.toolchains import search_path
from paircost.util.file_trees import copy_tree, is_real_folder, overlay_tree, place, remove
from paircost.util.git import git

_PREPARE_TIMEOUT_S = 3600
_FOLDERS = re.compile(r"(.*/)?(node_modules|vendor(/bundle)?)")
_GENERATED = re.compile(r"(.*/)?_?version\.py")  # by setuptools-scm and its like
_TRACES = ("*.pth", "*.py", "*.dist-info/direct_url.json")
_POINT_ELSEWHERE = ("VIRTUAL_ENV", "CONDA_PREFIX", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Dependencies:
    """A project's installed packages, and the stand-ins that link each fixture to them."""

    shared: list[str]  # by their paths in the project, which are also their paths under `folder`
    folder: Path
    stand_ins: Path
    entries: list[str]  # what `stand_ins` holds
    left_out: list[str]
    removed: list[Path]  # the copies of the project's own code that were taken out
    lookalikes: list[Lookalike]  # those that are still there

    def activation(self, test_command: str) -> str:
        """Return what goes before the test command, for it to find the dependencies' programs."""
        virtualenvs = [name for name in self.shared if is_virtualenv(self.folder / name)]
        named = [name for name in virtualenvs if f"{name}/" in test_command]
        steps = [f". {shlex.quote(f'./{name}/bin/activate')}" for name in (named or virtualenvs)[:1]]
        if "node_modules" in self.shared and not re.match(r"(npm|npx|yarn|pnpm|node) ", test_command):
            steps.append('PATH="$PWD/node_modules/.bin:$PATH"')
        return "".join(f"{step}; " for step in steps)

    def add_to(self, fixture: Path) -> None:
        for name in self.entries:
            if not os.path.lexists(fixture / name) and is_real_folder((fixture / name).parent):
                place(self.stand_ins, fixture, name)
                if is_real_folder(fixture / name):
                    overlay_tree(self.stand_ins / name, fixture / name)


async def prepare(command: str, tree: Path, supervisors: Supervisors) -> None:
    """Run the user's install command, but not in their own virtualenv."""
    virtualenv = tree / ".venv"
    env = {"PATH": os.pathsep.join([str(virtualenv / "bin"), *search_path()])}
    env |= {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1", "UV_COMPILE_BYTECODE": "1"}
    env |= {"UV_PROJECT_ENVIRONMENT": str(virtualenv)}
    if re.search(r"\bpip3?\b", command) and not re.search(r"\b(venv|virtualenv)\b", command):
        command = f"python3 -m venv .venv || exit\n{command}"
    await run_installer("--prepare", ["/bin/sh", "-c", command], tree, env, supervisors)


async def run_installer(
    label: str, argv: Sequence[str], tree: Path, env: Mapping[str, str], supervisors: Supervisors
) -> str:
    """Run a command outside the sandbox, with the user's network and settings. Return its output."""
    output, errors = (tree.with_name(f"{secrets.token_hex(8)}.{stream}") for stream in ("out", "err"))
    users = {name: value for name, value in os.environ.items() if name not in _POINT_ELSEWHERE}
    job = Command(argv, tree, users | {"PWD": str(tree), **env}, output, errors, label)
    ended = await Confinement().run(supervisors, job, countdown(_PREPARE_TIMEOUT_S))
    if ended.code != 0:
        how = "took over an hour" if ended.timed_out else f"failed (exit {ended.code})"
        raise BadInputError(f"{label} {how}. {ended.start_fault or tail_of(errors, 1500) or tail_of(output, 1500)}")
    return output.read_text(errors="replace")


def collect(
    tree: Path, folder: Path, stand_ins: Path, project: Project, copies: Copies, *, keep_older: bool
) -> Dependencies:
    """Take what is installed in a work tree. All else that git does not track stays: it may be built from the fixes.

    Copies of the project are taken out. `keep_older` spares the releases that its lock file names, and lookalikes.
    """
    listed = git(tree, "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--directory")
    untracked = sorted(name.removesuffix("/") for name in listed.split("\0")[:-1])
    sources = _installations(tree, untracked)
    stand_ins.mkdir(parents=True)
    folder.mkdir(parents=True)
    for name, source in sources.items():
        copy_tree(source, folder / name)
    removed = [each for each in copies.packages_in(folder) if not (keep_older and is_older_than(each, project))]
    for package in removed:
        _remove_package(package, tree, project)
    for name, source in sources.items():
        write_stand_in(Installed(name, source, folder / name, tree), stand_ins / name)
    lookalikes = list(copies.lookalikes_in(folder))
    for path in {each.path for each in lookalikes if each.is_sure and not keep_older}:
        removed.append(path)
        for each in (path, *path.parent.glob(f"__pycache__/{path.stem}.*")):
            remove(each)
    generated = [name for name in untracked if _GENERATED.fullmatch(name) and (tree / name).is_file()]
    for name in generated:
        (stand_ins / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, stand_ins / name)
    entries = [*sources, *generated]
    rest = [name for name in untracked if name not in entries and not name.endswith(("__pycache__", ".egg-info"))]
    return Dependencies(list(sources), folder, stand_ins, entries, rest, removed, lookalikes)


def _remove_package(package: Path, tree: Path, project: Project) -> None:
    """Remove an installed copy. Python then imports the project from the tree, as after an editable install."""
    remove(package)
    if package.parent.name == "site-packages":
        root = project.python_packages.get(module := package.name.partition(".")[0], ".")
        package.with_name(f"paircost-{module}.pth").write_bytes(os.fsencode(f"{tree / root}\n"))
        for record in package.parent.glob("*.dist-info/RECORD"):
            if re.search(rf"(?m)^{re.escape(package.name)}[/,]", record.read_text(errors="replace")):
                blank_description(record.with_name("METADATA"))


def _installations(tree: Path, untracked: list[str]) -> Mapping[str, Path]:
    found = {
        name: (tree / name).resolve()
        for name in untracked
        if (tree / name).is_dir() and (_FOLDERS.fullmatch(name) or is_virtualenv(tree / name))
    }
    if not any(map(is_virtualenv, found.values())) and (active := next(_active_virtualenvs(tree), None)):
        found[".venv"] = active
    return found


def _active_virtualenvs(tree: Path) -> Iterator[Path]:
    """Yield each virtualenv on PATH that has this project installed, as Poetry's do."""
    for prefix in filter(is_virtualenv, (Path(folder).parent for folder in search_path())):
        traces = (each for name in _TRACES for each in prefix.glob(f"lib/python*/site-packages/{name}"))
        if any(mentions(trace, tree) for trace in traces):
            yield prefix.resolve()
