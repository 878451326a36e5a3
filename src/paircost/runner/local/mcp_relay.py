"""Passing a trial's requests on to an MCP server over HTTP. Its secrets are added here, outside the sandbox."""

from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web

from paircost.meter.http_proxy import through_proxy
from paircost.meter.keys import KeyMask
from paircost.meter.routes import Route
from paircost.util.secrets import hide

_PASSED_ON = ("accept", "content-type", "last-event-id", "mcp-")


class McpRelay:
    """Relays to one address and no other, and remembers the first thing that went wrong."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url, self._headers = url, headers
        self.fault: str | None = None

    async def __call__(self, request: web.BaseRequest, body: bytes, http: aiohttp.ClientSession) -> web.StreamResponse:
        options = through_proxy(self._url, {**_of_the_protocol(request.headers), **self._headers})
        try:
            async with http.request(
                request.method, self._url, data=body or None, allow_redirects=False, **options
            ) as reply:
                if reply.status in (401, 403):  # passed on, either would have the client start a login
                    return self._failed(
                        f"it answered {reply.status}. A variable of `headers_env` holds its header's whole value, "
                        "as in `Bearer TOKEN`"
                    )
                if request.method == "POST" and reply.status >= 300 and reply.status != 400:
                    self.fault = self.fault or f"it answered {reply.status}"
                return await self._pass_on(request, reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            return self._failed(hide(str(error) or type(error).__name__, self._headers.values()))

    async def _pass_on(self, request: web.BaseRequest, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        headers = {name: hide(value, self._headers.values()) for name, value in _of_the_protocol(reply.headers).items()}
        response = web.StreamResponse(status=reply.status, headers=headers)
        mask = KeyMask(Route(self._url, headers={f"secret-{name}": value for name, value in self._headers.items()}))
        with suppress(ConnectionError, aiohttp.ClientError):
            await response.prepare(request)
            async for piece in reply.content.iter_any():
                await response.write(mask.feed(piece))
            await response.write_eof(mask.held)
        return response

    def _failed(self, fault: str) -> web.Response:
        self.fault = self.fault or fault
        return web.Response(status=502, text="The MCP server refused the request, or cannot be reached.")


def _of_the_protocol(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name.lower().startswith(_PASSED_ON) and name.lower() != "accept-encoding"
    }
