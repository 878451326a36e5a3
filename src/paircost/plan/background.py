"""Programs that run beside an agent or its gates: an arm's proxy, and a workload's services."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from paircost.plan.commands import Invocation, fill, invocation
from paircost.plan.fields import Command, Environment, Name, PlanTable, Seconds, Text
from paircost.plan.imports import SCRIPT_SUFFIXES

SERVICE_PORT = "PAIRCOST_SERVICE_PORT"
OWN_VARIABLE = re.compile(r"\$(?:(PAIRCOST_\w+)|\{(PAIRCOST_\w+)\})")
_FILE_NAME = re.compile(r"(?<![^\s\"'=<])(?=[\w+@-]*[./])[\w./+@-]+(?![^\s\"';&|)])")


class Proxy(PlanTable):
    """A program between an arm's client and the meter, started afresh in each trial."""

    command: Command
    works_without: list[Text] = []  # hosts that it may be refused, such as its telemetry's
    ready_timeout_s: Seconds = 120


class Service(PlanTable):
    """A server, such as a database, started afresh for each agent and each chain of gates."""

    name: Name
    run: Command
    ready: Command
    env: Environment = {}  # for the agent and the gates too
    ready_timeout_s: Seconds = 120


@dataclass(frozen=True)
class TaskService:
    """One task's service, ready to start."""

    name: str
    run: Invocation
    ready: Invocation
    env: dict[str, str]
    ready_timeout_s: float

    @property
    def takes_any_port(self) -> bool:
        return any(SERVICE_PORT in text for text in (*self.run.argv, *self.ready.argv, *self.env.values()))

    @property
    def files(self) -> list[Path]:
        return [*self.run.scripts, *self.ready.scripts]

    def with_commands(self, change: Callable[[Invocation], Invocation]) -> "TaskService":
        return replace(self, run=change(self.run), ready=change(self.ready))


def as_shell_text(command: Command) -> str:
    """Return a command as a shell string. In a list's words, only paircost's own variables are expanded."""
    if isinstance(command, str):
        return command
    return OWN_VARIABLE.sub(lambda found: f"'\"{found[0]}\"'", shlex.join(command))


def task_service(service: Service, folder: Path, row: Mapping[str, str], trees: Sequence[Path | None]) -> TaskService:
    """Prepare a service for one task. A file that one of the `trees` holds is looked for in the workspace."""

    def in_workspace(word: str) -> bool:
        return not word.startswith("/") and any(os.path.lexists(tree / word) for tree in trees if tree)

    run, ready = (with_own_files(each, folder, row, in_workspace) for each in (service.run, service.ready))
    env = {name: fill(value, row) for name, value in service.env.items()}
    return TaskService(service.name, run, ready, env, service.ready_timeout_s)


def with_own_files(
    command: Command,
    folder: Path,
    row: Mapping[str, str] | None = None,
    in_workspace: Callable[[str], bool] = lambda _word: False,
) -> Invocation:
    """Prepare a command so that any file which it names, such as its settings, is found and locked like a script."""
    files: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        word, path = found[0], os.path.normpath(folder / found[0])
        is_data = os.path.isfile(path) and not os.access(path, os.X_OK) and not word.endswith(SCRIPT_SUFFIXES)
        if not is_data or word.startswith(("/etc/", "/proc/", "/sys/", "/usr/")) or in_workspace(word):
            return word
        files[name := f"paircost_file_{len(files)}"] = path
        return f"{{{name}}}"

    text = _FILE_NAME.sub(placeholder, as_shell_text(command))
    prepared = invocation(text, folder, {**(row or {}), **files}, in_workspace)
    return replace(prepared, scripts=[*prepared.scripts, *map(Path, files.values())])
