"""Setting a project up for a real client, and reading what the client sent."""

import json
import os
import sys

from support.mcp import mcp_server
from support.project import CLIENTS, RATES, need_client

MODEL = "claude-opus-5-5"
MCP_SERVER = mcp_server('"MCP_TOOL_FIRED"')


def add_ripgrep(project):
    """opencode needs it, and Codex ships one."""
    for folder in CLIENTS.parent.glob("@openai/codex-*/vendor/*/codex-path"):
        project.env["PATH"] += f"{os.pathsep}{folder}"


def use(project, name, models):
    need_client(name)
    if name == "opencode":
        add_ripgrep(project)
    project.use_client(name, models[0])
    project.plan(design={"pairs": 1}, arms={"new": {"model": models[1]}}, prices=dict.fromkeys(models, RATES))


def requests_of(project):
    """What each arm's trial sent, for a plan of one pair, in which `new` runs first."""
    sessions = {each.trial.sessions[0]: each.trial.arm for each in project.recording().trials}
    sent = dict.fromkeys(sessions.values(), "")
    for call in project.upstream.calls:
        sent[sessions[call.headers["x-claude-code-session-id"]]] += call.body.decode()
    return sent


def write_plugin(project, server_program=sys.executable):
    hook = {"type": "command", "command": "echo HOOK_FIRED"}
    server = {"command": server_program, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}
    project.write("plugin/.claude-plugin/plugin.json", json.dumps({"name": "kit"}))
    project.write("plugin/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy up.\n---\nSKILL_FIRED\n")
    project.write("plugin/hooks/hooks.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    project.write("plugin/.mcp.json", json.dumps({"mcpServers": {"lookup": server}}))
    project.write("plugin/server.py", MCP_SERVER)
    project.plan(arms={"new": {"plugins": ["plugin"]}})
