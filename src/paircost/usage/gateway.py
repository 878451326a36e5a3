"""What a gateway says of a call in its reply's headers. LiteLLM's body keeps the requested model's name and counts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from paircost.util.json_values import as_str

_PREFIX = "x-litellm-"
_MOST_USD = 10**6


@dataclass(frozen=True)
class GatewayStatement:
    """The model that a gateway called and what that cost, or that it answered from its own cache."""

    model: str | None
    cost_usd: Decimal | None  # a stream's headers leave before it is known
    cached: bool


def gateway_statement(headers: Mapping[str, str]) -> GatewayStatement | None:
    """Return what the headers state, if they are a known gateway's."""
    stated = {name.lower().removeprefix(_PREFIX): headers[name] for name in headers if name.lower().startswith(_PREFIX)}
    if not stated:
        return None
    name = stated.get("model-name", "")
    model = None if "*" in name else as_str(name.partition("/")[2] or name)  # it is PROVIDER/MODEL
    return GatewayStatement(model, _cost(stated.get("response-cost", "")), bool(stated.get("cache-key")))


def _cost(text: str) -> Decimal | None:
    with suppress(ValueError):
        if 0 < (usd := float(text)) < _MOST_USD:  # it states 0 for a model whose price it does not know
            return Decimal(f"{usd:.12g}")
    return None
