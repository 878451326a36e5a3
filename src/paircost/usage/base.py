"""What the meter needs to know about one API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, Literal

from paircost.pricing.tokens import Usage
from paircost.usage.gateway import GatewayStatement
from paircost.util.json_values import Json, as_dict

Vendor = Literal["anthropic", "openai", "gemini"]
DEFAULT_UPSTREAMS: dict[Vendor, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}

_MOST_TOKENS = 10**12
_ESCAPE = re.compile(rb"\\(?:u....|.)")
_TICKS_IN_A_DOLLAR = 10**10
_STANDARD_TIERS = frozenset({"standard", "standard_only", "default", "auto", "unspecified", "on_demand"})


class UnreadableUsageError(ValueError):
    """A usage block that cannot be priced as it stands."""


@dataclass(frozen=True)
class RequestLimits:
    """The parts of a request that bound its cost."""

    model: str | None
    tier: str | None
    output_limit: int | None
    choices: int = 1
    hidden_context: bool = False  # the prompt includes something that the provider stores
    region: str | None = None
    continues: str | None = None  # the id of a reply whose conversation the provider puts before the prompt


class UsageReader(ABC):
    """Reads one call: `limits` for the request, then `on_event` for the reply or each event of its stream."""

    vendor: ClassVar[Vendor]
    endpoint: ClassVar[re.Pattern[str]]
    # Only events in which this matches are parsed. Most of a stream is text, which costs nothing to skip.
    usage_event_pattern: ClassVar[re.Pattern[bytes]]
    # This shows that the model has begun to write, so that an error after it may still be billed.
    output_sign: ClassVar[re.Pattern[bytes]]
    # Its group is a piece of the model's own text, thinking or tool call.
    written_text: ClassVar[re.Pattern[bytes]]
    # The fields to look for in a reply that is too long to hold.
    reply_keys: ClassVar[tuple[str, ...]]

    def __init__(self, path: str, request: Json) -> None:
        self.path = path
        self.request = request
        self.headers: Mapping[str, str] = {}  # the request's
        self.account_region: str | None = None  # a price region that only the route shows
        self.raw_usage: Json | None = None
        self.reply_id: str | None = None
        self.model: str | None = None
        self.tier: str | None = None
        self.finished = False  # whether `raw_usage` is the final count
        self.counts_refused = False  # they cannot be true of the bytes sent and received
        self.began_output = False
        self.finish_reason: str | None = None  # in the API's own words
        self.gateway: GatewayStatement | None = None
        self.reply_bytes = 0
        self.reply_sample = bytearray()  # how the reply begins
        self.error: Json | None = None
        self.unpriced: str | None = None  # something billed that no price card can hold

    @classmethod
    def reads(cls, path: str, request: Json) -> bool:
        return cls.endpoint.search(path) is not None

    def model_in_path(self) -> str | None:
        """Return the model, for an API whose `endpoint` has it as a group."""
        named = self.endpoint.search(self.path)
        return named[1] if named else None

    def region(self) -> str | None:
        """Return the price region that the call's address sets, which outranks any that its bodies name."""
        return self.account_region

    def on_headers(self, headers: Mapping[str, str]) -> None:  # noqa: B027
        """Take the headers of a successful reply."""

    @abstractmethod
    def limits(self) -> RequestLimits: ...

    @abstractmethod
    def on_event(self, event: Json) -> None: ...

    @abstractmethod
    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]: ...

    @abstractmethod
    def starting_parts(self) -> dict[str, Any]:
        """Return a request's `system` prompt, `tools` and `context`."""

    @abstractmethod
    def with_only_prompt(self, prompt: str) -> Json:
        """Return the request with this one message in place of its conversation."""

    def output_length(self) -> int:
        """Return about how many characters the model wrote. Few calls need this, so a sample is scaled up."""
        sample = bytes(self.reply_sample)
        written = sum(len(_ESCAPE.sub(b"x", found)) for found in self.written_text.findall(sample))
        return written * self.reply_bytes // len(sample) if sample else 0

    def with_usage_requested(self, body: bytes) -> bytes | None:
        """Return the request's body with usage asked for, where it would otherwise not be sent."""
        return None

    def is_usage_only(self, event: Json) -> bool:
        return False


def strings_under(keys: str) -> re.Pattern[bytes]:
    """Return a pattern for the JSON strings under these keys, given as `a|b`. The last may be cut short."""
    return re.compile(rb'(?<!\\)"(?:%b)"\s*:\s*"((?:[^"\\]+|\\.)*+)' % keys.encode())


def stated_cost(raw: Json) -> Decimal | None:
    """Return the charge that a reply states, in whichever API's shape, as OpenRouter's and xAI's do."""
    if raw.get("cost_in_usd_ticks") is not None:
        ticks = raw["cost_in_usd_ticks"]
        if type(ticks) is not int or not 0 <= ticks < 10**6 * _TICKS_IN_A_DOLLAR:
            raise UnreadableUsageError("`cost_in_usd_ticks` is not a cost")
        return Decimal(ticks) / _TICKS_IN_A_DOLLAR
    # Other gateways write 0 for a model whose price they do not know.
    if not isinstance(raw.get("cost"), int | float) or (raw["cost"] == 0 and "is_byok" not in raw):
        return None
    charges = [raw["cost"]]
    if raw.get("is_byok"):  # `cost` is then only OpenRouter's fee
        charges.append(as_dict(raw.get("cost_details")).get("upstream_inference_cost"))
    if not all(type(charge) in (int, float) and 0 <= charge < 1e6 for charge in charges):
        raise UnreadableUsageError("its cost fields do not give a whole cost")
    return sum((Decimal(str(charge)) for charge in charges), Decimal(0))


def token_count(block: Any, *path: str, required: bool = False) -> int:
    """Return the token count at a path of keys. One that is absent is 0, unless it is `required`."""
    for key in path:
        block = block.get(key) if isinstance(block, dict) else None
    if block is None and not required:
        return 0
    if isinstance(block, float) and block.is_integer():
        block = int(block)
    if type(block) is not int or not 0 <= block < _MOST_TOKENS:
        raise UnreadableUsageError(f"`{'.'.join(path)}` is not a token count")
    return block


def remainder(total: int, *subsets: int) -> int:
    """Return a total less the counts that it includes."""
    if sum(subsets) > total:
        raise UnreadableUsageError("its parts add up to more than their total")
    return total - sum(subsets)


def positive(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 1 <= value < _MOST_TOKENS else None


def billed_tier(name: str | None) -> str | None:
    """Return a tier's name as price cards spell it, or None for the standard tier."""
    return None if name is None or name.lower() in _STANDARD_TIERS else name.lower()
