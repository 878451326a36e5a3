"""How to start each client, and how to read its output."""

from paircost.agents.base import Agent
from paircost.agents.claude_code import ClaudeCode
from paircost.agents.command import AnyCommand
from paircost.agents.shell import Shell

AGENTS: dict[str, Agent] = {
    "claude-code": ClaudeCode(),
    "shell": Shell(),
    "command": AnyCommand(),
}
