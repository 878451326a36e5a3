"""The variables in Claude Code's settings, which outrank any that it is started with."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from paircost.agents.project import settings_in
from paircost.agents.reserved import CLAUDE_ADDRESS_OR_KEY, modes_in
from paircost.errors import BadInputError
from paircost.util.json_values import Json, as_dict

MANAGED_FOLDER = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


def variables_in(source: Path | Json, advice: str = "Export it in your shell instead.") -> dict[str, str]:
    """Return the variables of a settings file or table. Raise if one is an address or a key."""
    if isinstance(source, Path) and not os.access(source, os.R_OK):
        return {}
    named, settings = (source, settings_in(source)) if isinstance(source, Path) else ("--settings", source)
    variables = {name: str(value) for name, value in as_dict(settings.get("env")).items()}
    for name in filter(variables.get, filter(CLAUDE_ADDRESS_OR_KEY.fullmatch, variables)):
        raise BadInputError(f"{named} sets {name}, which would outrank the meter's. {advice}")
    return variables


def managed_variables(allowed_modes: Collection[str]) -> dict[str, str]:
    """Return those that an organisation sets for the machine. Raise if they would take the client off the meter."""
    variables: dict[str, str] = {}
    for path in (MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))):
        variables |= variables_in(path, "Claude Code cannot be metered on this machine.")
    if mode := next((name for name in modes_in(variables) if name not in allowed_modes), None):
        raise BadInputError(
            f"The managed settings in {MANAGED_FOLDER} set {mode}, so calls would pass the meter by. If it is a cloud "
            "that paircost knows, name it as the `provider`."
        )
    return variables
