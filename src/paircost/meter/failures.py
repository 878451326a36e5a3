"""Sorting an upstream's errors by what can be done about them, whether they came as a status or inside a 200."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Literal

import aiohttp

from paircost.meter.keys import without_key
from paircost.meter.routes import Route
from paircost.util.json_values import Json

LONGEST_STATED_WAIT_S = 15 * 60
_BUSY = (429, 503, 529)
_ABOUT_MONEY = re.compile(r"balance(?!r)|billing|budget|credit|funds|payment|spend|insufficient.quota", re.IGNORECASE)
_ABOUT_RATE = re.compile(r"rate[ -]limit|per[ _]?min|try again", re.IGNORECASE)
_DELAY_IN_BODY = re.compile(r'retryDelay\\*"\s*:\s*\\*"(\d{1,9}(?:\.\d+)?)s')  # Google's, perhaps quoted by a gateway
_STATUS_OF_KIND = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "RESOURCE_EXHAUSTED": 429,
    "overloaded_error": 529,
    "insufficient_quota": 402,
    "billing_error": 402,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "throttlingException": 429,
    "serviceUnavailableException": 503,
    "validationException": 400,
}


@dataclass(frozen=True)
class Failure:
    """Why one try at a call got no whole reply.

    `setup` is a key, account or address that cannot work. A `refusal` may be the account's fault or the request's, and
    only a probe can tell. The other two kinds usually pass.
    """

    kind: Literal["setup", "refusal", "rate_limit", "outage"]
    message: str
    status: int | None = None
    retry_after_s: float | None = None
    usage_window: bool = False  # an allowance is used up for longer than a run waits

    @property
    def passing(self) -> bool:
        return self.kind in ("rate_limit", "outage") and not self.usage_window

    @property
    def busy(self) -> bool:
        """Whether the upstream says that load is the cause, and so not the request's content."""
        return self.status in _BUSY

    @property
    def may_be_expiry(self) -> bool:
        """Whether newer credentials might be accepted. AWS answers 403 to old ones."""
        return self.status == 401 or (self.status == 403 and "expired" in self.message)

    @property
    def may_be_misaddressed(self) -> bool:
        """Whether a wrong address could give it. Only a provider says that it is overloaded, or how long to wait."""
        return self.kind == "outage" and self.status != 529 and self.retry_after_s is None


def status_of_event(error: Json) -> int:
    """Return the status that an error event would have had, had it come before the reply began."""
    for field in ("code", "type", "status"):
        kind = str(error.get(field))
        if kind in _STATUS_OF_KIND:
            return _STATUS_OF_KIND[kind]
        if kind in map(str, range(400, 600)):
            return int(kind)
    return 500


def failure_of_reply(route: Route, status: int, body: str, quoted: str, headers: Mapping[str, str]) -> Failure:
    """Classify an error reply. `quoted` is as much of its `body` as a message may hold."""
    answered = f"{route.upstream} answered {status}: {quoted}"
    wait_s = _stated_wait_s(headers, body)
    if headers.get("x-amzn-ErrorType", "").startswith("ServiceQuotaExceeded"):  # a rate limit that Bedrock sends as 400
        return Failure("rate_limit", answered, 429, wait_s)
    # Providers also send a 429 for an empty account. It then gives no wait, and speaks of money and not of a rate.
    cannot_pay = status == 429 and wait_s is None and _ABOUT_MONEY.search(body) and not _ABOUT_RATE.search(body)
    if status in (401, 402) or cannot_pay:
        return Failure("setup", key_refused(route, answered), status)
    if status == 407:
        return _proxy_refusal(route)
    if status < 400:
        moved_to = without_key(headers.get("Location", "another address"), route)
        return Failure("setup", f"{route.upstream} redirects to {moved_to}. Give `upstream` the final address.", status)
    if status == 429:
        used_up = headers.get("anthropic-ratelimit-unified-status") == "rejected"
        return Failure("rate_limit", answered, status, wait_s, used_up or (wait_s or 0) > LONGEST_STATED_WAIT_S)
    if status == 408 or status >= 500:
        return Failure("outage", answered, status, wait_s)
    return Failure("refusal", answered, status)


def failure_to_connect(route: Route, error: BaseException, quoted: str) -> Failure:
    """Classify a try that got no reply at all."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        advice = (
            "If a private authority signed it, put that authority's certificate in the file that SSL_CERT_FILE names. "
            "The meter reads neither NODE_EXTRA_CA_CERTS nor REQUESTS_CA_BUNDLE."
        )
        return Failure("setup", f"{quoted}. {advice}")
    if isinstance(error, aiohttp.ClientHttpProxyError) and error.status == 407:
        return _proxy_refusal(route)
    return Failure("setup" if isinstance(error, aiohttp.InvalidURL) else "outage", quoted)


def key_refused(route: Route, answered: str) -> str:
    if route.cloud and route.signs:
        return f"The credentials for {route.cloud.name} were refused. {answered}"
    key = f"The key in {route.key_variables[0]}" if route.key and route.key_variables else "The call"
    return f"{key} was refused. {answered}"


def _proxy_refusal(route: Route) -> Failure:
    advice = "Check the name and password in HTTPS_PROXY or HTTP_PROXY."
    return Failure("setup", f"The proxy on the way to {route.upstream} answered 407. {advice}", 407)


def _stated_wait_s(headers: Mapping[str, str], body: str) -> float | None:
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["Retry-After"]),
        lambda: parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time(),
        lambda: float(_DELAY_IN_BODY.findall(body)[0]),
    )
    for read in readings:
        with suppress(LookupError, ValueError, OverflowError):
            if isfinite(seconds := read()):  # type: ignore[no-untyped-call]
                return max(seconds, 0.0)
    return None
