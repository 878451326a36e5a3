"""Where a trial's calls go, and with which real key."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from paircost.errors import BadInputError
from paircost.meter.clouds.base import Cloud, CredentialsError
from paircost.pricing.library import provider_at
from paircost.usage.base import DEFAULT_UPSTREAMS, Vendor
from paircost.util.logs import hide_in_log

SUBSCRIPTION_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
SUBSCRIPTION_PREFIX = "sk-ant-oat01-"

DEFAULT_KEY_VARIABLES: dict[Vendor, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", SUBSCRIPTION_VARIABLE, "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
_MAKERS: dict[Vendor, str] = {"anthropic": "claude-", "openai": r"gpt-|o\d", "gemini": "gemini-"}


@dataclass(frozen=True)
class Route:
    """An upstream's address, with the real key or the cloud account, and the tenant's headers to send there."""

    upstream: str
    key: str | None = field(default=None, repr=False)
    key_variables: tuple[str, ...] = ()  # where the key came from or, with none, where it was looked for
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cloud: Cloud | None = None
    signs: bool = False  # the cloud's library gives the credentials, in place of a key

    def __post_init__(self) -> None:
        hide_in_log(*self.headers.values())

    @property
    def subscription(self) -> bool:
        from_its_variable = self.key_variables == (SUBSCRIPTION_VARIABLE,)
        return self.key is not None and (self.key.startswith("sk-ant-oat") or from_its_variable)

    @property
    def bearer(self) -> bool:
        """Whether Anthropic's clients would send this key as a bearer token."""
        return self.subscription or self.key_variables == ("ANTHROPIC_AUTH_TOKEN",)

    @property
    def lacks_key(self) -> bool:
        """Whether a key is needed and missing. A server on this machine may need none."""
        return self.key is None and not self.signs and not is_local(self.upstream)

    @property
    def secrets(self) -> tuple[str | None, ...]:
        """Its key, or the cloud's credentials that have been used on it."""
        return (self.key, *(self.cloud.secrets if self.cloud else ()))

    @property
    def remedy(self) -> str:
        """What to do about a missing key."""
        if self.key_variables:
            return f"Set {' or '.join(self.key_variables)}."
        return "It is no provider that paircost knows, so name its key's variable with `key_env` or --key-env."

    @property
    def versioned(self) -> bool:
        """Whether the upstream already ends in the API's version, as OpenAI-style base addresses do."""
        return re.search(r"/v\d\w*(/openai)?$", self.upstream) is not None

    def url(self, path_and_query: str) -> str:
        if self.upstream.endswith("/v1") and path_and_query.startswith("/v1/"):
            return self.upstream.removesuffix("/v1") + path_and_query
        return self.upstream + path_and_query


# By vendor, for each API. A key such as "/bedrock" is a route for the paths that start with it, whatever their API.
Routes = Mapping[str, Route]


def maker_of(model: str | None) -> Vendor | None:
    """Return the vendor that a model's name points to, if any."""
    return next((vendor for vendor, prefix in _MAKERS.items() if re.match(prefix, model or "")), None)


def find_routes(
    environment: Mapping[str, str], upstream: str | None, key_env: str | None, provider: Vendor | None
) -> Routes:
    """Return a route for each API. With no known `provider`, each API's own maker is taken to be it."""
    return {api: _route(environment, upstream, key_env, provider or api) for api in DEFAULT_UPSTREAMS}


def cloud_route(cloud: Cloud, upstream: str | None, key_env: str | None, *, trusted: bool = False) -> Route:
    """Return the route to a cloud. Its credentials go to another remote `upstream` only if that is `trusted`."""
    address = (upstream or cloud.address() or "").rstrip("/")
    parts = urlsplit(address)
    own = cloud.own_address.fullmatch(f"{parts.scheme}://{parts.hostname}")
    if address and not parts.path and (own or not trusted):
        address += cloud.base_path
    may_sign = bool(own or trusted or upstream is None or is_local(address))
    variables = (key_env,) if key_env else cloud.key_variables if may_sign else ()
    route = _with_key(cloud.environment, address, variables)
    return replace(route, cloud=cloud, signs=may_sign and not key_env and route.key is None)


def check_cloud(route: Route) -> None:
    """Raise if a route to a cloud lacks an address or credentials."""
    assert route.cloud is not None
    if not re.match(r"https?://[^/\s@]+(/\S*)?$", route.upstream):
        raise CredentialsError(f"There is no http(s) address for {route.cloud.name}. {route.cloud.no_address}")
    if route.lacks_key and not route.key_variables:
        raise CredentialsError(
            f"{route.upstream} is not an address of {route.cloud.name}, so it gets none of that cloud's credentials. "
            "Name the variable that holds its key in `key_env` or --key-env."
        )
    route.cloud.check(signs=route.signs)


def is_local(upstream: str) -> bool:
    host = urlsplit(upstream).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _route(environment: Mapping[str, str], upstream: str | None, key_env: str | None, provider: Vendor) -> Route:
    variables = (key_env,) if key_env else _usual_variables(upstream, provider)
    return _with_key(environment, upstream or DEFAULT_UPSTREAMS[provider], variables)


def _with_key(environment: Mapping[str, str], upstream: str, variables: tuple[str, ...]) -> Route:
    for variable in variables:
        if key := environment.get(variable, "").strip():
            if not re.fullmatch(r"[ -~]+", key):
                raise BadInputError(f"{variable} holds a line break or another character that no key has.")
            hide_in_log(key)
            return Route(upstream, key, (variable,))
    return Route(upstream, None, variables)


def _usual_variables(upstream: str | None, provider: Vendor) -> tuple[str, ...]:
    """Return the variables that may hold the upstream's key when the user names none."""
    if upstream is None or is_local(upstream):
        return DEFAULT_KEY_VARIABLES[provider]
    for vendor, own_api in DEFAULT_UPSTREAMS.items():
        if urlsplit(upstream).hostname == urlsplit(own_api).hostname:
            return DEFAULT_KEY_VARIABLES[vendor]
    # One provider's key must never go to another just because both speak the same API.
    other = provider_at(upstream)
    return (f"{re.sub('[^A-Z0-9]', '', other.id.upper())}_API_KEY",) if other else ()
