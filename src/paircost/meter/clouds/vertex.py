"""Claude on Google Cloud's Vertex AI."""

import re
from functools import partial
from typing import Any
from urllib.parse import quote

from paircost.meter.clouds.base import Cloud, CredentialsError, Outgoing

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_PROJECT_VARIABLES = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
_STAND_IN_PROJECT = "paircost"  # so that the real one's name is in no record
_RENEWAL_TIMEOUT_S = 30


class Vertex(Cloud):
    """Sends an OAuth token, which google-auth finds and renews."""

    name = "vertex"
    extra = "google"
    clients = ("claude-code",)
    own_address = re.compile(r"https://([a-z0-9-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com")
    model_calls = re.compile(
        r"(/v1)?/projects/[\w-]+/locations/[a-z0-9-]+/publishers/anthropic/models/[\w.@-]+:(rawPredict|streamRawPredict)"
    )
    file_variables = ("GOOGLE_APPLICATION_CREDENTIALS",)
    region_variables = ("CLOUD_ML_REGION",)
    mode_variables = ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_BASE_URL", "CLAUDE_CODE_SKIP_VERTEX_AUTH")
    base_path = "/v1"
    _credentials_project: str | None = None

    def address(self) -> str:
        return _origin(self.region or "global")

    def client_variables(self, meter_url: str, key: str) -> dict[str, str]:
        return self.claude_code_mode(meter_url) | {
            "ANTHROPIC_AUTH_TOKEN": key,
            "ANTHROPIC_VERTEX_PROJECT_ID": _STAND_IN_PROJECT,
            "CLOUD_ML_REGION": self.region or "global",
        }

    def addressed(self, url: str) -> str:
        if (found := re.fullmatch(r"([^?]*)/projects/([^/?]+)/locations/([a-z0-9-]+)/(.*)", url)) is None:
            return url
        base, asked, location, call = found.groups()
        if base == self.address() + self.base_path:  # a client may use another region for some models
            base = _origin(location) + self.base_path
        return f"{base}/projects/{quote(self._project or asked, safe=':')}/locations/{location}/{call}"

    def check(self, *, signs: bool) -> None:
        super().check(signs=signs)
        if self._project is None:
            raise CredentialsError(f"No project is named for vertex. Set {_PROJECT_VARIABLES[0]}.")

    @property
    def _project(self) -> str | None:
        return self.setting(*_PROJECT_VARIABLES) or self._credentials_project

    def load_credentials(self) -> Any:
        import google.auth

        credentials, self._credentials_project = google.auth.default(scopes=[_SCOPE])
        return credentials

    def sign(self, credentials: Any, request: Outgoing) -> list[str | None]:
        from google.auth.transport.requests import Request

        if not credentials.valid:
            credentials.refresh(partial(Request(), timeout=_RENEWAL_TIMEOUT_S))
        credentials.apply(request.headers)
        request.url = self.addressed(request.url)  # the credentials may be what names the project
        return [credentials.token]


def _origin(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"
