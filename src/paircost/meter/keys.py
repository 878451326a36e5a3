"""Putting the real key in the place of a trial's, and keeping it out of what an upstream says.

Providers quote a key that they refuse, and clients log it.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote

from aiohttp import web
from multidict import CIMultiDict

from paircost.meter.http_proxy import proxy_for
from paircost.meter.routes import Route
from paircost.usage.base import Vendor
from paircost.util.loopback import KEY_HEADERS
from paircost.util.secrets import MORE_THAN_A_WORD, SECRET_NAME, hide, spellings_of

# These describe one connection, not the message.
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "host", "content-length", "expect", "proxy-authenticate"}
)
_OF_A_SIGNATURE = ("x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


def for_upstream(request: web.BaseRequest, trial_key: str, route: Route) -> CIMultiDict[str]:
    """Return the client's headers with the real key in place of the trial's, and the tenant's headers added."""
    headers = end_to_end(request.headers)
    used = [name for name in KEY_HEADERS if any(trial_key in value for value in headers.popall(name, []))]
    if route.cloud:  # a client may have signed with a key of its own making
        for name in _OF_A_SIGNATURE:
            headers.popall(name, None)
    for name in used:
        headers.update(_key_header(name, route))
    headers.update(route.headers)
    return headers


def for_own_request(route: Route, api: Vendor) -> dict[str, str]:
    """Return the headers for a request that the meter itself makes."""
    name = {"anthropic": "x-api-key", "openai": "authorization", "gemini": "x-goog-api-key"}[api]
    versions = {"anthropic-version": "2023-06-01"} if api == "anthropic" else {}
    betas = {"anthropic-beta": "oauth-2025-04-20"} if route.subscription else {}
    return {**versions, **betas, **_key_header(name, route), **route.headers}


def _key_header(name: str, route: Route) -> dict[str, str]:
    if route.key is None:
        return {}
    if route.cloud:
        return route.cloud.key_header(route.key_variables[0], route.key)
    return {"Authorization": f"Bearer {route.key}"} if name == "authorization" or route.bearer else {name: route.key}


def path_for_upstream(target: str, trial_key: str, route: Route) -> str:
    return re.sub(rf"(?<=[?&]key=){trial_key}", quote(route.key or "", safe=""), target) if "key=" in target else target


def for_client(upstream_headers: Mapping[str, str], route: Route) -> CIMultiDict[str]:
    """Return the upstream's headers with every secret hidden."""
    return CIMultiDict((name, without_key(value, route)) for name, value in end_to_end(upstream_headers).items())


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Return the headers that a proxy passes on."""
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP)


def without_key(text: str, route: Route) -> str:
    """Return the text with the route's key, its tenant's headers and the proxy's password hidden."""
    proxy = proxy_for(route.upstream)
    return hide(text, (*route.secrets, *route.headers.values(), *(proxy.secrets if proxy else ())))


class KeyMask:
    """Stars out a route's keys in a reply, however it is split. Its length stays the same."""

    def __init__(self, route: Route) -> None:
        # A reply is the model's work, so a tenant's name, or a stand-in key such as "anything", must stay in it.
        keys = (*route.secrets, *(value for name, value in route.headers.items() if SECRET_NAME.search(name)))
        self._keys = [spelling.encode() for spelling in spellings_of(keys) if MORE_THAN_A_WORD.search(spelling)]
        self.held = b""  # an ending that may turn out to be the start of a key
        self.found = False

    def feed(self, data: bytes) -> bytes:
        """Return the bytes that are safe to pass on now, with keys starred out."""
        data = self.held + data
        for key in self._keys:
            if key in data:
                data, self.found = data.replace(key, b"*" * len(key)), True
        if data.endswith(b"\n"):  # as events do, and no key holds one
            self.held = b""
            return data
        safe = min((_start_of_a_cut_key(data, key) for key in self._keys), default=len(data))
        self.held = data[safe:]
        return data[:safe]


def _start_of_a_cut_key(data: bytes, key: bytes) -> int:
    at = max(0, len(data) - len(key) + 1)
    while (at := data.find(key[0], at)) >= 0:
        if key.startswith(data[at:]):
            return at
        at += 1
    return len(data)
