"""Noticing when a client or one of the plan's scripts changes during a run."""

import os
from collections.abc import Mapping
from pathlib import Path

from paircost.errors import FreezeBrokenError
from paircost.plan.loading import LoadedPlan
from paircost.runner.preflight.clients import client_versions, find_program
from paircost.runner.preflight.command_programs import Program, programs_of
from paircost.runner.preflight.locking import refuse_other_clients
from paircost.runner.preflight.proxies import proxy_programs
from paircost.util.files import digest
from paircost.util.threads import in_thread
from paircost.util.timestamps import signature


class LocalFreeze:
    """Watches the status of scripts and clients, and compares one with the lock when its status changes."""

    def __init__(self, loaded: LoadedPlan, files: Mapping[str, str], clients: Mapping[str, str]) -> None:
        self._loaded = loaded
        self._files = files
        self._clients = clients
        arms = [name for name, arm in loaded.plan.arms.items() if name in clients and arm.agent != "command"]
        self._programs = [Path(find_program(loaded, name)[0]) for name in arms]
        self._seen: dict[Path, object] = {program: _status(program) for program in self._programs}
        self._commands = {name: list(map(_WatchedProgram, programs_of(loaded, name))) for name in loaded.plan.arms}
        self._commands |= {key: list(map(_WatchedProgram, own)) for key, own in proxy_programs(loaded).items()}

    async def refuse_changes(self, gate_scripts: list[Path]) -> None:
        for script in (*self._loaded.scripts, *gate_scripts):
            if (status := _status(script)) != self._seen.get(script, ()):
                if status is None or digest(script) != self._files[self._loaded.shown(script)]:
                    raise FreezeBrokenError(f"{self._loaded.shown(script)} changed during the run.")
                self._seen[script] = status
        if changed := {path: status for path in self._programs if (status := _status(path)) != self._seen[path]}:
            refuse_other_clients(self._clients, await in_thread(lambda: client_versions(self._loaded)))
            self._seen |= changed
        for name, watched in self._commands.items():
            for each in watched:
                if each.was_touched() and await in_thread(each.has_changed):
                    raise FreezeBrokenError(
                        f"arms.{name}: `{each.program.module or each.program.word}` changed during the run. "
                        "Put it back as it was, or record the change with `paircost amend`."
                    )


class _WatchedProgram:
    """A program of a `command` agent, with its package's description, as they were at the start."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._description, self._content = self._read()
        self._seen = self._statuses()

    def was_touched(self) -> bool:
        return self._statuses() != self._seen

    def has_changed(self) -> bool:
        statuses = self._statuses()
        if self._read() != (self._description, self._content):
            return True
        self._seen = statuses
        return False

    def _statuses(self) -> list[int | None]:
        return [_status(path) for path in (self.program.path, self._description) if path]

    def _read(self) -> tuple[Path | None, tuple[str | None, str | None]]:
        path, (description, version) = self.program.path, self.program.package() or (None, None)
        return description, (version, digest(path) if path and os.access(path, os.R_OK) else None)


def _status(path: Path) -> int | None:
    try:
        return signature(path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return None
