"""Starting Claude Code, in print mode."""

import json
import os
import shutil
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from paircost.agents.base import Agent, ClientLog, Launch, LaunchContext, plugin_name
from paircost.agents.claude_log import JobsAfterAnswer, read_log
from paircost.agents.claude_project import (
    LAYOUT,
    SETTINGS_FILES,
    ProjectSettings,
    project_settings,
    without_folders_above,
)
from paircost.agents.environment import meter_variables
from paircost.agents.hooks import (
    MARKER_SETTINGS,
    PROJECT,
    SETTINGS,
    HookProof,
    folder_variables,
    hooks_in,
    hooks_of_plugin,
)
from paircost.agents.project import text_of
from paircost.agents.reserved import CLAUDE_CREDENTIAL_SETTINGS
from paircost.plan.client_settings import merged
from paircost.rehearsal.script import ToolCall
from paircost.util.json_values import Json, as_dict

_CONFIG_FOLDER = ".claude"
_SERVERS_FILE = "paircost-mcp.json"


class ClaudeCode(Agent):
    """Runs `claude -p` with a fresh configuration folder."""

    program = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    vendor = "anthropic"
    accepts = frozenset({"effort", "cache_ttl", "args", "plugins", "mcp_servers", "skills", "instructions", "settings"})
    efforts = ("low", "medium", "high", "xhigh", "max")  # on any other, the client warns and uses its default
    layout = LAYOUT
    sample_steps = (  # with the tools that hooks most often watch
        *Agent.sample_steps,
        ToolCall("Write", {"file_path": "paircost-check.txt", "content": "one\n"}),
        ToolCall("Read", {"file_path": "paircost-check.txt"}),
        ToolCall("Edit", {"file_path": "paircost-check.txt", "old_string": "one", "new_string": "two"}),
    )
    refused_settings = (*CLAUDE_CREDENTIAL_SETTINGS, "enabledPlugins")

    def cache_ttl(self, context: LaunchContext) -> str:
        """Return the cache lifetime to pin. Unpinned, it would change if a subscription ran into credits."""
        return context.resolved.arm.cache_ttl or ("1h" if context.session.routes["anthropic"].subscription else "5m")

    def prepare(self, context: LaunchContext) -> None:
        resolved, config = context.resolved, context.home / _CONFIG_FOLDER
        config.mkdir()
        for skill in resolved.skills:
            shutil.copytree(skill, config / "skills" / skill.name)
        memory = [resolved.instruction_text]
        own_files = [context.workspace / name for name in ("CLAUDE.md", ".claude/CLAUDE.md")]
        agents_file = context.workspace / "AGENTS.md"
        if not resolved.arm.load_project and agents_file.is_file() and not any(map(Path.exists, own_files)):
            # The client falls back on AGENTS.md in a project, but not in a folder added with --add-dir.
            memory.append(text_of(agents_file))
        if any(memory):
            (config / "CLAUDE.md").write_text("\n\n".join(filter(None, memory)), encoding="utf-8")
        if servers := context.mcp_servers():  # in a file, since anyone can read a process's arguments
            listed = {name: server | ({"type": "http"} if "url" in server else {}) for name, server in servers.items()}
            (config / _SERVERS_FILE).write_text(json.dumps({"mcpServers": listed}), encoding="utf-8")
        project = project_settings(context.workspace) if resolved.arm.load_project else None
        context.kept["project"], context.kept["hooks"] = project, _hook_proof(context, project.data if project else {})

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        resolved = context.resolved
        arm = resolved.arm
        env = {
            "CLAUDE_CONFIG_DIR": str(context.home / _CONFIG_FOLDER),
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # its path would make every system prompt different
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "300000",  # until each server has connected, or met its own time limit
            "CLAUDE_CODE_PROMPT_CACHE_TTL": self.cache_ttl(context),
            "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL": arm.cache_ttl or "5m",
        }
        if os.geteuid() == 0:
            env["IS_SANDBOX"] = "1"  # or the client refuses to skip its permission prompts as root
        argv = [*resolved.program, "-p", "--output-format", "stream-json", "--verbose", "--model", str(arm.model)]
        argv += ["--permission-mode", "bypassPermissions"]
        if arm.load_project:
            argv += ["--setting-sources", "user,project,local"]  # "user" is the fresh configuration folder
        else:  # adding the workspace as a folder brings its instructions alone
            argv += ["--setting-sources", "user", "--add-dir", str(context.workspace)]
            env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        argv += ["--settings", json.dumps(_settings(context, env))]
        env["ENABLE_TOOL_SEARCH"] = "true"  # some versions turn it off behind any proxy, and send 20 KB more
        if arm.effort:
            argv += ["--effort", arm.effort]
        if resolved.plugins or resolved.settings or context.kept["hooks"].hooks:
            argv.append("--include-hook-events")
        for plugin in resolved.plugins:
            argv += ["--plugin-dir", str(plugin)]
        if resolved.mcp_servers:
            argv.append(f"--mcp-config={context.home / _CONFIG_FOLDER / _SERVERS_FILE}")
        if session_id:
            argv += ["--resume", session_id]
        return Launch([*argv, *arm.args], env, stdin=prompt)

    def lingering(self, output: Path) -> JobsAfterAnswer:
        return JobsAfterAnswer(output)

    def read(self, context: LaunchContext, outputs: Sequence[Path]) -> ClientLog:
        hooks: HookProof | None = deepcopy(context.kept.get("hooks"))  # the outputs are read again after each prompt
        log = read_log(outputs, hooks, context.home)
        if project := context.kept.get("project"):
            log.project_left_out = project.left_out
            if log.denied_tools and as_dict(project.data.get("permissions")).get("disableBypassPermissionsMode"):
                log.load_faults.append(
                    "the fixture's `disableBypassPermissionsMode` makes the client ask for permission, and nobody is "
                    "there to give it. Allow the tools in each arm's `settings`"
                )
        return log


