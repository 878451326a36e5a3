"""A plan read from disk, with everything that it points to."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.background import Proxy, with_own_files
from paircost.plan.client_settings import ClientSettings, NamedFiles, client_settings
from paircost.plan.commands import Invocation, invocation
from paircost.plan.defaults import CURRENT_VERSION, version_at, with_defaults
from paircost.plan.fields import Command
from paircost.plan.harbor_pool import load_harbor
from paircost.plan.imports import SCRIPT_SUFFIXES, with_all_imports
from paircost.plan.schema import Plan
from paircost.plan.secret_files import secret_files
from paircost.plan.tasks import Task, existing, gate_invocation, load_builtin, load_tasks, seeded_rank
from paircost.record.rows import now
from paircost.util.toml_file import read_toml, validated
from paircost.util.wording import join_truncated
from paircost.workloads.builtin.cache import ROOT as BUILTIN_ROOT

ARM_FILE_KEYS = ("plugins", "skills", "instructions")
_LOCK_SUFFIX = ".lock.json"


@dataclass(frozen=True)
class LoadedPlan:
    """A valid plan with its tasks, and the paths of all that it names."""

    path: Path
    plan: Plan
    tasks: dict[str, list[Task]]
    defaults_version: int = CURRENT_VERSION
    secret_files: Mapping[Path, frozenset[str]] = field(default_factory=dict)  # by fixture; no lock or trial has them
    client_settings: Mapping[str, ClientSettings] = field(default_factory=dict)  # by arm
    _imports: dict[tuple[Path, ...], list[Path]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(_LOCK_SUFFIX)

    @property
    def registration_path(self) -> Path:
        return self.path.with_suffix(".prereg.md")

    @property
    def default_results(self) -> Path:
        return self.folder / "results" / self.plan.name

    @property
    def default_grind(self) -> Path:
        return self.default_results.with_name(f"{self.plan.name}-grind")

    @property
    def spend_notes(self) -> Path:
        return self.folder / ".paircost" / "spend"

    @property
    def left_out(self) -> str:
        """A sentence that names the files of secrets, or an empty string."""
        names = [self.shown(fixture / name) for fixture, own in self.secret_files.items() for name in sorted(own)]
        sentence = f"Ignored by git and likely to hold secrets, so left out of trials: {join_truncated(names)}."
        return sentence if names else ""

    @property
    def rehearsals(self) -> Path:
        return self.folder / "rehearsals"

    def new_rehearsal(self) -> Path:
        return self.rehearsals / f"{self.plan.name}-{now():%Y%m%d-%H%M%S-%f}"

    def under_defaults(self, version: int) -> "LoadedPlan":
        """Return the same plan as that version of the defaults reads it."""
        return self if version == self.defaults_version else load_plan(self.path, version)

    @property
    def pools(self) -> dict[str, list[Task]]:
        """The tasks of each workload that is a pool."""
        return {name: tasks for name, tasks in self.tasks.items() if self.plan.workloads[name].tasks}

    def pairs(self, workload: str) -> int:
        """Return the measured pairs that the plan allows."""
        declared = self.plan.workloads[workload]
        if declared.tasks:
            return len(self.tasks[workload]) * (declared.repeats or 1)
        return declared.pairs or self.plan.design.pairs

    def pairs_in_a_unit(self, workload: str) -> int:
        """Return the pairs in one unit of analysis: all a task's repeats in a pool, or else one."""
        tasks = len(self.tasks[workload])
        return self.pairs(workload) // tasks if tasks > 1 else 1

    def locate(self, relative: str, key: str = "plan") -> Path:
        return existing(key, self.folder, relative)

    def command(self, command: Command) -> Invocation:
        return self.with_imports(invocation(command, self.folder, format_1=self.defaults_version == 1))

    def proxy_command(self, proxy: Proxy) -> Invocation:
        return self.with_imports(with_own_files(proxy.command, self.folder))

    def with_imports(self, command: Invocation) -> Invocation:
        """Add the imported files that the first version of the lock missed, unless the plan has such a lock."""
        if self.defaults_version == 1 or not command.scripts:
            return command
        known = tuple(command.scripts)
        if known not in self._imports:
            found = [*known]
            for script in known:
                if script not in found[len(known) :]:
                    found += with_all_imports(script)[1:]
            # What a task's folders hold is locked with them, and naming it must not show an agent the answers.
            self._imports[known] = [
                path for path in dict.fromkeys(found) if path in known or self._task_folders.isdisjoint(path.parents)
            ]
        return replace(command, scripts=self._imports[known])

    @cached_property
    def _task_folders(self) -> set[Path]:
        named = (path for task in self._all_tasks() for path in (task.fixture, task.oracle, task.solution))
        return {path for path in named if isinstance(path, Path)}

    def is_answer(self, path: Path) -> bool:
        return not {path, *path.parents}.isdisjoint(self.hidden_paths)

    def shown(self, path: Path) -> str:
        """Return a path as the lock and messages give it."""
        return os.path.relpath(path, self.folder)

    @cached_property
    def fixtures(self) -> list[Path]:
        return list(dict.fromkeys(task.fixture for task in self._all_tasks() if task.fixture))

    @cached_property
    def own_exposures(self) -> list[Path]:
        """The exposed paths in the plan's folder. The others are installed software, of any size."""
        exposed = dict.fromkeys(self.locate(each) for arm in self.plan.arms.values() for each in arm.expose)
        return [path for path in exposed if path.is_relative_to(self.folder)]

    @cached_property
    def hidden_paths(self) -> list[Path]:
        paths = [path for task in self._all_tasks() for path in task.hidden_paths]
        return list(dict.fromkeys([*paths, *(self.tree_check.scripts if self.tree_check else ())]))

    @cached_property
    def private_paths(self) -> list[Path]:
        """What a sandbox hides, wherever it lies. A fixture's original may hold later history."""
        # With the built-in tasks of earlier plans, whose solutions may fit today's.
        named = [BUILTIN_ROOT if workload.builtin else workload.tasks for workload in self.plan.workloads.values()]
        named.append(self.plan.freeze.repo if self.plan.freeze else None)
        listed = [self.folder / Path(path).expanduser() for each in self.plan.workloads.values() for path in each.hide]
        return [*self.hidden_paths, *self.fixtures, *map(self.locate, filter(None, named)), *listed, self.spend_notes]

    @cached_property
    def dependencies(self) -> list[Path]:
        return list(dict.fromkeys(path for task in self._all_tasks() for path in task.dependencies))

    @cached_property
    def tree_check(self) -> Invocation | None:
        """A grind's check of the whole tree."""
        if self.plan.grind is None or self.plan.grind.check is None:
            return None
        oracles = dict.fromkeys(task.oracle for task in self._all_tasks())
        trees, format_1 = [*self.fixtures, *oracles], self.defaults_version == 1
        return self.with_imports(gate_invocation(self.plan.grind.check, self.folder, {}, trees, format_1=format_1))

    @cached_property
    def hooks(self) -> dict[str, Command]:
        """Each hook's command, by its key in the plan."""
        hooks = {"freeze.probe": self.plan.freeze.probe if self.plan.freeze else None}
        for name, arm in self.plan.arms.items():
            hooks |= {f"arms.{name}.{hook}": getattr(arm, hook) for hook in ("setup", "teardown", "ledger")}
        return {key: command for key, command in hooks.items() if command}

    @cached_property
    def agent_scripts(self) -> list[Path]:
        """The scripts that the arms' commands, MCP servers and hooks run, and the files that their `args` name."""
        commands: list[Command] = []
        for arm in self.plan.arms.values():
            commands += [arm.command] if arm.command else []
            commands += [[server.command, *server.args] for server in arm.mcp_servers.values() if server.command]
        named = (path for settings in self.client_settings.values() for path in settings.files)
        return list(dict.fromkeys([*self._scripts_of(commands), *named, *self.background_files]))

    @cached_property
    def background_files(self) -> list[Path]:
        """The scripts and settings of proxies and services."""
        commands = [self.proxy_command(arm.proxy) for arm in self.plan.arms.values() if arm.proxy]
        commands += [each for task in self._all_tasks() for one in task.services for each in (one.run, one.ready)]
        return list(dict.fromkeys(path for command in commands for path in command.scripts))

    @cached_property
    def scripts(self) -> list[Path]:
        return list(dict.fromkeys([*self.agent_scripts, *self._scripts_of(self.hooks.values())]))

    @cached_property
    def treatments(self) -> list[Path]:
        arms = self.plan.arms.items()
        overlays = [self.locate(arm.overlay, f"arms.{name}.overlay") for name, arm in arms if arm.overlay]
        settings = [path for each in self.client_settings.values() for path in each.sources]
        listed = [
            self.locate(relative, f"arms.{name}.{key}")
            for name, arm in arms
            for key in ARM_FILE_KEYS
            for relative in getattr(arm, key)
        ]
        return [*listed, *overlays, *settings]

    @cached_property
    def frozen_paths(self) -> list[Path]:
        """Every file and folder whose content the lock fixes."""
        listed = (self.fixtures, self.dependencies, self.hidden_paths, self.scripts, self.treatments)
        return list(dict.fromkeys(path for paths in listed for path in paths))

    def refuse_inside_frozen(self, path: Path) -> None:
        """Raise if a path that changes during a run lies in a folder that the lock fixes."""
        parents = {path.resolve(), *path.resolve().parents}
        if holder := next((frozen for frozen in self.frozen_paths if frozen.resolve() in parents), None):
            raise BadInputError(f"{path} lies inside {holder}, which is copied for each trial. Keep them apart.")

    def refuse_as_results(self, folder: Path) -> None:
        self.refuse_inside_frozen(folder)
        self.refuse_to_expose([folder])

    def refuse_to_expose(self, private: Sequence[Path]) -> None:
        """Raise if `dependencies` or `expose` names a private path. One merely inside them is hidden."""
        hidden = {path.resolve() for path in private}
        for named in map(Path.resolve, self.background_files):
            if hidden & {named, *named.parents}:
                raise BadInputError(f"A proxy or service names {self.shown(named)}, which the agent must not see.")
        for shared in map(Path.resolve, self.dependencies):
            if hidden & {shared, *shared.parents}:
                raise BadInputError(f"dependencies: {self.shown(shared)} would show the agent answers or results.")
        for name, arm in self.plan.arms.items():
            for relative in arm.expose:
                exposed = self.locate(relative, f"arms.{name}.expose").resolve()
                if hidden & {exposed, *exposed.parents}:
                    raise BadInputError(f"arms.{name}.expose: {relative} would show the agent answers or results.")

    def _scripts_of(self, commands: Iterable[Command]) -> list[Path]:
        return list(dict.fromkeys(path for command in commands for path in self.command(command).scripts))

    def _all_tasks(self) -> Iterator[Task]:
        return (task for tasks in self.tasks.values() for task in tasks)


