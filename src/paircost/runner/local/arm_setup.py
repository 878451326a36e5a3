"""Giving one trial its arm's overlay and MCP servers, and leaving neither they nor their secrets in what is kept."""

import json
import os
import stat
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from paircost.agents import AGENTS
from paircost.agents.base import ClientLog, LaunchContext
from paircost.plan.commands import texts_in
from paircost.record.folder import TrialFolder
from paircost.record.rows import Trial
from paircost.runner.local.mcp_relay import McpRelay
from paircost.trial.overlay import lay_overlay
from paircost.trial.workspace.workspace import Workspace
from paircost.util.files import walk
from paircost.util.secrets import MORE_THAN_A_WORD, hide, spellings_of
from paircost.util.threads import in_thread


@dataclass(frozen=True)
class ArmSetup:
    """One trial's arm, ready for its agent to start."""

    context: LaunchContext
    folder: TrialFolder
    fixture: Path | None
    relays: dict[str, McpRelay] = field(default_factory=dict)

    async def record(self, trial: Trial, log: ClientLog) -> None:
        """Note what the client loaded of the project, and hide the servers' secrets. Call it once the work is saved."""
        project, session = self.context.project, self.context.session
        log.project = project
        log.project_loaded |= project.parts & (log.loaded or set())
        if project.instructions:
            sent = "\n".join(texts_in(session.starting_parts))
            log.project_loaded.update(f"instructions:{name}" for name in project.instructions_in(sent))
        trial.project_loaded, trial.project_left_out = sorted(log.project_loaded), log.project_left_out
        trial.failed_hooks = sorted(log.failed_hooks)
        for name, relay in self.relays.items():
            own = [fault for fault in log.load_faults if fault.startswith(f"the MCP server {name} is ")]
            if relay.fault and (own or f"mcp:{name}" not in (log.loaded or ())):
                log.load_faults = [fault for fault in log.load_faults if fault not in own]
                log.load_faults.append(f"the MCP server {name} failed: {relay.fault}")
        if secrets := self.context.resolved.secrets.values():
            log.load_faults = [hide(fault, secrets) for fault in log.load_faults]
            await in_thread(partial(_hide_in_files, self.folder, self.fixture, secrets))


@asynccontextmanager
async def arm_in_place(
    context: LaunchContext, workspace: Workspace, folder: TrialFolder, meter_url: str
) -> AsyncIterator[ArmSetup]:
    """Yield the setup to run the agent with. On exit the workspace holds only the fixture and the agent's work."""
    resolved, session, laid = context.resolved, context.session, None
    if resolved.overlay or resolved.arm.remove:
        laid = await in_thread(
            partial(lay_overlay, resolved.overlay, resolved.arm.remove, workspace.fixture, workspace.work)
        )
    relays, urls = {}, {}
    for number, (name, server) in enumerate(resolved.mcp_servers.items()):
        if server.url:
            headers = {header: resolved.secrets[variable] for header, variable in server.headers_env.items()}
            relays[name] = session.relays[path := f"/paircost/mcp/{number}"] = McpRelay(server.url, headers)
            urls[name] = meter_url + path
    project = AGENTS[resolved.arm.agent].layout.read(workspace.work)
    try:
        yield ArmSetup(replace(context, project=project, relay_urls=urls), folder, workspace.fixture, relays)
    finally:
        if secrets := resolved.secrets.values():
            session.starting_parts = json.loads(hide(json.dumps(session.starting_parts), secrets))
            _hide_in_files(folder, workspace.fixture, secrets)  # here too, for a trial that is interrupted
    if laid and not workspace.disk.filled:
        await in_thread(laid.lift)


def _hide_in_files(folder: TrialFolder, fixture: Path | None, secrets: Collection[str]) -> None:
    """Star out the secrets in a trial's files. A local server shares the agent's sandbox, so the agent can read its."""
    for name, status in walk(folder.path):
        if stat.S_ISREG(status.st_mode):
            before = after = (path := folder.path / name).read_bytes()
            for spelling in spellings_of(tuple(secrets)):
                secret = spelling.encode(errors="surrogateescape")
                if secret in after and not _may_be_honest_work(folder, fixture, path, secret):
                    after = after.replace(secret, b"*" * len(secret))
            if after != before:
                path.write_bytes(after)


def _may_be_honest_work(folder: TrialFolder, fixture: Path | None, path: Path, secret: bytes) -> bool:
    """Return whether the gates will judge this file, and the text is a mere word or was in it from the start."""
    is_word = not MORE_THAN_A_WORD.search(os.fsdecode(secret))
    if not path.is_relative_to(folder.changed_files):
        return is_word and path in (folder.answer, folder.change_list)
    original = fixture and fixture / path.relative_to(folder.changed_files)
    return is_word or bool(original and original.is_file() and secret in original.read_bytes())
