"""One try at a call: its way to the upstream, and the reply's way back."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from paircost.meter.encoding import UndecodableError, decode_whole
from paircost.meter.failures import Failure, failure_of_reply, failure_to_connect, status_of_event
from paircost.meter.http_proxy import through_proxy
from paircost.meter.keys import KeyMask, for_client, without_key
from paircost.meter.reply import LONGEST_DOCUMENT_BYTES, ClientWriter, ReplyReader, ResponseFilter
from paircost.meter.request import UpstreamRequest
from paircost.meter.transcript.reply_content import ReplyContent
from paircost.meter.transcript.writer import TranscriptWriter
from paircost.record.rows import Call, CallState
from paircost.usage import framing_of
from paircost.usage.base import UsageReader
from paircost.usage.gateway import gateway_statement
from paircost.util import clock
from paircost.util.json_values import Json, as_str

LONGEST_SILENCE_S = 900
LONGEST_HOLD_S = 5  # a client may be timing the headers
_NEVER_SENT = (
    *(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError),
    *(aiohttp.ClientHttpProxyError, aiohttp.InvalidURL),
)
_GATEWAY_GAVE_UP = (504, 524)  # the model behind it may have gone on, and be billed
_LONGEST_ERROR = 500


def error_reply(status: int, message: str, *, retry: bool = False) -> web.Response:
    """Return an error in a shape that Anthropic's, OpenAI's, Google's and AWS's clients all read."""
    error = {"type": "paircost_error", "code": status, "message": f"paircost: {message}"}
    headers = {} if retry else {"x-should-retry": "false"}
    body = {"type": "error", "error": error, "message": error["message"]}
    return web.json_response(body, status=status, headers=headers)


@dataclass
class Relay:
    """Sends a request once. A good reply goes to the client as it comes, and a failed one waits for `deliver`."""

    request: UpstreamRequest
    client: web.BaseRequest | None
    call: Call
    reader: UsageReader
    hold: bool  # whether to keep a reply back until its output begins, so that an early error can be tried again
    state: CallState = CallState.REFUSED  # how far the call has come, should it be cut off there
    failure: Failure | None = None
    sent_at: float = 0
    _content: ReplyContent | None = None
    _reply: web.StreamResponse | None = None
    _writer: ClientWriter | None = None

    @property
    def can_retry(self) -> bool:
        """Whether the error is one that passes, and nothing has reached the client."""
        untouched = self._writer is None or self._writer.holding
        return self.hold and self.failure is not None and self.failure.passing and untouched

    def refuse(self, reason: str) -> None:
        self.call.error, self._reply = reason, error_reply(403, reason)

    @property
    def is_empty(self) -> bool:
        """Whether it got a 200 with no usage, output or ending, which is how some providers send their errors."""
        failed, reader = self.failure or self.call.error, self.reader
        return not (failed or reader.raw_usage or reader.finish_reason or reader.output_length())

    def note_empty_reply(self, *, worked_before: bool) -> None:
        """Quote the reply on the call's row. It is a refusal if such calls have worked before."""
        message = self._note(f"The reply had no usage. It said: {self.reader.reply_sample.decode(errors='replace')}")
        self.failure = Failure("refusal", message) if worked_before else None

    @contextmanager
    def transcribed(self, transcript: TranscriptWriter | None) -> Iterator[None]:
        """Add the agent's call that is sent inside to a transcript, however it ends."""
        if transcript and self.client is not None and not self.request.free:
            self._content = ReplyContent()
        try:
            yield
        finally:
            if transcript and self._content:
                transcript.add(self.call.id, self.request, self.reader, self._content)

    async def deliver(self) -> web.StreamResponse:
        """Release whatever was held back, and return the reply for the client."""
        if self._writer:
            await self._writer.release()
        assert self._reply is not None
        return self._reply

    async def send(self, http: aiohttp.ClientSession) -> None:
        self.sent_at = clock.now()
        self.state = CallState.INCOMPLETE  # once sent, it may be billed whether or not we stay for the reply
        try:
            async with asyncio.timeout(LONGEST_SILENCE_S):
                upstream = await _open(http, self.request)
        except (aiohttp.ClientError, TimeoutError) as error:
            self.state = CallState.REJECTED if isinstance(error, _NEVER_SENT) else CallState.LOST
            message = self._note(f"No reply from {self.request.route.upstream}: {str(error) or 'timed out'}")
            self.failure = failure_to_connect(self.request.route, error, message)
            self._reply = error_reply(502, message, retry=True)
            return
        async with upstream:
            self.call.status = upstream.status
            with _closed_when_silent(upstream):
                await (self._read_error if upstream.status >= 300 else self._pass_reply)(upstream)

    async def _read_error(self, upstream: aiohttp.ClientResponse) -> None:
        self.state = CallState.LOST if upstream.status in _GATEWAY_GAVE_UP else CallState.REJECTED
        headers = for_client(upstream.headers, self.request.route)
        body = b""
        with suppress(aiohttp.ClientError, TimeoutError):
            while len(body) < LONGEST_DOCUMENT_BYTES and (piece := await upstream.content.readany()):
                body += piece
        try:
            plain = decode_whole(body, headers.get("Content-Encoding", ""), LONGEST_DOCUMENT_BYTES)
        except UndecodableError as error:
            plain = body = f"paircost: The upstream's error cannot be read: {error}.".encode()
            headers.popall("Content-Encoding", None)
        message = plain.decode(errors="replace")
        if (hidden := without_key(message, self.request.route)) != message:
            body = hidden.encode()
            headers.popall("Content-Encoding", None)
        self._note_error(upstream, upstream.status, hidden)
        # A client that followed a redirect would be calling outside the meter.
        headers.popall("Location", None)
        self._reply = web.Response(status=upstream.status, headers=headers, body=body)

    async def _pass_reply(self, upstream: aiohttp.ClientResponse) -> None:
        framing, route = framing_of(upstream.content_type), self.request.route
        streamed = framing is not None
        self.reader.on_headers(upstream.headers)
        self.reader.gateway = gateway_statement(upstream.headers)
        reply = self._reply = web.StreamResponse(status=upstream.status, headers=for_client(upstream.headers, route))
        reply.content_length = upstream.content_length
        if streamed and upstream.url.scheme == "http" and upstream.connection and upstream.connection.protocol:
            # llama.cpp offers to keep the connection, and closes it under the next call. A plain one is cheap.
            upstream.connection.protocol.force_close()
        hide_usage = self.request.hide_usage and streamed
        events = ReplyReader(self.reader, streamed=streamed, hide_usage=hide_usage, content=self._content)
        response_filter = ResponseFilter(reply.headers, events, KeyMask(route), framing or bytes)
        writer = self._writer = ClientWriter(self.client, reply, holding=self.hold)
        try:
            if "Content-Encoding" not in reply.headers:
                await writer.send(b"")
            if self.hold:
                await _hold_until_output(upstream, events, response_filter, writer)
            async for data in upstream.content.iter_any():
                await _pass_on(data, response_filter, writer)
            self.state = CallState.COMPLETE
            await writer.send(response_filter.remainder(), last=True)
        except (aiohttp.ClientError, TimeoutError) as error:
            self.failure = Failure("outage", self._note(f"The reply was cut: {str(error) or 'timed out'}"))
            await writer.send(response_filter.remainder())
            await writer.cut()
        finally:
            events.finish()
            self.call.error = response_filter.unreadable or self.call.error
            if self.reader.error is not None:
                self._note_error_event(upstream, self.reader.error)
        whole = self.reader.finished or self.reader.finish_reason
        if streamed and not (whole or self.failure or response_filter.unreadable):
            self._note_early_end()
        if self.failure is None:
            await writer.release()

    def _note_early_end(self) -> None:
        """Mark as cut a stream that closed cleanly in mid-reply."""
        self.state, self.call.error = CallState.INCOMPLETE, "The reply ended before it was whole."
        self.failure = Failure("outage", self.call.error)
        # Some servers end every stream so, and each try after output would be paid for.
        self.hold = self.hold and not self.reader.began_output

    def _note_error_event(self, upstream: aiohttp.ClientResponse, error: Json) -> None:
        status = status_of_event(error)
        if status < 500 and self.reader.raw_usage is None and not self.reader.began_output:
            self.state, self.call.status = CallState.REJECTED, status
        self._note_error(upstream, status, json.dumps(error, ensure_ascii=False))

    def _note_error(self, upstream: aiohttp.ClientResponse, status: int, message: str) -> None:
        self.failure = failure_of_reply(self.request.route, status, message, self._note(message), upstream.headers)

    def _note(self, message: str) -> str:
        """Put an error on the call's row, shortened and with no secret, and return it so."""
        self.call.error = as_str(without_key(message, self.request.route)[:_LONGEST_ERROR]) or ""
        return self.call.error


