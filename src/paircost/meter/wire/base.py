"""What the meter needs to know about one API."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, Literal

from paircost.pricing.tokens import Usage

Json = dict[str, Any]
Vendor = Literal["anthropic", "openai", "gemini"]

_STANDARD_TIERS = frozenset({"standard", "standard_only", "default", "auto", "unspecified", "on_demand"})


class UnreadableUsageError(ValueError):
    """A usage block that cannot be priced as it stands."""


@dataclass(frozen=True)
class Ask:
    """The parts of a request that bound its cost."""

    model: str | None
    tier: str | None
    output_limit: int | None
    choices: int = 1
    hidden_context: bool = False  # the prompt includes something that the provider stores or fetches


class Wire(ABC):
    """Reads one call: `ask` for the request, then `take` for the reply or for each event of its stream."""

    vendor: ClassVar[Vendor]
    endpoint: ClassVar[re.Pattern[str]]
    # Only events in which this matches are parsed. Most of a stream is text, which costs nothing to skip.
    telling: ClassVar[re.Pattern[bytes]]
    # The fields to look for in a reply that is too long to hold.
    reply_keys: ClassVar[tuple[str, ...]]

    def __init__(self, path: str) -> None:
        self.path = path
        self.raw_usage: Json | None = None
        self.model: str | None = None
        self.tier: str | None = None
        self.finished = False  # whether `raw_usage` is the final count
        self.error: Json | None = None

    @abstractmethod
    def ask(self, request: Json) -> Ask: ...

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]: ...

    @abstractmethod
    def starting_parts(self, request: Json) -> dict[str, Any]:
        """A request's `system` prompt, `tools` and `context`."""

    def with_usage_requested(self, request: Json) -> Json | None:
        """The request with usage asked for, where it would otherwise not be sent."""
        return None

    def is_usage_only(self, event: Json) -> bool:
        return False

    def provider_cost(self, raw: Json) -> Decimal | None:
        return None


def count(block: Any, *path: str, required: bool = False) -> int:
    """A token count. One that is absent is 0, unless every usage block must have it."""
    for key in path:
        block = block.get(key) if isinstance(block, dict) else None
    if block is None and not required:
        return 0
    if isinstance(block, float) and block.is_integer():
        block = int(block)
    if type(block) is not int or block < 0:
        raise UnreadableUsageError(f"`{'.'.join(path)}` is not a token count")
    return block


def rest(total: int, *subsets: int) -> int:
    if sum(subsets) > total:
        raise UnreadableUsageError("its parts add up to more than their total")
    return total - sum(subsets)


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def positive(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 1 <= value < 1e12 else None


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def billed_tier(name: str | None) -> str | None:
    return None if name is None or name.lower() in _STANDARD_TIERS else name.lower()