def _settings(context: LaunchContext, env: dict[str, str]) -> Json:
    """Return the settings that outrank all others: the arm's own, and those that keep the client on the meter."""
    resolved, settings = context.resolved, Json()
    project: ProjectSettings | None = context.kept["project"]
    if project:
        trial_env = env | resolved.arm.env | meter_variables(context.meter_url, context.session)
        if resolved.arm.effort:  # this variable outranks the flag
            trial_env["CLAUDE_CODE_EFFORT_LEVEL"] = resolved.arm.effort
        if resolved.arm.cache_ttl:
            trial_env |= dict.fromkeys(("FORCE_PROMPT_CACHING_5M", "ENABLE_PROMPT_CACHING_1H"), "")
        own_parts = context.project.parts | {f"skill:{skill.name}" for skill in resolved.skills}
        settings = merged(project.overrides(trial_env), without_folders_above(context.workspace, own_parts))
    settings = merged(settings, resolved.settings)
    if context.kept["hooks"].marked:
        settings = merged(settings, MARKER_SETTINGS)
    return merged(settings, {"env": {"ANTHROPIC_BASE_URL": context.meter_url}})


def _hook_proof(context: LaunchContext, project: Json) -> HookProof:
    resolved = context.resolved
    variables = folder_variables(context.home, context.workspace)
    if resolved.settings.get("disableAllHooks") or "--bare" in resolved.arm.args:
        return HookProof()
    hooks = list(hooks_in(resolved.settings, SETTINGS, variables))
    for plugin in resolved.plugins:
        hooks += hooks_of_plugin(plugin, f"plugin:{plugin_name(plugin)}", variables)
    if (project | resolved.settings).get("disableAllHooks"):
        return HookProof(hooks, turned_off=True)
    hooks += hooks_in(project, PROJECT, variables)
    laid_over = any(resolved.overlay and (resolved.overlay / name).exists() for name in SETTINGS_FILES)
    return HookProof(hooks, marked=bool(resolved.settings), project_is_treatment=laid_over)
