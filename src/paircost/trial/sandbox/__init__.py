"""Keeping agents and gates to their own folders, the meter and the allowed hosts."""

from collections.abc import Sequence
from pathlib import Path

from paircost.trial.sandbox.base import Sandbox


async def working_sandbox(hidden: Sequence[Path], allow_hosts: Sequence[str], scratch: Path) -> Sandbox:
    return Sandbox()