async def _open(http: aiohttp.ClientSession, request: UpstreamRequest) -> aiohttp.ClientResponse:
    return await http.request(
        request.method,
        URL(request.url, encoded=True),
        data=request.body or None,
        allow_redirects=False,
        **through_proxy(request.route.upstream, request.headers),
    )


async def _hold_until_output(
    upstream: aiohttp.ClientResponse, events: ReplyReader, response_filter: ResponseFilter, writer: ClientWriter
) -> None:
    """Read a reply until its output begins. One that has ended by then stays held, to be judged whole."""
    content = upstream.content
    with suppress(TimeoutError):
        async with asyncio.timeout(LONGEST_HOLD_S):
            while not (events.has_output or content.at_eof() or content.total_bytes > LONGEST_DOCUMENT_BYTES):
                await _pass_on(await content.readany(), response_filter, writer)
    if not content.at_eof():
        await writer.release()


async def _pass_on(data: bytes, response_filter: ResponseFilter, writer: ClientWriter) -> None:
    for shown in response_filter.feed(data):
        await writer.send(shown)
    if response_filter.must_abort:
        await writer.cut()


@contextmanager
def _closed_when_silent(upstream: aiohttp.ClientResponse) -> Iterator[None]:
    """Close a reply that stops sending. aiohttp's `sock_read` would set a timer anew for every event."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check(seen: int) -> None:
        nonlocal timer
        if upstream.content.total_bytes == seen:
            upstream.close()
        else:
            timer = loop.call_later(LONGEST_SILENCE_S, check, upstream.content.total_bytes)

    timer = loop.call_later(LONGEST_SILENCE_S, check, upstream.content.total_bytes)
    try:
        yield
    finally:
        timer.cancel()
