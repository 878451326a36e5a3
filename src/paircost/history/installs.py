"""Choosing and making the install of the dependencies that suits a commit."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from paircost.errors import BadInputError
from paircost.history.commits import Commit, History
from paircost.history.copies import Copies
from paircost.history.dependencies import Dependencies, collect, prepare
from paircost.history.layout import share_files
from paircost.history.linked_dependencies import is_virtualenv
from paircost.history.project import Project
from paircost.trial.resources import TrialResources
from paircost.util.file_trees import remove
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

_COLUMN = "{dependencies}"
_MISSES_A_MODULE = re.compile(
    r"Cannot find|MODULE_NOT_FOUND|ENOENT|No module named|ImportError|[Ff]ailed to (load|res)"
)


@dataclass
class Trail:
    """What is known of one commit's tries so far."""

    output: str = ""  # of the tests that failed last
    advice: list[str] = field(default_factory=list)


@dataclass
class Installs:
    """Starts with the newest commit's dependencies, and installs an older commit's only when those do not serve."""

    history: History
    copies: Copies
    repository: Path
    command: str | None  # --prepare
    folder: Path
    resources: TrialResources
    note: Callable[[str], None]
    folders: list[str] = field(default_factory=list)  # what a task may read, under `folder`
    _made: dict[tuple[str, bool], Dependencies | str] = field(default_factory=dict)  # or why it could not be
    _files: dict[tuple[str, str], Path] = field(default_factory=dict)
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def start(self, project: Project) -> Dependencies:
        """Take the dependencies of the checked-out commit."""
        self._newest = project
        self._latest = found = await self._install("HEAD", project, keep_older=False)
        self._made[project.dependencies_key, False] = found
        virtualenvs = [name for name in found.shared if is_virtualenv(found.folder / name)]
        if found.shared != virtualenvs or (self.command and not virtualenvs):
            self.folders.append(_COLUMN)
        self.folders += [f"{_COLUMN}/{name}" for name in virtualenvs]  # the sandbox shows the Python of each
        if found.entries or project.prepare_command:
            self.note(f"Dependencies: {join_truncated(found.entries) or 'none but what is on PATH'}.")
        if not (found.shared or self.command) and project.prepare_command:
            self.note(f'If the tests need more, try --prepare "{project.prepare_command}".')
        if found.removed:
            self.note(f"Removed, as copies of the project: {_names(found)}.")
        if self.command and found.left_out:
            self.note(f"Left out, as it may be built from the newest code: {join_truncated(found.left_out)}.")
        return found

    async def choices(self, commit: Commit, trail: Trail) -> AsyncIterator[Dependencies]:
        """Yield the installs to try for a commit, for as long as its tests fail."""
        before, after = await in_thread(lambda: [Project.at(self.history, each) for each in (commit.parent, commit.id)])
        key, first = after.dependencies_key, self._latest
        can_install = bool(self.command) or key == self._newest.dependencies_key
        if self.command and before.dependencies_key != key:
            # The agent starts from the parent, which needs a dependency that the commit removes.
            first = await self._get(commit.parent, before, trail) or first
        elif isinstance(known := self._made.get((key, False)), Dependencies):
            first = known
        yield first
        if not can_install:
            if first.shared:
                trail.advice.append("Its dependencies differ from the newest. With --prepare, it gets its own.")
            return
        own = await self._get(commit.id, after, trail)
        if own and own is not first:
            yield own
        if own and own.removed and _MISSES_A_MODULE.search(trail.output):
            trail.advice.append(f"Its tests may need a copy of the project that was removed: {_names(own)}.")
            older = await self._get(commit.id, after, trail, keep_older=True)
            if older and len(older.removed) < len(own.removed):
                yield older

    def served(self, dependencies: Dependencies) -> None:
        """Note that an install proved a commit, so that older commits try it first."""
        if any(made is dependencies and not keeps_older for (_key, keeps_older), made in self._made.items()):
            self._latest = dependencies

    def remove_all_but(self, used: Collection[str]) -> None:
        for folder in self.folder.glob("[0-9]*"):
            if not (self.folders and folder.name in used):
                remove(folder)

    async def _get(
        self, revision: str, project: Project, trail: Trail, *, keep_older: bool = False
    ) -> Dependencies | None:
        key = (project.dependencies_key, keep_older)
        if key not in self._made:
            async with self._one_at_a_time:
                try:
                    if key not in self._made:
                        self._made[key] = await self._install(revision, project, keep_older=keep_older)
                except BadInputError as error:
                    self._made[key] = f"At {revision[:8]}, {error}"
        if isinstance(made := self._made[key], str):
            trail.advice.append(made)
            return None
        return made

    async def _install(self, revision: str, project: Project, *, keep_older: bool) -> Dependencies:
        name, clone = str(len(self._made) + 1), self.resources.scratch / "prepared"
        folder, stand_ins = self.folder / name, self.resources.scratch / "stand-ins" / name
        try:
            if self.command:
                self.note(f"Preparing the dependencies{'' if revision == 'HEAD' else f' of {revision[:8]}'}.")
                await in_thread(lambda: self.history.clone_to(clone, revision))
                await prepare(self.command, clone, self.resources.supervisors)
            tree = clone if self.command else self.repository
            found = await in_thread(
                lambda: collect(tree, folder, stand_ins, project, self.copies, keep_older=keep_older)
            )
        finally:
            await in_thread(lambda: remove(clone))
        if missing := [each for each in self.folders if not (self.folder / each.replace(_COLUMN, name)).exists()]:
            raise BadInputError(f"--prepare made no {missing[0].removeprefix(f'{_COLUMN}/')}.")
        for each in found.shared:
            if not is_virtualenv(folder / each):  # whose bytecode is valid only for its own files' times
                await in_thread(share_files, folder / each, self._files)
        return found


def _names(dependencies: Dependencies) -> str:
    return join_truncated(str(path.relative_to(dependencies.folder)) for path in dependencies.removed)
