"""How to read a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class SourceOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # our name for a column, and the table's
    prices: Path | None = None  # a TOML file with [prices.MODEL] tables
    model: str | None = None  # for pricing rows that name no model
    input_share: float | None = None  # for pricing rows that give only total tokens
    needs_cost: bool = True  # false where only tokens, turns or time are compared
