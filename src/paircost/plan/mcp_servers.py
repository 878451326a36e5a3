"""An arm's MCP servers, and the variables that hold their secrets."""

import re
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, model_validator

from paircost.plan.fields import Environment, PlanTable, Text, Variable
from paircost.util.secrets import SECRET_NAME


def _address(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"\s", value):
        raise ValueError("must be an http:// or https:// address")
    if url.username is not None or any(SECRET_NAME.search(name) for name, _value in parse_qsl(url.query)):
        raise ValueError("must hold no user, password or key, since a plan is stored. Use `headers_env`")
    return value


def _header(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", value):
        raise ValueError("must be the name of an HTTP header")
    return value


class McpServer(PlanTable):
    """One of an arm's MCP servers: the command that starts it, or its address."""

    command: Text | None = None
    args: list[str] = []
    env: Environment = {}
    env_from: dict[Variable, Variable] = {}  # for each secret that it needs, the user's variable that holds it
    url: Annotated[str, AfterValidator(_address)] | None = None
    headers_env: dict[Annotated[str, AfterValidator(_header)], Variable] = {}

    @property
    def secret_variables(self) -> list[str]:
        return [*self.env_from.values(), *self.headers_env.values()]

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        if self.command and self.command.startswith(("http://", "https://")):
            raise ValueError("an address goes in `url`, not in `command`")
        if self.url and (self.args or self.env or self.env_from):
            raise ValueError("`args`, `env` and `env_from` belong to a `command`. With a `url`, use `headers_env`")
        if self.command and self.headers_env:
            raise ValueError("`headers_env` belongs to a `url`. With a `command`, use `env_from`")
        return self
