"""A request as the meter sends it upstream, which it may do more than once."""

import asyncio
import json
from dataclasses import dataclass, field, replace

from aiohttp import web
from multidict import CIMultiDict

from paircost.meter.clouds.base import Outgoing
from paircost.meter.keys import for_upstream, path_for_upstream
from paircost.meter.routes import Route, Routes
from paircost.usage import is_free, reader_for
from paircost.usage.base import UsageReader, Vendor
from paircost.util import clock
from paircost.util.json_values import Json, as_dict, as_str, parse_json

_PROBE_PROMPT = "Reply with the word OK, and use no tool."


@dataclass(frozen=True)
class UpstreamRequest:
    """A client's request, addressed to its upstream and holding the real key."""

    method: str
    path: str
    url: str
    route: Route
    headers: CIMultiDict[str]
    body: bytes
    size: int  # of the body, decompressed
    content: Json
    free: bool
    model: str | None
    subagent: bool
    hide_usage: bool = False  # the meter asked for a usage event that the client does not expect
    made_at: float = field(default_factory=clock.now)

    def new_reader(self) -> UsageReader:
        reader = reader_for(self.path, self.content)
        reader.headers = self.headers
        reader.account_region = self.route.cloud.price_region if self.route.cloud else None
        return reader

    @property
    def is_allowed(self) -> bool:
        """Whether it may be sent at all. A cloud's credentials can do much else, so they go with model calls alone."""
        cloud = self.route.cloud
        return cloud is None or (self.method == "POST" and cloud.model_calls.fullmatch(self.path) is not None)

    async def authorized(self) -> "UpstreamRequest":
        """Return it with the cloud's signature or token as of now. Raises CredentialsError."""
        if not (self.route.cloud and self.route.signs):
            return self
        outgoing = Outgoing(self.method, self.url, self.headers.copy(), self.body)
        await asyncio.to_thread(self.route.cloud.authorize, outgoing)
        return replace(self, url=outgoing.url, headers=outgoing.headers)

    def with_body(self, body: bytes) -> "UpstreamRequest":
        headers = self.headers.copy()
        headers.popall("Content-Encoding", None)
        return replace(self, body=body, headers=headers)

    def without_conversation(self) -> "UpstreamRequest":
        """Return it with the arm's settings, system prompt and tools, and nothing that the task or the agent added."""
        content = self.new_reader().with_only_prompt(_PROBE_PROMPT)
        body = json.dumps(content).encode()
        return _asking_for_usage(replace(self.with_body(body), content=content, size=len(body)), body)


def upstream_request(
    incoming: web.BaseRequest, trial_key: str, routes: Routes, body: bytes, plain: bytes
) -> UpstreamRequest:
    """Address a client's request to its upstream, with the real key. `plain` is its body, decompressed."""
    path, target = as_str(incoming.path) or "", incoming.rel_url.raw_path_qs
    prefix = "/" + target.split("/", 2)[1]
    if route := routes.get(prefix):
        path, target = path.removeprefix(prefix), target.removeprefix(prefix)
    free = is_free(incoming.method, path, body)
    reader = reader_for(path, {} if free else as_dict(parse_json(plain)))
    route = route or routes[_api_of(incoming, reader)]
    url = route.url(path_for_upstream(target, trial_key, route))
    request = UpstreamRequest(
        method=incoming.method,
        path=path,
        url=route.cloud.addressed(url) if route.cloud else url,
        route=route,
        headers=for_upstream(incoming, trial_key, route),
        body=body,
        size=len(plain),
        content=reader.request,
        free=free,
        model=None if free else reader.limits().model,
        subagent="x-claude-code-agent-id" in incoming.headers,
    )
    return _asking_for_usage(request, plain)


def _asking_for_usage(request: UpstreamRequest, plain: bytes) -> UpstreamRequest:
    changed = request.new_reader().with_usage_requested(plain)
    return replace(request.with_body(changed), hide_usage=True) if changed else request


def _api_of(request: web.BaseRequest, reader: UsageReader) -> Vendor:
    """Return the API that a request is for. Headers decide first, since side endpoints share their paths."""
    if "anthropic-version" in request.headers:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in request.headers or request.path.startswith("/v1beta/") else reader.vendor
