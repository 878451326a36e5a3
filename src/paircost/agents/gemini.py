"""Gemini CLI, in headless mode."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircost.agents.base import ClientLog, Launch, LaunchContext
from paircost.agents.configured import ConfiguredClient, OfferedTreatments
from paircost.agents.git_identity import GIT_SETTINGS
from paircost.agents.project import ProjectLayout
from paircost.plan.client_settings import merged
from paircost.util.json_values import Json, as_dict, as_str

_FIXED_SETTINGS: Json = {
    # Its own check of the key would load a .gemini/.env from the workspace or from any folder above it.
    "security": {"auth": {"selectedType": "gemini-api-key", "useExternal": True}},
    "advanced": {"ignoreLocalEnv": True},
    "context": {"memoryBoundaryMarkers": []},  # or a repository above the workspace lends its GEMINI.md
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}


class Gemini(ConfiguredClient):
    """Runs `gemini` with a fresh settings folder."""

    program = "gemini"
    install = "npm install -g @google/gemini-cli"
    vendor = "gemini"
    efforts = ("minimal", "low", "medium", "high")
    folder = ".gemini"
    instruction_file = "GEMINI.md"
    session_field = "session_id"
    layout = ProjectLayout(
        ("GEMINI.md",),
        {
            "skill": [".gemini/skills", ".agents/skills"],
            "subagent": [".gemini/agents"],
            "command": [".gemini/commands"],
        },
    )
    linked = (".gemini/agents", ".gemini/commands")
    project_settings = (".gemini/settings.json",)
    refused_settings = ("mcpServers",)

    def configure(self, context: LaunchContext, folder: Path, own: Json) -> None:
        arm = context.resolved.arm
        servers = {
            name: each | ({"type": "http"} if "url" in each else {}) for name, each in context.mcp_servers().items()
        }
        settings = merged(own, _FIXED_SETTINGS) | {"mcpServers": servers}
        if arm.effort:
            config = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": arm.effort.upper()}}}
            override = {"match": {"model": arm.model}, "modelConfig": config}
            settings = merged(settings, {"modelConfigs": {"customOverrides": [override]}})
        (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        (context.home / ".gitconfig").write_text(GIT_SETTINGS)  # it hides the system's settings from its commands

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        resolved = context.resolved
        argv = [*resolved.program, "--output-format", "stream-json", "--model", str(resolved.arm.model), "--yolo"]
        # Unlike the variable, this flag takes effect after settings are read, so the fixture's are left out.
        argv.append("--skip-trust")
        if session_id:
            argv += ["--resume", session_id]
        return Launch([*argv, *resolved.arm.args], {"GEMINI_CLI_NO_RELAUNCH": "1"}, stdin=prompt)

    def offer(self, first_request: Json, servers: Sequence[str]) -> OfferedTreatments:
        return OfferedTreatments.with_skill_tool(
            first_request, "activate_skill", servers, lambda server: f"mcp_{server}_"
        )

    def read_turn(self, events: Iterator[Json], offer: OfferedTreatments, log: ClientLog) -> str:
        pieces: list[str] = []
        calls: dict[str, tuple[str, list[str]]] = {}
        for event in events:
            call_id, error = str(event.get("tool_id")), as_dict(event.get("error"))
            match event.get("type"):
                case "message" if event.get("role") == "assistant":
                    pieces.append(as_str(event.get("content")) or "")
                case "tool_use":
                    pieces.clear()
                    tool = str(event.get("tool_name"))
                    treatments = offer.treatments_behind(tool, as_dict(event.get("parameters")))
                    calls[call_id] = tool, treatments
                    log.uses.update(treatments)
                case "tool_result" if call_id in calls and error.get("type") == "policy_violation":
                    tool, treatments = calls[call_id]
                    log.denied_tools.add(tool)
                    log.denied_treatments.update(treatments)
        return "".join(pieces)
