"""Amazon Bedrock: its runtime endpoint, and Mantle, which speaks the makers' own APIs."""

import os
import re
from typing import Any

from paircost.meter.clouds.base import Cloud, Outgoing

_KEY_VARIABLE = "AWS_BEARER_TOKEN_BEDROCK"


class Bedrock(Cloud):
    """Sends a Bedrock API key, or signs with botocore."""

    name = "bedrock"
    extra = "aws"
    clients = ("claude-code", "codex")
    own_address = re.compile(
        r"https://(vpce-[\w-]+\.)?bedrock-(runtime|mantle)(-fips)?\.[a-z]+(-[a-z]+)+-\d\.((vpce\.)?amazonaws\.com|api\.aws)"
    )
    model_calls = re.compile(
        r"/model/.+/(invoke|invoke-with-response-stream|converse|converse-stream|count-tokens)"
        r"|(/openai|/anthropic)?(/v1)?/(responses(/compact)?|chat/completions|messages(/count_tokens)?)"
    )
    key_variables = (_KEY_VARIABLE,)
    secret_variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    file_variables = ("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")
    region_variables = ("AWS_REGION", "AWS_DEFAULT_REGION")
    mode_variables = ("CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", "CLAUDE_CODE_SKIP_BEDROCK_AUTH")
    no_address = "Give a `region`, or set AWS_REGION."

    @property
    def on_mantle(self) -> bool:
        # Only the runtime endpoint takes a name such as global.openai.gpt-6.3-astra.
        return self.client == "codex" and bool(self.model) and ".openai." not in self.model

    def address(self) -> str | None:
        if self.on_mantle:
            return self.region and f"https://bedrock-mantle.{self.region}.api.aws"
        return self.region and f"https://bedrock-runtime.{self.region}.amazonaws.com"

    @property
    def base_path(self) -> str:
        return "/openai/v1" if self.client == "codex" else ""

    @property
    def price_region(self) -> str | None:
        in_govcloud = (self.region or "").startswith("us-gov-")
        return "us-gov" if in_govcloud and not self.model.startswith("us-gov.") else None

    @classmethod
    def address_variables(cls) -> tuple[str, ...]:
        return (cls.mode_variables[1], "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")  # the second is for AWS's own SDKs

    def client_variables(self, meter_url: str, key: str) -> dict[str, str]:
        variables = self.claude_code_mode(meter_url) | {"AWS_REGION": self.region or "us-east-1"}
        if self.client == "codex":  # Claude Code, given this, spends calls on trying other models
            return variables | {_KEY_VARIABLE: key}
        variables["ANTHROPIC_AUTH_TOKEN"] = key
        if self.client == "command":  # AWS's SDKs send a bearer token over HTTPS alone, so they are to sign
            variables |= {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "unused"}
        return variables | dict.fromkeys(self.address_variables(), meter_url)

    @property
    def codex_built_in(self) -> str:
        return "amazon-bedrock" if self.on_mantle else "amazon-bedrock-runtime"

    def load_credentials(self) -> Any:
        from botocore.session import Session

        if not self.region:
            raise LookupError(f"a signature needs a region. {self.no_address}")
        # The library reads the variable itself. Given as an argument, a profile would outrank keys in variables.
        profile = self.setting("AWS_PROFILE")
        session = Session(profile=None if profile == os.environ.get("AWS_PROFILE") else profile)
        if (credentials := session.get_credentials()) is None:
            raise LookupError(f"none were found. Sign in as for the AWS CLI, or set {_KEY_VARIABLE}.")
        return credentials

    def sign(self, credentials: Any, request: Outgoing) -> list[str | None]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        current = credentials.get_frozen_credentials()
        covered = {name: value for name, value in request.headers.items() if name.lower().startswith("x-amz")}
        signed = AWSRequest(request.method, request.url, covered, request.body)
        SigV4Auth(current, "bedrock-mantle" if self.on_mantle else "bedrock", self.region).add_auth(signed)
        request.headers.update(signed.headers.items())
        return [current.access_key, current.secret_key, current.token]


class Mantle(Bedrock):
    """Bedrock for a client that can use either endpoint, and is to use Mantle."""

    name = "mantle"
    mode_variables = ("CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "CLAUDE_CODE_SKIP_MANTLE_AUTH")
    on_mantle = True

    @property
    def base_path(self) -> str:
        return "/openai/v1" if self.client == "codex" or self.model.startswith("openai.") else "/anthropic"

    @classmethod
    def address_variables(cls) -> tuple[str, ...]:
        return (cls.mode_variables[1],)
