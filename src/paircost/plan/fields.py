"""Kinds of value that several of the plan's tables share."""

import re
import unicodedata
from decimal import Decimal
from typing import Annotated
from urllib.parse import urlsplit

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator

MOST_PAIRS = 100_000

_SECRET_NAME = re.compile(r"(^|[_-])(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|AUTHORIZATION)$", re.IGNORECASE)
_SHORTEST_SECRET = 12


class PlanTable(BaseModel):
    """A table of a plan or a ladder. It is read-only, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def composed(name: str) -> str:
    """Return a name with its accents joined to their letters. macOS writes them apart."""
    return unicodedata.normalize("NFC", name) if any(map(_is_mark, name)) else name


def _is_mark(letter: str) -> bool:
    return unicodedata.category(letter) in ("Mn", "Mc")


def _name(value: str) -> str:
    value = composed(value)
    # Some scripts have marks that join no letter, and `\w` leaves those out.
    letters = value[:1] + "".join("_" if _is_mark(letter) else letter for letter in value[1:])
    if not re.fullmatch(r"\w[\w .+@-]{0,99}", letters):
        raise ValueError("a name is up to 100 letters, digits, spaces and . _ + @ -, and starts with a letter or digit")
    return value


def _text(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be empty")
    if "\0" in value:
        raise ValueError("must not hold a NUL character")
    return value


def _command(value: object) -> str | list[str]:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, list) and value and all(isinstance(word, str) and "\0" not in word for word in value):
        return value
    raise ValueError("must be a shell string, or a list of strings that starts with the program")


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError("must be the name of an environment variable, such as GATEWAY_KEY, never a key itself")
    return value


def _without_secrets(table: dict[str, str]) -> dict[str, str]:
    for name, value in table.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            raise ValueError(
                f"{name} looks like a secret, and a plan is copied into its lock and its results. "
                "Name its variable in `key_env` or an MCP server's `env_from`, or have a `setup` hook give `headers`"
            )
    return table


def upstream_url(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"\s", value):
        raise ValueError("must be an http:// or https:// address")
    if url.username is not None or url.query or url.fragment:
        raise ValueError("must hold no user, password or query. Name the key's variable in `key_env`")
    return value.rstrip("/")


def _patterns(patterns: list[str]) -> list[str]:
    # As a path, "./src" is natural; as a gitignore pattern it would match nothing.
    anchored = [re.sub(r"^(!?)\.(/|$)", r"\1/", pattern.strip()) for pattern in patterns]
    anchored = ["*" if pattern == "/" else pattern for pattern in anchored]
    try:
        GitIgnoreSpec.from_lines(anchored)
    except (ValueError, re.error):
        raise ValueError("must be gitignore patterns, such as src/** or /setup.py") from None
    return anchored


Patterns = Annotated[list[Annotated[str, AfterValidator(_text)]], AfterValidator(_patterns)]
Name = Annotated[str, AfterValidator(_name)]
NameOfAnother = Annotated[str, AfterValidator(composed)]
Text = Annotated[str, AfterValidator(_text)]
Command = Annotated[str | list[str], PlainValidator(_command, json_schema_input_type=str | list[str])]
Variable = Annotated[str, AfterValidator(_variable)]
Environment = Annotated[dict[Variable, str], AfterValidator(_without_secrets)]
Upstream = Annotated[str, AfterValidator(upstream_url)]
Count = Annotated[int, Field(strict=True, ge=0, le=MOST_PAIRS)]
Seconds = Annotated[float, Field(strict=True, gt=0, le=7 * 24 * 3600)]
Dollars = Annotated[Decimal, Field(gt=0, le=10_000_000)]
