"""Hiding secrets in text."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote

_SHORTEST_KEY_HIDDEN = 8  # a local server's stand-in key, such as "x", would match ordinary text
MORE_THAN_A_WORD = re.compile(r".{16}|\d")
SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|credential", re.IGNORECASE)


def hide(text: str, secrets: Iterable[str | None]) -> str:
    for spelling in spellings_of(tuple(secrets)):
        text = text.replace(spelling, "[hidden]")
    return text


@lru_cache(maxsize=256)
def spellings_of(secrets: tuple[str | None, ...]) -> list[str]:
    """Return each secret, with and without a scheme such as `Bearer`, as text, JSON and a URL would hold it."""
    spellings = set()
    for whole in filter(None, secrets):
        for secret in (whole, whole.rpartition(" ")[2]):
            if len(secret) >= _SHORTEST_KEY_HIDDEN:
                escaped = json.dumps(secret)[1:-1]
                spellings |= {secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe="")}
    return sorted(spellings, key=len, reverse=True)
