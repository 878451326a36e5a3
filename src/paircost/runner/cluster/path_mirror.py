"""A worker's copy of the plan's files. It repeats their full paths, so that those relative to the plan still hold."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from paircost.plan.background import as_shell_text
from paircost.plan.commands import Invocation, as_shell_word
from paircost.plan.fields import Command
from paircost.plan.loading import ARM_FILE_KEYS, LoadedPlan
from paircost.plan.schema import Arm
from paircost.plan.tasks import Task


@dataclass(frozen=True)
class PathMirror:
    """Maps the coordinator's paths to those of one worker's copies."""

    root: Path
    python: str  # the worker's own, which judges the built-in workloads

    def of(self, path: Path) -> Path:
        return self.root / os.path.normpath(path).lstrip("/")

    def loaded(self, loaded: LoadedPlan, sent: Collection[Path]) -> LoadedPlan:
        """Return the plan with the worker's paths, and with no hooks or grind. `sent` are the exposed paths it gets."""
        arms = {name: self._arm(loaded, arm, sent) for name, arm in loaded.plan.arms.items()}
        plan = loaded.plan.model_copy(update={"arms": arms, "freeze": None, "grind": None})
        tasks = {name: list(map(self.task, own)) for name, own in loaded.tasks.items()}
        settings = {name: own.moved(self.of) for name, own in loaded.client_settings.items()}
        return replace(loaded, path=self.of(loaded.path), plan=plan, tasks=tasks, client_settings=settings)

    def task(self, task: Task) -> Task:
        """Return the task with the worker's paths. `dependencies` keep theirs, since fixtures link to them."""
        solution = task.solution
        return replace(
            task,
            fixture=task.fixture and self.of(task.fixture),
            oracle=task.oracle and self.of(task.oracle),
            statement=task.statement and self.of(task.statement),
            solution=self._invocation(solution) if isinstance(solution, Invocation) else solution and self.of(solution),
            tree_check=task.tree_check and self._invocation(task.tree_check),
            gates={name: self._invocation(gate) for name, gate in task.gates.items()},
            services=[service.with_commands(self._invocation) for service in task.services],
        )

    def _arm(self, loaded: LoadedPlan, arm: Arm, sent: Collection[Path]) -> Arm:
        def words(argv: list[str]) -> list[str]:
            moves = self._moves(loaded.command(argv).scripts)
            return [moves.get(word, word) for word in argv]

        def command(given: Command) -> Command:
            return (
                _in_shell(given, self._moves(loaded.command(given).scripts)) if isinstance(given, str) else words(given)
            )

        def place(relative: str) -> str:
            return str(self.of(loaded.locate(relative)))

        if arm.proxy:
            moved = _in_shell(as_shell_text(arm.proxy.command), self._moves(loaded.proxy_command(arm.proxy).scripts))
            arm = arm.model_copy(update={"proxy": arm.proxy.model_copy(update={"command": moved})})
        servers = dict(arm.mcp_servers)
        for name, server in arm.mcp_servers.items():
            if server.command is None:
                continue
            first, *rest = words([server.command, *server.args])
            servers[name] = server.model_copy(update={"command": first, "args": rest})
        return arm.model_copy(
            update={
                **dict.fromkeys(("setup", "teardown", "ledger")),
                **{key: list(map(place, getattr(arm, key))) for key in ARM_FILE_KEYS},
                "cost": arm.cost_basis,
                "command": arm.command and command(arm.command),
                "mcp_servers": servers,
                "overlay": arm.overlay and place(arm.overlay),
                "expose": [
                    place(each) if loaded.locate(each) in sent else _installed(loaded, each) for each in arm.expose
                ],
            }
        )

    def _invocation(self, invocation: Invocation) -> Invocation:
        moves = self._moves(invocation.scripts)
        argv = [moves.get(word, word) for word in invocation.argv]
        if argv[:2] == ["/bin/sh", "-c"]:
            argv[2:3] = [_in_shell(text, moves) for text in argv[2:3]]
        return replace(
            invocation,
            argv=argv,
            programs=[moves.get(word, word) for word in invocation.programs],
            env={name: moves.get(value, value) for name, value in invocation.env.items()},
            scripts=[self.of(script) for script in invocation.scripts],
            files=[Path(moves.get(str(file), file)) for file in invocation.files],
        )

    def _moves(self, scripts: Iterable[Path]) -> dict[str, str]:
        return {str(script): str(self.of(script)) for script in scripts} | {sys.executable: self.python}


def exposures_to_send(loaded: LoadedPlan, hidden: Collection[Path]) -> list[Path]:
    """Return the exposed paths to send: those in the plan's folder that hold nothing private."""
    return [path for path in loaded.own_exposures if not _holds_any(path, hidden)]


def _holds_any(folder: Path, paths: Iterable[Path]) -> bool:
    names = {folder, folder.resolve()}
    return any(not names.isdisjoint((path, *path.parents)) for path in paths)


def _installed(loaded: LoadedPlan, relative: str) -> str:
    return relative if relative.startswith("~") else str(loaded.locate(relative))


def _in_shell(text: str, moves: Mapping[str, str]) -> str:
    words = {as_shell_word(old): as_shell_word(new) for old, new in moves.items()}
    return re.sub(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, words))})(?![\w./-])", lambda old: words[old[0]], text)
