"""What an arm's `agent` may be. Apart from the schema, so that the command line has the names without pydantic."""

from typing import Literal

ClientName = Literal["claude-code", "codex", "gemini", "opencode", "shell"]
AgentName = Literal[ClientName, "command"]
