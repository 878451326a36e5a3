"""What an upstream's error means for a trial, whether it came as a status or as an event inside a 200."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from math import isfinite

from paircost.meter.line import Stop
from paircost.meter.masking import without_key
from paircost.meter.routes import Route
from paircost.meter.wire.base import Json

# Providers send these with 400 or 429, yet they say nothing about the arm, and waiting does not help.
_KEY_CANNOT_PAY = ("insufficient_quota", "API_KEY_INVALID", "credit balance is too low", "specified API usage limits")
_LONGEST_RATE_WAIT_S = 15 * 60
_STATUS_OF_KIND = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "RESOURCE_EXHAUSTED": 429,
    "insufficient_quota": 402,
    "billing_error": 402,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
}


def status_of_event(error: Json) -> int:
    """The status that an error event would have had, had it come before the reply began."""
    for field in ("code", "type", "status"):
        kind = str(error.get(field))
        if kind in _STATUS_OF_KIND:
            return _STATUS_OF_KIND[kind]
        if kind in map(str, range(400, 600)):
            return int(kind)
    return 500


def stop_for(route: Route, status: int, said: str, headers: Mapping[str, str]) -> Stop | None:
    answered = f"{route.upstream} answered {status}: {said}"
    if status in (401, 402, 403) or any(sign in said for sign in _KEY_CANNOT_PAY):
        key = f"The key in {route.key_variables[0]}" if route.key and route.key_variables else "The call"
        return Stop("refused", f"{key} was refused. {answered}")
    if status < 400:
        moved_to = without_key(headers.get("Location", "another address"), route)
        return Stop("refused", f"{route.upstream} redirects to {moved_to}. Give `upstream` the final address.")
    if status != 429:
        return None
    wait_s = _retry_after_s(headers.get("Retry-After"))
    used_up = headers.get("anthropic-ratelimit-unified-status") == "rejected"
    return Stop("rate_limited", answered, wait_s, used_up or (wait_s or 0) > _LONGEST_RATE_WAIT_S)


def _retry_after_s(header: str | None) -> float | None:
    if header is not None:
        for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
            with suppress(ValueError, OverflowError):
                if isfinite(seconds := read(header)):
                    return max(seconds, 0)
    return None