def read_plan(path: Path, defaults_version: int | None = None) -> tuple[Path, Plan, int]:
    """Return a plan's full path, its content and the version of its defaults. No file that it names need exist."""
    if (path / "plan.toml").is_file():
        path = path / "plan.toml"
    written = read_toml(path)
    defaults_version = defaults_version or version_at(path.with_suffix(_LOCK_SUFFIX))
    plan = validated(Plan, with_defaults(written, defaults_version), path)
    return path.parent.resolve() / path.name, plan, defaults_version


def load_plan(path: Path, defaults_version: int | None = None) -> LoadedPlan:
    """Read a plan, by default under the defaults of its lock if it has one."""
    path, plan, defaults_version = read_plan(path, defaults_version)
    loaded = _with_tasks(path, plan, defaults_version)
    if defaults_version > 1:
        loaded = _with_imports_and_secrets(loaded)
    loaded = replace(loaded, client_settings={name: _client_settings(loaded, name) for name in plan.arms})
    loaded.refuse_inside_frozen(path)
    _refuse_answers_in_fixtures(loaded)
    loaded.refuse_to_expose([*loaded.hidden_paths, loaded.default_results.parent, loaded.rehearsals])
    if plan.freeze and plan.freeze.repo:
        loaded.locate(plan.freeze.repo, "freeze.repo")
    return loaded


