"""How to start each client, and how to read its output."""

from paircost.agents.base import Agent
from paircost.agents.claude_code import ClaudeCode
from paircost.agents.codex import Codex
from paircost.agents.command import AnyCommand
from paircost.agents.gemini import Gemini
from paircost.agents.opencode import OpenCode
from paircost.agents.shell import Shell
from paircost.plan.agent_names import AgentName

AGENTS: dict[AgentName, Agent] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "gemini": Gemini(),
    "opencode": OpenCode(),
    "shell": Shell(),
    "command": AnyCommand(),
}
