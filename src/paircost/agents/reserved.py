"""The variables and settings that would take a client off the meter, or out of its fresh home."""

import re
from collections.abc import Mapping

from paircost.meter.routes import SUBSCRIPTION_VARIABLE

CLAUDE_CREDENTIAL_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_HOMES = (
    *("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"),
    *("OPENCODE_CONFIG_DIR", "OPENCODE_DB"),
)
_MODES = re.compile(
    r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)|GOOGLE_GENAI_USE_(VERTEXAI|GCA)"
)
CLAUDE_ADDRESS_OR_KEY = re.compile(r"ANTHROPIC_(\w+_)?(BASE_URL|RESOURCE|API_KEY|AUTH_TOKEN)|AWS_BEARER_TOKEN_BEDROCK")
_ROUTES = re.compile(
    rf"PAIRCOST_.*|({_MODES.pattern}).*"
    r"|(ANTHROPIC|OPENAI|GEMINI|GOOGLE_GEMINI)_(.*_)?(BASE_URL|API_BASE|API_KEY|AUTH_TOKEN|UNIX_SOCKET)"
)


def is_reserved(variable: str) -> bool:
    """Return whether paircost alone may set it. That holds for every arm, since a `command` may start any client."""
    return variable in (*_HOMES, SUBSCRIPTION_VARIABLE) or _ROUTES.fullmatch(variable) is not None


def modes_in(variables: Mapping[str, str]) -> list[str]:
    """Return the variables that put a client in another provider's mode."""
    return sorted(name for name, value in variables.items() if _MODES.fullmatch(name) and is_on(value))


def is_on(value: str) -> bool:
    return value.lower() in ("1", "true", "yes", "on")
