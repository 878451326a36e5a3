"""Having Claude Code load a fixture as it does for its user, but nothing above it or that leaves the meter."""

import glob
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paircost.agents.project import ProjectLayout, settings_in
from paircost.agents.reserved import CLAUDE_CREDENTIAL_SETTINGS, is_reserved
from paircost.plan.client_settings import merged
from paircost.util.json_values import Json, as_dict

LAYOUT = ProjectLayout(
    ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/rules/**/*.md"),
    {"skill": [".claude/skills"], "subagent": [".claude/agents"], "command": [".claude/commands"]},
)
SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
_ABOVE = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")
_LOOPBACK = "localhost,127.0.0.1,::1"


@dataclass(frozen=True)
class ProjectSettings:
    """A workspace's own settings, and what must be set over them."""

    data: Json
    servers: list[str]

    @property
    def left_out(self) -> list[str]:
        plugins = [name.partition("@")[0] for name, on in as_dict(self.data.get("enabledPlugins")).items() if on]
        settings = [name for name in (*CLAUDE_CREDENTIAL_SETTINGS, "sandbox") if self.data.get(name)]
        settings += filter(is_reserved, as_dict(self.data.get("env")))
        named = {"mcp": self.servers, "plugin": plugins, "setting": settings}
        return [f"{kind}:{name}" for kind, names in named.items() for name in names]

    def overrides(self, env: Mapping[str, str]) -> Json:
        """Return settings that outrank the project's. `env` is the trial's own, which settings would outrank."""
        own = as_dict(self.data.get("env"))
        pinned = {name: env.get(name, "") for name in own if name in env or is_reserved(name)}
        if any(name.lower().endswith("_proxy") for name in own):
            pinned |= dict.fromkeys(("NO_PROXY", "no_proxy"), _LOOPBACK)
        settings: Json = {name: "" for name in CLAUDE_CREDENTIAL_SETTINGS if name in self.data}
        if "sandbox" in self.data:  # paircost's is around it, and one does not start inside the other
            settings["sandbox"] = {"enabled": False}
        # These would be downloaded in each trial, in whichever version is the latest.
        settings["enabledPlugins"] = dict.fromkeys(as_dict(self.data.get("enabledPlugins")), False)
        return settings | {"env": pinned, "disabledMcpjsonServers": self.servers}


def project_settings(workspace: Path) -> ProjectSettings:
    data = merged(*(settings_in(workspace / name) for name in SETTINGS_FILES))
    return ProjectSettings(data, _servers_in(workspace))


def without_folders_above(workspace: Path, own_parts: frozenset[str]) -> Json:
    """Return settings that turn off what the client finds above the workspace, where no sandbox hides it."""
    folders, parts, servers = workspace.resolve().parents, set[str](), list[str]()
    for folder in folders:
        with suppress(OSError):
            servers += _servers_in(folder)
            parts.update(LAYOUT.parts(folder))
    found = [part.split(":", 1) for part in sorted(parts - own_parts)]
    return {
        "claudeMdExcludes": [str(Path(glob.escape(str(folder)), name)) for folder in folders for name in _ABOVE],
        "disabledMcpjsonServers": servers,
        "skillOverrides": {name: "off" for kind, name in found if kind != "subagent"},
        "permissions": {"deny": [f"Agent({name})" for kind, name in found if kind == "subagent"]},
    }


def _servers_in(folder: Path) -> list[str]:
    return list(as_dict(settings_in(folder / ".mcp.json").get("mcpServers")))
