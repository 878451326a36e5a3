"""A cloud on loopback. It issues tokens, and plays its script only for a request with a good signature or token."""

import hashlib
import hmac
import json
import re
import ssl
import sys
import time
from urllib.parse import parse_qs, quote

import trustme
from aiohttp import web

ACCESS_KEY = "AKIDMADEUP0000000001"
SECRET = "made-up-secret-51c8e0a7d2"
PROJECT = "made-up-project"
TENANT = "00000000-0000-0000-0000-00000000000a"
# Without these, each library would look for a metadata service.
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}
_FETCH_CREDENTIALS = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


class Cloud:
    """Each token lasts `lifetime_s`, and with `calls_per_token` is refused as expired after that many calls."""

    def __init__(self, project):
        self._project, self._upstream = project, project.upstream
        self.url = self._upstream.url
        self.lifetime_s, self.calls_per_token = 3600, None
        self.issued, self.accepted, self.refused = [], [], []
        self.answer = None
        self.token_faults = []  # whether each of Google's renewals fails, from the last
        project.env |= NO_METADATA
        self._upstream.answer = self._answer

    def sign_in(self, provider):
        """Give the project's user made-up credentials, which the provider's library trades for tokens here."""
        login = {"vertex": self._google, "foundry": self._entra, "azure": self._entra}.get(provider, self._aws)
        self._project.env |= login()

    def _aws(self):
        command = f'{sys.executable} -IS -c "{_FETCH_CREDENTIALS}" {self.url}/aws/credentials'
        self._project.write("../home/.aws/config", f"[default]\ncredential_process = {command}\n")
        return {}

    def _google(self):
        key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
        account = {"type": "service_account", "client_email": "meter@example.com", "private_key": key}
        account |= {"project_id": PROJECT, "token_uri": f"{self.url}/google/token"}
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(self._project.write("../account.json", json.dumps(account)))}

    def _entra(self):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("localhost").configure_cert(context)
        authority.cert_pem.write_to_path(bundle := self._project.root / "authority.pem")
        self._authority = f"https://localhost:{self._upstream.serve_too(self._entra_connection, ssl=context)}"
        # For an AD FS tenant, the library does not ask Microsoft whether it knows the authority.
        account = {"AZURE_TENANT_ID": "adfs", "AZURE_CLIENT_ID": TENANT, "AZURE_CLIENT_SECRET": SECRET}
        return account | {"AZURE_AUTHORITY_HOST": self._authority, "REQUESTS_CA_BUNDLE": str(bundle)}

    async def _entra_connection(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = re.search(r"(?i)content-length: (\d+)", head)
        form = parse_qs((await reader.readexactly(int(length[1]))).decode()) if length else None
        if form is None:
            base = f"{self._authority}/adfs"
            reply = {"issuer": base, "authorization_endpoint": f"{base}/authorize", "token_endpoint": f"{base}/token"}
        elif (form["client_secret"], form["scope"]) == ([SECRET], ["https://ai.azure.com/.default"]):
            reply = self._oauth_token()
        else:
            reply = {"error": "invalid_client", "error_description": "The secret is wrong."}
        body = json.dumps(reply).encode()
        fields = f"Content-Type: application/json\r\nConnection: close\r\nContent-Length: {len(body)}"
        writer.write(f"HTTP/1.1 200 OK\r\n{fields}\r\n\r\n".encode() + body)
        writer.close()

    def _token(self):
        self.issued.append(f"made-up-token-{len(self.issued)}-9d41b7e2")
        return self.issued[-1]

    def _oauth_token(self):
        return {"access_token": self._token(), "expires_in": self.lifetime_s, "token_type": "Bearer"}

    async def _answer(self, request, seen):
        if request.path == "/google/token":
            if self.token_faults and self.issued and self.token_faults.pop():
                return web.json_response({"error": "invalid_grant"}, status=400)
            return web.json_response(self._oauth_token())
        if request.path == "/aws/credentials":
            expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.lifetime_s))
            keys = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET, "SessionToken": self._token()}
            return web.json_response({"Version": 1, "Expiration": expiry, **keys})
        offered = seen.headers.get("Authorization", "")
        if signed := offered.startswith("AWS4"):
            token = seen.headers.get("X-Amz-Security-Token") if _is_signed(request, seen) else None
        else:
            token = offered.removeprefix("Bearer ") or seen.headers.get("x-api-key")
        uses = [used for used, _seen in self.accepted].count(token)
        if token not in self.issued or uses == self.calls_per_token:
            self.refused.append(seen)
            why = "expired" if token in self.issued else "invalid"
            return web.json_response({"message": f"The token is {why}: {dict(seen.headers)}"}, status=401 + 2 * signed)
        self.accepted.append((token, seen))
        return self.answer(seen) if self.answer else None


def _is_signed(request, seen):
    """Signature Version 4, worked out here without botocore."""
    fields = dict(re.findall(r"(\w+)=([^,]+)", seen.headers["Authorization"]))
    access_key, scope = fields["Credential"].split("/", 1)
    names = fields["SignedHeaders"].split(";")
    lines = [seen.method, quote(request.rel_url.raw_path), request.rel_url.raw_query_string]
    lines += [*(f"{name}:{seen.headers[name]}" for name in names), "", ";".join(names)]
    canonical = "\n".join([*lines, hashlib.sha256(seen.body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", seen.headers["X-Amz-Date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    covers_all = {"host", *(name.lower() for name in seen.headers if name.lower().startswith("x-amz-"))} <= set(names)
    return covers_all and access_key == ACCESS_KEY and key.hex() == fields["Signature"]