def _with_tasks(path: Path, plan: Plan, defaults_version: int) -> LoadedPlan:
    workloads, tasks, seed = dict(plan.workloads), {}, plan.design.seed
    format_1 = defaults_version == 1
    for name, declared in plan.workloads.items():
        if declared.harbor:
            workloads[name], tasks[name] = load_harbor(name, plan, path.parent)
        elif declared.builtin is None:
            tasks[name] = load_tasks(name, declared, path.parent, seed, format_1=format_1)
        else:
            workloads[name], tasks[name] = load_builtin(name, declared, path.parent, seed, format_1=format_1)
        if plan.design.stopping != "fixed":  # an early stop must not see only the top of a sorted file
            tasks[name].sort(key=lambda task: seeded_rank(seed, task.id))
    return LoadedPlan(path, plan.model_copy(update={"workloads": workloads}), tasks, defaults_version)


def _with_imports_and_secrets(loaded: LoadedPlan) -> LoadedPlan:
    def completed(task: Task) -> Task:
        solution = loaded.with_imports(task.solution) if isinstance(task.solution, Invocation) else task.solution
        gates = {name: loaded.with_imports(gate) for name, gate in task.gates.items()}
        services = [each.with_commands(loaded.with_imports) for each in task.services]
        return replace(task, solution=solution, gates=gates, services=services)

    own = {name: tasks for name, tasks in loaded.tasks.items() if loaded.plan.workloads[name].builtin is None}
    fixtures = dict.fromkeys(task.fixture for tasks in own.values() for task in tasks if task.fixture)
    return replace(
        loaded,
        tasks=loaded.tasks | {name: list(map(completed, tasks)) for name, tasks in own.items()},
        secret_files={fixture: names for fixture in fixtures if (names := secret_files(fixture))},
    )


