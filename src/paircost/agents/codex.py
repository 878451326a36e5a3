"""Codex CLI, in exec mode."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircost.agents.base import ClientLog, Launch, LaunchContext
from paircost.agents.configured import ConfiguredClient, OfferedTreatments, servers_with_tools, system_text, tool_names
from paircost.agents.environment import openai_url
from paircost.agents.project import ProjectLayout
from paircost.meter.clouds.base import Cloud
from paircost.plan.client_settings import merged
from paircost.util.json_values import Json, as_dict, as_str
from paircost.util.toml_file import toml_value

_LISTED_SKILL = re.compile(r"^- .*\(file: .*/([^/\n]+)/SKILL\.md\)$", re.MULTILINE)
_DEFERRED_SERVER = re.compile(r"^- (mcp__\w+)", re.MULTILINE)
_FIXED_SETTINGS: Json = {
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # paircost's sandbox is around it, as around any other client
    "allow_login_shell": False,  # /etc/profile would drop the user's toolchains from PATH
    "project_root_markers": [],  # or a repository above the workspace lends its AGENTS.md and skills
    "web_search": "disabled",  # it runs at the provider, where no sandbox can keep it from the answer
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "features": {"plugins": False},  # or it fetches their catalogue at each start
}


class Codex(ConfiguredClient):
    """Runs `codex exec` with the meter as its model provider."""

    program = "codex"
    install = "npm install -g @openai/codex"
    vendor = "openai"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")
    folder = ".codex"
    instruction_file = "AGENTS.md"
    session_field = "thread_id"
    layout = ProjectLayout(
        ("AGENTS.md", "AGENTS.override.md"),
        {"skill": [".agents/skills", ".codex/skills"], "subagent": [".codex/agents"]},
    )
    linked = (".codex/agents",)
    project_settings = (".codex/config.toml", ".codex/hooks.json")
    refused_settings = ("model_provider", "model_providers", "openai_base_url", "profile", "mcp_servers", "projects")

    def configure(self, context: LaunchContext, folder: Path, own: Json) -> None:
        resolved = context.resolved
        url, cloud = openai_url(context.meter_url, context.session), context.session.routes["openai"].cloud
        provider_name, provider = model_provider(context.meter_url if cloud else url, cloud)
        # Unless a server is required, the first request does not wait for it, and its failure goes unreported.
        servers = {name: server | {"required": True} for name, server in context.mcp_servers().items()}
        for server in servers.values():
            if "headers" in server:
                server["http_headers"] = server.pop("headers")
        settings = merged(_FIXED_SETTINGS, own) | {
            "model": resolved.arm.model,
            "model_reasoning_effort": resolved.arm.effort or own.get("model_reasoning_effort"),
            "model_provider": provider_name,
            "model_providers": {provider_name: provider},
            "mcp_servers": servers,
        }
        lines = [f"{key} = {toml_value(value)}\n" for key, value in settings.items() if value is not None]
        (folder / "config.toml").write_text("".join(lines), encoding="utf-8")

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        resolved = context.resolved
        argv = [*resolved.program, "exec", *resolved.arm.args, "--json", "--skip-git-repo-check"]
        if (proof := context.kept.get("hooks")) and proof.hooks:  # or it skips those that nobody has approved
            argv.append("--dangerously-bypass-hook-trust")
        if session_id:
            argv += ["resume", session_id]
        return Launch([*argv, "-"], {"CODEX_HOME": str(context.home / self.folder)}, stdin=prompt)

    def offer(self, first_request: Json, servers: Sequence[str]) -> OfferedTreatments:
        system = system_text(first_request)
        namespaces = {*tool_names(first_request), *_DEFERRED_SERVER.findall(system)}
        offered = servers_with_tools((f"{namespace}__" for namespace in namespaces), servers, _prefix)
        return OfferedTreatments({folder: folder for folder in _LISTED_SKILL.findall(system)}, offered)

    def read_turn(self, events: Iterator[Json], offer: OfferedTreatments, log: ClientLog) -> str:
        answer = ""
        for item in (as_dict(event.get("item")) for event in events if event.get("type") == "item.completed"):
            match item.get("type"):
                case "agent_message":
                    answer = as_str(item.get("text")) or answer
                case "mcp_tool_call":
                    log.uses[f"mcp:{item.get('server')}"] += 1
                case "command_execution" if item.get("status") == "declined":
                    log.denied_tools.add("exec_command")
                case "command_execution":
                    # There is no tool for skills: the model reads the file.
                    command = str(item.get("command"))
                    log.uses.update(f"skill:{name}" for name in offer.skills if f"/{name}/SKILL.md" in command)
        return answer


def model_provider(url: str, cloud: Cloud | None) -> tuple[str, Json]:
    """Return the name and the table of the provider that sends Codex's calls to the meter."""
    if cloud and cloud.codex_built_in:
        return cloud.codex_built_in, {"base_url": url}
    table = {"base_url": url, "env_key": "PAIRCOST_METER_KEY", "wire_api": "responses", "supports_websockets": False}
    return "paircost", {"name": cloud.name if cloud else "paircost"} | table  # it knows Azure by this name


def _prefix(server: str) -> str:
    return f"mcp__{re.sub(r'[^A-Za-z0-9_]', '_', server)}__"
