"""Microsoft's cloud: Claude on Foundry, and Azure OpenAI."""

import logging
import re
from typing import Any

from paircost.meter.clouds.base import Cloud, Outgoing

_SCOPE = "https://ai.azure.com/.default"
_DATA_ZONES = ("us", "eu")


class _Microsoft(Cloud):
    """Sends the resource's key, or an Entra token that azure-identity finds and renews."""

    extra = "azure"
    own_address = re.compile(r"https://[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us)")
    secret_variables = ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD")
    file_variables = ("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE")

    @property
    def price_region(self) -> str | None:
        # The deployment's type sets the price, and the resource's own location does not.
        return f"azure-{self.region}" if self.region in _DATA_ZONES else None

    def load_credentials(self) -> Any:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        logging.getLogger("azure.identity").addHandler(logging.NullHandler())  # or it prints each error as well
        return get_bearer_token_provider(DefaultAzureCredential(), _SCOPE)

    def sign(self, credentials: Any, request: Outgoing) -> list[str | None]:
        token: str = credentials()
        request.headers["Authorization"] = f"Bearer {token}"
        return [token]


class Foundry(_Microsoft):
    """Anthropic's API, at a Foundry resource."""

    name = "foundry"
    clients = ("claude-code",)
    model_calls = re.compile(r"/v1/messages(/count_tokens)?")
    key_variables = ("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
    mode_variables = ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH")
    no_address = "Give its address in `upstream`, or set ANTHROPIC_FOUNDRY_RESOURCE."
    base_path = "/anthropic"

    def address(self) -> str | None:
        resource = self.setting("ANTHROPIC_FOUNDRY_RESOURCE")
        return self.setting("ANTHROPIC_FOUNDRY_BASE_URL") or (resource and f"https://{resource}.services.ai.azure.com")

    def client_variables(self, meter_url: str, key: str) -> dict[str, str]:
        use, address, _skip_sign_in = self.mode_variables
        variables = {use: "1", address: meter_url, "ANTHROPIC_FOUNDRY_API_KEY": key}
        # This outranks a project's own setting, which the client would refuse beside an address.
        return variables | ({"ANTHROPIC_FOUNDRY_RESOURCE": ""} if self.client == "claude-code" else {})

    def key_header(self, variable: str, key: str) -> dict[str, str]:
        return super().key_header(variable, key) if variable.endswith("_TOKEN") else {"x-api-key": key}


class AzureOpenAI(_Microsoft):
    """OpenAI's API, at an Azure resource."""

    name = "azure"
    clients = ("codex",)
    model_calls = re.compile(r"(/v1)?/(responses(/compact)?|chat/completions|embeddings)")
    key_variables = ("AZURE_OPENAI_API_KEY",)
    endpoint_variables = ("AZURE_OPENAI_ENDPOINT",)
    no_address = "Give its address in `upstream`, or set AZURE_OPENAI_ENDPOINT."
    base_path = "/openai/v1"

    def address(self) -> str | None:
        return self.setting(*self.endpoint_variables)

    def client_variables(self, meter_url: str, key: str) -> dict[str, str]:
        return {"OPENAI_BASE_URL": meter_url, "OPENAI_API_BASE": meter_url}
