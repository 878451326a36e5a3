"""The prices of one run."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal

from paircost.pricing.card import NoPriceError, PriceCard
from paircost.pricing.tokens import Usage

_SNAPSHOT_SUFFIX = re.compile(r"([-@]20\d{6}|-20\d\d-\d\d-\d\d|-latest)$")
_ROUTING_SUFFIX = re.compile(r"(:(latest|free|nitro|floor|online)|\.gguf|-preview(-\d\d-\d+)?)$")
# Claude Code's long window and Gemini CLI's tool variant, neither of which changes the model or its prices.
_CLIENT_SUFFIX = re.compile(r"(\[\d+[mMkK]\]|-customtools)$")
# Such as us.anthropic.claude-haiku-4-5-20251001-v1:0, perhaps at the end of an ARN.
BEDROCK_NAME = re.compile(
    r"(?:arn:[^/]*/)?(?P<area>(?:global|us|us-gov|eu|jp|au|apac|ca|in)\.)?"
    r"(?P<maker>(?:ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(?:ai)?|nvidia|openai|qwen"
    r"|writer|xai|zai)\.)(?!gguf)(?P<model>[a-z][\w.-]*?)(?P<version>-v\d+(?::\d+)?|-\d+:\d+)?"
)
# Claude Code's own names, which its version turns into a model.
CLAUDE_ALIASES = {
    **{family: f"claude-{family}-" for family in ("opus", "sonnet", "haiku", "fable")},
    "opusplan": "claude-(opus|sonnet)-",
    "default": "claude-",
    "best": "claude-",
}


def without_client_suffix(model: str) -> str:
    return _CLIENT_SUFFIX.sub("", model)


def undated(model: str) -> str:
    """Return a model's name without the date of its snapshot, which replies add and requests often leave out."""
    return _SNAPSHOT_SUFFIX.sub("", without_client_suffix(model))


def makers_name(model: str) -> str:
    """Return a Bedrock name as the model's maker spells it, and any other name as it is."""
    named = BEDROCK_NAME.fullmatch(model)
    return named["model"] if named else model


def stands_for(declared: str, asked: str) -> bool:
    """Return whether a client that was given the `declared` model is using it when it asks for this one."""
    declared, asked = undated(declared), without_client_suffix(asked)
    if family := CLAUDE_ALIASES.get(declared):
        return asked == declared or re.match(family, makers_name(asked)) is not None
    return declared in (undated(asked), undated(makers_name(asked)))


def name_to_price(served: str, requested: str) -> str:
    """Return the requested name, where a reply's differs from it only by a snapshot's date or a provider's prefix."""
    given, asked = served.rpartition("/")[2], makers_name(requested).rpartition("/")[2]
    if given in (asked, undated(asked)) or undated(given) == asked.removesuffix("-latest"):
        return requested
    if "@" in asked and given == asked.replace("@", "-"):  # Vertex's spelling of a snapshot
        return requested
    # Bedrock's replies give the maker's name, and only the request's says where it ran.
    if BEDROCK_NAME.fullmatch(served) is None and not served.startswith("arn:"):
        if named := BEDROCK_NAME.fullmatch(requested):
            return requested if same_name(asked, served) else f"{named['area'] or ''}{named['maker']}{served}"
        if requested.startswith("arn:"):  # an account's own profile, whose price the user has stated
            return requested
    return served


def same_name(requested: str, served: str) -> bool:
    """Return whether two names are spellings of one model, such as claude-sonnet-4.5 and claude-4-5-sonnet-20250929."""

    def parts(name: str) -> tuple[set[str], list[str]]:
        bare = _ROUTING_SUFFIX.sub("", undated(name.lower().rpartition("/")[2]))
        return set(re.findall(r"[^\W\d_]+", bare)), [number for number in re.findall(r"\d+", bare) if number != "0"]

    (asked_words, asked_numbers), (given_words, given_numbers) = parts(requested), parts(served)
    any_version = requested.endswith("-latest") and not asked_numbers
    return asked_words == given_words and (any_version or asked_numbers == given_numbers)


class PriceBook:
    """Fixed cards, with `look_up` for a model that they do not name. A card once used never changes."""

    def __init__(
        self, cards: Mapping[str, PriceCard], look_up: Callable[[str], PriceCard | None] = lambda _model: None
    ) -> None:
        self._cards = {without_client_suffix(name): card for name, card in cards.items()} | dict(cards)
        self._looked_up: dict[str, PriceCard] = {}
        self._look_up = look_up

    def card(self, model: str) -> PriceCard:
        model = model if model in self._cards else without_client_suffix(model)
        card = self._cards.get(model) or self._cards.get(undated(model)) or self._looked_up.get(model)
        if card is None:
            card = self._look_up(model)
            if card is None:
                raise NoPriceError(model)
            self._looked_up[model] = card
        return card

    def itemise(self, usage: Usage) -> dict[str, Decimal]:
        return self.card(usage.model).itemise(usage)

    def cost(self, usages: Iterable[Usage]) -> Decimal:
        return sum((usd for usage in usages for usd in self.itemise(usage).values()), Decimal(0))