def _client_settings(loaded: LoadedPlan, name: str) -> ClientSettings:
    arm, key = loaded.plan.arms[name], f"arms.{name}"
    path = loaded.locate(arm.settings, f"{key}.settings") if arm.settings else None
    overlays = [loaded.locate(arm.overlay, f"{key}.overlay")] if arm.overlay else []
    format_1 = loaded.defaults_version == 1  # its lock holds no file that `args` name
    named = NamedFiles(loaded.folder, [*loaded.fixtures, *overlays])
    found = client_settings(key, path, [] if format_1 else arm.args, named, flag=arm.agent == "claude-code")
    imported = [each for file in found.files if file.suffix in SCRIPT_SUFFIXES for each in with_all_imports(file)]
    files = [
        each for each in dict.fromkeys([*found.files, *imported]) if each in found.files or not loaded.is_answer(each)
    ]
    return replace(found, args=arm.args if format_1 else found.args, files=files)


def _refuse_answers_in_fixtures(loaded: LoadedPlan) -> None:
    overlays = [loaded.locate(arm.overlay) for arm in loaded.plan.arms.values() if arm.overlay]
    fixtures = {fixture.resolve() for fixture in (*loaded.fixtures, *overlays)}
    for hidden in loaded.hidden_paths:
        if holders := fixtures & {hidden.resolve(), *hidden.resolve().parents}:
            raise BadInputError(
                f"{loaded.shown(hidden)} lies inside the fixture {loaded.shown(holders.pop())}, where the agent would "
                "see it. Move the oracle and the solution out of the fixture."
            )
