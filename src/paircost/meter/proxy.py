"""The meter's server: it checks a call's key, has it admitted, relays it and has it settled."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web

from paircost.loopback import LARGEST_REQUEST_BYTES, listening, offered_keys
from paircost.meter.accounts import Accounts, LineClosedError, RefusalError
from paircost.meter.encoding import UndecodableError, decode_whole
from paircost.meter.headers import for_upstream, own_request, path_for_upstream
from paircost.meter.line import Line, Stop
from paircost.meter.relay import Relay, error_reply
from paircost.meter.routes import Route, is_local
from paircost.meter.wire import can_be_bounded, is_free, wire_for
from paircost.meter.wire.base import Vendor, Wire, parsed, table, text
from paircost.record.rows import Call, CallState

_NO_KEY = "This key belongs to no running trial."


class Meter:
    def __init__(self, accounts: Accounts, session: aiohttp.ClientSession) -> None:
        self.url = ""
        self.server = web.Server(self._handle, auto_decompress=False, access_log=None)
        self._accounts = accounts
        self._session = session
        self._lines: dict[str, Line] = {}

    def connect(self, line: Line) -> None:
        self._lines[line.key] = line

    def revoke(self, line: Line) -> None:
        line.open = False
        self._lines.pop(line.key, None)
        for call in line.queued:
            call.cancel()

    async def disconnect(self, line: Line, patience_s: float) -> None:
        """Revoke the key, and read the calls in flight to their end, since they are billed all the same."""
        self.revoke(line)
        try:
            if line.in_flight:
                await asyncio.wait(line.in_flight, timeout=patience_s)
        finally:
            for call in line.in_flight:
                call.cancel()
            if line.in_flight:
                await asyncio.wait(line.in_flight)

    async def knock(self, route: Route, api: Vendor) -> str | None:
        """Ask for the list of models, which is free. Returns what is wrong, if the route plainly cannot work."""
        path = "/models" if route.versioned else "/v1beta/models" if api == "gemini" else "/v1/models"
        try:
            async with self._session.get(
                route.url(path),
                headers=own_request(route, api),
                allow_redirects=False,
                proxy=proxy_for(route.upstream),
                timeout=aiohttp.ClientTimeout(total=30),
            ) as reply:
                return f"{route.upstream} answered 401." if reply.status == 401 else None
        except aiohttp.ClientConnectorError as error:
            return f"{error}."
        except (aiohttp.ClientError, TimeoutError):
            return None  # a gateway need not serve this path

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        line = next((self._lines[key] for key in offered_keys(request) if key in self._lines), None)
        if line is None:
            return error_reply(401, _NO_KEY)
        if "websocket" in request.headers.get("Upgrade", "").lower():
            return error_reply(426, "WebSockets are not metered. Use HTTP.")  # on 426 Codex falls back at once
        if not request.rel_url.raw_path.startswith("/") or ".." in re.split(r"[/\\;]", request.path):
            return error_reply(400, "A path must start with `/`, and may not hold `..`.")
        try:
            body = await _read(request)
            plain = decode_whole(body, request.headers.get("Content-Encoding", ""), LARGEST_REQUEST_BYTES)
        except UndecodableError as error:
            return error_reply(400, f"The request cannot be read: {error}.")
        except (ConnectionError, web.RequestPayloadError):
            return error_reply(400, "The request was cut.")
        if not line.open:
            return error_reply(401, _NO_KEY)
        task = asyncio.current_task()
        assert task is not None
        line.in_flight.add(task)
        try:
            return await self._call(request, line, body, plain)
        finally:
            line.in_flight.discard(task)

    async def _call(self, request: web.BaseRequest, line: Line, body: bytes, plain: bytes) -> web.StreamResponse:
        path = text(request.path) or ""
        free = is_free(request.method, path, body)
        wire = wire_for(path, {} if free else table(parsed(plain)))
        route = line.routes[_api_of(request, wire)]
        call = Call(trial_id=line.trial_id, api=wire.vendor, path=path, request_bytes=len(plain))
        call.subagent = "x-claude-code-agent-id" in request.headers
        relay = Relay(request, line, route, call, wire)
        headers = for_upstream(request, line.key, route)
        try:
            if not free:
                if obstacle := await self._admit(relay):
                    call.error = obstacle
                    return error_reply(403, obstacle)
                if changed := wire.with_usage_requested(plain):
                    body, relay.hide_usage = changed, True
                    headers.popall("Content-Encoding", None)
            target = route.url(path_for_upstream(request, line.key, route))
            return await relay.run(self._session, target, headers, body, proxy_for(route.upstream))
        except RefusalError as refusal:
            line.end(refusal.stop)
            call.error = refusal.stop.message
            # The model is never told of a cap, even by a client that shows it the errors it gets.
            capped = refusal.stop.reason == "trial_cap"
            return error_reply(402, "This trial has ended." if capped else refusal.stop.message)
        except LineClosedError:
            return error_reply(401, _NO_KEY)
        finally:
            self._accounts.settle(line, call, wire, CallState.FREE if free else relay.state)

    async def _admit(self, relay: Relay) -> str | None:
        """Returns why this one call is not sent. What ends the whole line is raised."""
        request, line, route, call = relay.request, relay.line, relay.route, relay.call
        if route.lacks_key:
            wanted = " or ".join(route.key_variables)
            raise RefusalError(Stop("refused", f"There is no key for {route.upstream}. Set {wanted}."))
        ask = relay.wire.ask()
        if not can_be_bounded(request.method, request.path):
            return f"What {request.method} {call.path} costs is not in its reply, so it cannot be metered."
        if ask.model is None:
            return f"{request.method} {call.path} names no model, so it cannot be priced."
        call.requested_model, call.requested_tier = ask.model, ask.tier
        await self._accounts.admit(line, call, ask, ask.model)
        if request.transport is None:
            return "The client left before the call was sent."
        if line.starting_parts is None:
            line.starting_parts = relay.wire.starting_parts()
        return None


@asynccontextmanager
async def running_meter(accounts: Accounts) -> AsyncIterator[Meter]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as session:
        meter = Meter(accounts, session)
        async with listening(web.ServerRunner(meter.server, shutdown_timeout=0.1)) as meter.url:
            yield meter


async def _read(request: web.BaseRequest) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp takes the reply to have begun
    pieces, size = [], 0
    async for piece in request.content.iter_any():
        pieces.append(piece)
        size += len(piece)
        if size > LARGEST_REQUEST_BYTES:
            raise UndecodableError(f"the body is over {LARGEST_REQUEST_BYTES:,} bytes")
    return b"".join(pieces)


def _api_of(request: web.BaseRequest, wire: Wire) -> Vendor:
    """Side endpoints, such as the list of models, have the same path in more than one API."""
    if "anthropic-version" in request.headers:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in request.headers or request.path.startswith("/v1beta/") else wire.vendor


@cache
def proxy_for(upstream: str) -> str | None:
    """The user's HTTP proxy. aiohttp's `trust_env` would look it up in a thread for every call."""
    url = urlsplit(upstream)
    return None if is_local(upstream) or proxy_bypass(url.netloc) else getproxies().get(url.scheme)
