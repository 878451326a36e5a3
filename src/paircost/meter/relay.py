"""One call's way to the upstream and back."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from paircost.meter.encoding import UndecodableError, decode_whole
from paircost.meter.failures import status_of_event, stop_for
from paircost.meter.headers import for_client
from paircost.meter.line import Line
from paircost.meter.masking import KeyMask, without_key
from paircost.meter.passage import Outlet, Passage
from paircost.meter.reply import LONGEST_DOCUMENT_BYTES, ReplyReader
from paircost.meter.routes import Route
from paircost.meter.wire.base import Json, Wire, text
from paircost.record.rows import Call, CallState

LONGEST_SILENCE_S = 900
_NEVER_SENT = (
    *(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError),
    *(aiohttp.ClientHttpProxyError, aiohttp.InvalidURL),
)
_GATEWAY_GAVE_UP = (504, 524)  # the model behind it may have gone on, and be billed
_LONGEST_ERROR = 500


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

    async def run(
        self, session: aiohttp.ClientSession, target: str, headers: CIMultiDict[str], body: bytes, proxy: str | None
    ) -> web.StreamResponse:
        self.state = CallState.INCOMPLETE  # once sent, it may be billed whether or not we stay for the reply
        url = URL(target, encoded=True)
        try:
            async with asyncio.timeout(LONGEST_SILENCE_S):
                upstream = await session.request(
                    self.request.method, url, headers=headers, data=body or None, allow_redirects=False, proxy=proxy
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            self.state = CallState.REJECTED if isinstance(error, _NEVER_SENT) else CallState.LOST
            self.call.error = self._for_the_record(f"No reply from {self.route.upstream}: {str(error) or 'timed out'}")
            return error_reply(502, self.call.error, retry=True)
        async with upstream:
            self.call.status = upstream.status
            with _closed_when_silent(upstream):
                return await (self._pass_error if upstream.status >= 300 else self._pass_reply)(upstream)

    async def _pass_error(self, upstream: aiohttp.ClientResponse) -> web.Response:
        self.state = CallState.LOST if upstream.status in _GATEWAY_GAVE_UP else CallState.REJECTED
        headers = for_client(upstream.headers, self.route)
        body = b""
        with suppress(aiohttp.ClientError, TimeoutError):
            while len(body) < LONGEST_DOCUMENT_BYTES and (piece := await upstream.content.readany()):
                body += piece
        try:
            plain = decode_whole(body, headers.get("Content-Encoding", ""), LONGEST_DOCUMENT_BYTES)
        except UndecodableError as error:
            plain = body = f"paircost: The upstream's error cannot be read: {error}.".encode()
            headers.popall("Content-Encoding", None)
        said = plain.decode(errors="replace")
        if (hidden := without_key(said, self.route)) != said:
            body = hidden.encode()
            headers.popall("Content-Encoding", None)
        self._note_error(upstream, upstream.status, hidden)
        # A client that followed a redirect would be calling outside the meter.
        headers.popall("Location", None)
        return web.Response(status=upstream.status, headers=headers, body=body)

    async def _pass_reply(self, upstream: aiohttp.ClientResponse) -> web.StreamResponse:
        streamed = upstream.content_type == "text/event-stream"
        reply = web.StreamResponse(status=upstream.status, headers=for_client(upstream.headers, self.route))
        reply.content_length = upstream.content_length
        reader = ReplyReader(self.wire, streamed=streamed, hide_usage=self.hide_usage and streamed)
        passage, outlet = Passage(reply.headers, reader, KeyMask(self.route)), Outlet(self.request, reply)
        try:
            if "Content-Encoding" not in reply.headers:
                await outlet.send(b"")  # a client may be timing the headers
            async for data in upstream.content.iter_any():
                for shown in passage.feed(data):
                    await outlet.send(shown)
                if passage.spoilt:
                    await outlet.cut()
            self.state = CallState.COMPLETE
            await outlet.send(passage.remainder(), last=True)
        except (aiohttp.ClientError, TimeoutError) as error:
            self.call.error = self._for_the_record(f"The reply was cut: {str(error) or 'timed out'}")
            await outlet.send(passage.remainder())
            await outlet.cut()
        finally:
            reader.finish()
            self.call.error = passage.unreadable or self.call.error
            if self.wire.error is not None:
                self._note_error_event(upstream, self.wire.error)
        return reply

    def _note_error_event(self, upstream: aiohttp.ClientResponse, error: Json) -> None:
        status = status_of_event(error)
        if status < 500 and self.wire.raw_usage is None and not self.wire.began_output:
            self.state, self.call.status = CallState.REJECTED, status
        self._note_error(upstream, status, json.dumps(error, ensure_ascii=False))

    def _note_error(self, upstream: aiohttp.ClientResponse, status: int, said: str) -> None:
        self.call.error = self._for_the_record(said)
        stop = stop_for(self.route, status, self.call.error, upstream.headers)
        if stop and self.call.requested_model and self.line.stop_on_errors:
            self.line.end(stop)

    def _for_the_record(self, said: str) -> str:
        return text(without_key(said, self.route)[:_LONGEST_ERROR]) or ""


@contextmanager
def _closed_when_silent(upstream: aiohttp.ClientResponse) -> Iterator[None]:
    """aiohttp's `sock_read` would do this by setting a timer anew for every event."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look(seen: int) -> None:
        nonlocal timer
        if upstream.content.total_bytes == seen:
            upstream.close()
        else:
            timer = loop.call_later(LONGEST_SILENCE_S, look, upstream.content.total_bytes)

    timer = loop.call_later(LONGEST_SILENCE_S, look, upstream.content.total_bytes)
    try:
        yield
    finally:
        timer.cancel()
