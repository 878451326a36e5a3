"""The variables and settings that would take a client off the meter, or out of its fresh home."""

import re

from paircost.meter.routes import SUBSCRIPTION_VARIABLE

CLAUDE_CREDENTIAL_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_HOMES = (
    *("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"),
    *("OPENCODE_CONFIG_DIR", "OPENCODE_DB"),
)
_ROUTES = re.compile(
    r"PAIRCOST_.*|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_).*|GOOGLE_GENAI_USE_(VERTEXAI|GCA)"
    r"|(ANTHROPIC|OPENAI|GEMINI|GOOGLE_GEMINI)_(.*_)?(BASE_URL|API_BASE|API_KEY|AUTH_TOKEN|UNIX_SOCKET)"
)


def is_reserved(variable: str) -> bool:
    """Return whether paircost alone may set it. That holds for every arm, since a `command` may start any client."""
    return variable in (*_HOMES, SUBSCRIPTION_VARIABLE) or _ROUTES.fullmatch(variable) is not None
