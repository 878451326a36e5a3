"""The meter's server: it checks each request's key, and has it forwarded."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from paircost.meter.clouds import CLOUDS
from paircost.meter.encoding import UndecodableError, decode_whole
from paircost.meter.forwarding import Forwarder
from paircost.meter.http_proxy import through_proxy
from paircost.meter.keys import for_own_request
from paircost.meter.pricer import CallPricer, RefusalError, SessionClosedError
from paircost.meter.relay import error_reply
from paircost.meter.request import upstream_request
from paircost.meter.routes import Route
from paircost.meter.session import TrialSession
from paircost.usage.base import Vendor
from paircost.util.loopback import LARGEST_REQUEST_BYTES, listening, offered_keys

_NO_KEY = "This key belongs to no running trial."
_UNCHOSEN_CLOUD = "This call lacks the meter's key. To meter it, use `paircost meter --provider {}`."

_log = logging.getLogger(__name__)


class Meter:
    """The HTTP server that agents call. Each connected trial has a key of its own."""

    def __init__(self, pricer: CallPricer, http: aiohttp.ClientSession) -> None:
        self.url = ""
        self.server = web.Server(self._handle, auto_decompress=False, access_log=None)
        self.forwarder = Forwarder(pricer, http)
        self._http = http
        self._sessions: dict[str, TrialSession] = {}

    def connect(self, session: TrialSession) -> None:
        self._sessions[session.key] = session

    def revoke(self, session: TrialSession) -> None:
        """Stop accepting the trial's key, and cancel its calls that are still waiting to be sent."""
        session.open = False
        self._sessions.pop(session.key, None)
        for call in session.queued:
            call.cancel()

    async def disconnect(self, session: TrialSession, patience_s: float) -> None:
        """Revoke the key, and read the calls in flight to their end, since they are billed all the same."""
        self.revoke(session)
        try:
            if session.in_flight:
                await asyncio.wait(session.in_flight, timeout=patience_s)
        finally:
            for call in session.in_flight:
                call.cancel()
            if session.in_flight:
                await asyncio.wait(session.in_flight)

    async def check_route(self, route: Route, api: Vendor) -> str | None:
        """Ask for the list of models, which is free, and return what is wrong if the route plainly cannot work."""
        if route.cloud:
            return None  # which has no such list
        path = "/models" if route.versioned else "/v1beta/models" if api == "gemini" else "/v1/models"
        try:
            async with self._http.get(
                route.url(path),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=30),
                **through_proxy(route.upstream, for_own_request(route, api)),
            ) as reply:
                return f"{route.upstream} answered 401." if reply.status == 401 else None
        except aiohttp.ClientConnectorError as error:
            return f"{error}."
        except (aiohttp.ClientError, TimeoutError):
            return None  # a gateway need not serve this path

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        session = next((self._sessions[key] for key in offered_keys(request) if key in self._sessions), None)

        def refuse(status: int, message: str) -> web.Response:
            trial = session.trial_id if session else "unknown"
            _log.info("trial %s: refused %s %s with %d: %s", trial, request.method, request.path, status, message)
            return error_reply(status, message)

        if session is None:
            cloud = request.path.strip("/").partition("/")[0]
            return refuse(401, _UNCHOSEN_CLOUD.format(cloud) if cloud in CLOUDS else _NO_KEY)
        if "websocket" in request.headers.get("Upgrade", "").lower():
            return refuse(426, "WebSockets are not metered. Use HTTP.")  # on 426 Codex falls back at once
        if not request.rel_url.raw_path.startswith("/") or ".." in re.split(r"[/\\;]", request.path):
            return refuse(400, "A path must start with `/`, and may not hold `..`.")
        try:
            body = await _read_body(request)
            plain = decode_whole(body, request.headers.get("Content-Encoding", ""), LARGEST_REQUEST_BYTES)
        except UndecodableError as error:
            return refuse(400, f"The request cannot be read: {error}.")
        except (ConnectionError, web.RequestPayloadError):
            return refuse(400, "The request was cut.")
        if session.check_caller and request.transport and request.path not in session.relays:
            await session.check_caller(request.transport.get_extra_info("peername")[1])
        if not session.open:
            return refuse(401, _NO_KEY)
        if relay := session.relays.get(request.path):
            relayed: web.StreamResponse = await relay(request, plain, self._http)
            return relayed
        task = asyncio.current_task()
        assert task is not None
        session.in_flight.add(task)
        try:
            outgoing = upstream_request(request, session.key, session.routes, body, plain)
            return await self.forwarder.forward(session, outgoing, request)
        except RefusalError as refusal:
            session.end(refusal.stop)
            # The model is never told of a cap, even by a client that shows it the errors it gets.
            capped = refusal.stop.reason == "trial_cap"
            return refuse(402, "This trial has ended." if capped else refusal.stop.message)
        except SessionClosedError:
            return refuse(401, _NO_KEY)
        finally:
            session.in_flight.discard(task)


@asynccontextmanager
async def running_meter(pricer: CallPricer) -> AsyncIterator[Meter]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as http:
        meter = Meter(pricer, http)
        async with listening(web.ServerRunner(meter.server, shutdown_timeout=0.1)) as meter.url:
            yield meter


async def _read_body(request: web.BaseRequest) -> bytes:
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
