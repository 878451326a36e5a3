"""One call's way to the upstream and back."""

import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from math import isfinite

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from paircost.meter.encoding import UndecodableError, decode_whole, decoder_for
from paircost.meter.headers import for_client, without_key
from paircost.meter.line import Line, Stop
from paircost.meter.reply import LONGEST_DOCUMENT_BYTES, ReplyReader
from paircost.meter.routes import Route
from paircost.meter.wire.base import Wire
from paircost.record.rows import Call, CallState

_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
# Providers send these with 400 or 429, yet they say nothing about the arm, and waiting does not help.
_KEY_CANNOT_PAY = ("insufficient_quota", "API_KEY_INVALID", "credit balance is too low", "specified API usage limits")
_LONGEST_RATE_WAIT_S = 15 * 60


def error_reply(status: int, message: str, *, retry: bool = False) -> web.Response:
    """An error in a shape that Anthropic's, OpenAI's and Google's clients all read."""
    error = {"type": "paircost_error", "code": status, "message": f"paircost: {message}"}
    headers = {} if retry else {"x-should-retry": "false"}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


@dataclass
class Relay:
    request: web.BaseRequest
    line: Line
    route: Route
    call: Call
    wire: Wire
    hide_usage: bool = False
    state: CallState = CallState.REFUSED  # how far the call has come, should it be cut off there
    _client_present: bool = True

    async def run(
        self, session: aiohttp.ClientSession, target: str, headers: CIMultiDict[str], body: bytes, proxy: str | None
    ) -> web.StreamResponse:
        self.state = CallState.INCOMPLETE  # once sent, it may be billed whether or not we stay for the reply
        url = URL(target, encoded=True)
        try:
            upstream = await session.request(
                self.request.method, url, headers=headers, data=body or None, allow_redirects=False, proxy=proxy
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            self.state = CallState.REJECTED if isinstance(error, _NEVER_SENT) else CallState.LOST
            self.call.error = without_key(f"No reply from {self.route.upstream}: {error or 'timed out'}", self.route)
            return error_reply(502, self.call.error, retry=True)
        async with upstream:
            self.call.status = upstream.status
            if upstream.status >= 300:
                return await self._pass_error(upstream)
            return await self._pass_reply(upstream)

    async def _pass_error(self, upstream: aiohttp.ClientResponse) -> web.Response:
        self.state = CallState.REJECTED
        headers = for_client(upstream.headers, self.route)
        body = b""
        with suppress(aiohttp.ClientError, TimeoutError):
            while len(body) < LONGEST_DOCUMENT_BYTES and (piece := await upstream.content.readany()):
                body += piece
        with suppress(UndecodableError):
            plain = decode_whole(body, headers.get("Content-Encoding", ""), LONGEST_DOCUMENT_BYTES)
            said = plain.decode(errors="replace")
            hidden = without_key(said, self.route)
            self.call.error = hidden[:500]
            if hidden != said:
                body = hidden.encode()
                headers.popall("Content-Encoding", None)
        if self.call.requested_model and self.line.stop_on_errors and (stop := self._stop_for(upstream)):
            self.line.end(stop)
        # A client that followed a redirect would be calling outside the meter.
        headers.popall("Location", None)
        return web.Response(status=upstream.status, headers=headers, body=body)

    def _stop_for(self, upstream: aiohttp.ClientResponse) -> Stop | None:
        status, said = upstream.status, self.call.error or ""
        answered = f"{self.route.upstream} answered {status}: {said}"
        if status in (401, 402, 403) or any(sign in said for sign in _KEY_CANNOT_PAY):
            key = f"The key in {self.route.key_variables[0]}" if self.route.key else "A call with no key"
            return Stop("refused", f"{key} was refused. {answered}")
        if status < 400:
            moved_to = without_key(upstream.headers.get("Location", "another address"), self.route)
            return Stop("refused", f"{self.route.upstream} redirects to {moved_to}. Give `upstream` the final address.")
        if status != 429:
            return None
        wait_s = _retry_after_s(upstream.headers.get("Retry-After"))
        used_up = upstream.headers.get("anthropic-ratelimit-unified-status") == "rejected"
        return Stop("rate_limited", answered, wait_s, used_up or (wait_s or 0) > _LONGEST_RATE_WAIT_S)

    async def _pass_reply(self, upstream: aiohttp.ClientResponse) -> web.StreamResponse:
        streamed = upstream.content_type == "text/event-stream"
        filtered = self.hide_usage and streamed
        reply = web.StreamResponse(status=upstream.status, headers=for_client(upstream.headers, self.route))
        decode = decoder_for(reply.headers.get("Content-Encoding", ""))
        if filtered:
            reply.headers.popall("Content-Encoding", None)
        reader = ReplyReader(self.wire, streamed=streamed, hide_usage=filtered)
        readable = True
        try:
            await self._send(reply, b"")
            async for data in upstream.content.iter_any():
                if not filtered:
                    await self._send(reply, data)
                try:
                    for piece in decode(data) if readable else ():
                        shown = reader.feed(piece)
                        if filtered:
                            await self._send(reply, shown)
                except UndecodableError as error:
                    readable, self.call.error = False, f"The reply cannot be read: {error}."
            self.state = CallState.COMPLETE
        except (aiohttp.ClientError, TimeoutError) as error:
            self.call.error = without_key(f"The reply was cut: {error or 'timed out'}", self.route)
        finally:
            remainder = reader.finish()
        if filtered:
            await self._send(reply, remainder)
        if self.state is not CallState.COMPLETE and self.request.transport:
            self.request.transport.close()  # without the closing chunk, so that the client sees a cut reply too
        return reply

    async def _send(self, reply: web.StreamResponse, data: bytes) -> None:
        """A client that has left is no reason to stop reading: the provider bills the whole reply."""
        if self._client_present:
            try:
                if not reply.prepared:
                    await reply.prepare(self.request)
                if data:
                    await reply.write(data)
            except ConnectionError:
                self._client_present = False


def _retry_after_s(header: str | None) -> float | None:
    if header is not None:
        for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
            with suppress(ValueError):
                if isfinite(seconds := read(header)):
                    return max(seconds, 0)
    return None
