"""A successful reply on its way to the client: its events read in bounded memory, its keys hidden, and passed on."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from aiohttp import web
from multidict import CIMultiDict

from paircost.meter.encoding import UndecodableError, decoder_for, is_identity
from paircost.meter.keys import KeyMask
from paircost.meter.transcript.reply_content import ReplyContent
from paircost.usage.base import UsageReader
from paircost.util.json_values import Json, as_dicts, parse_json

LONGEST_DOCUMENT_BYTES = 2 * 1024 * 1024
_KEPT_AT_EACH_END = 256 * 1024
_BATCH_BYTES = 64 * 1024
_SAMPLE_BYTES = 32 * 1024
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA_LINE = re.compile(rb"^data: ?(.*)", re.MULTILINE)


class ReplyReader:
    """Hands a usage reader, and a transcript's `content`, the events of a stream or the one document of a reply."""

    def __init__(
        self, reader: UsageReader, *, streamed: bool, hide_usage: bool = False, content: ReplyContent | None = None
    ) -> None:
        self._reader = reader
        self._content = content
        self._streamed = streamed
        self.hide_usage = hide_usage
        self._pending = bytearray()
        self._searched = 0  # how much of that is known to hold no event's end
        self._head: bytes | None = None  # the start of a document whose middle was dropped

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes. With `hide_usage`, return the whole events so far, less the usage event."""
        self._pending += data
        self._reader.reply_bytes += len(data)
        if len(self._reader.reply_sample) < _SAMPLE_BYTES:
            self._reader.reply_sample += data[:_SAMPLE_BYTES]
        # Reading events in batches costs far less than reading each as it comes.
        return self._read_pending() if self.hide_usage or len(self._pending) - self._searched > _BATCH_BYTES else b""

    @property
    def has_output(self) -> bool:
        """Whether a stream's output has begun."""
        return self._streamed and (self._reader.began_output or bool(self._reader.output_sign.search(self._pending)))

    def _read_pending(self) -> bytes:
        shown = b""
        if self._streamed and (end := _last_event_end(self._pending, self._searched, len(self._pending))):
            shown = self._read_events(bytes(self._pending[:end]))
            del self._pending[:end]
        if len(self._pending) > LONGEST_DOCUMENT_BYTES:
            self._head = self._head or bytes(self._pending[:_KEPT_AT_EACH_END])
            if self.hide_usage:
                shown += self._pending[:-_KEPT_AT_EACH_END]
            del self._pending[:-_KEPT_AT_EACH_END]
        self._searched = max(0, len(self._pending) - 3)
        return shown

    def finish(self) -> bytes:
        """Read what is left at the end of the reply, and return the part that the client may have."""
        self._read_pending()
        remainder, self._pending, self._searched = bytes(self._pending), bytearray(), 0
        if self._streamed or (self._head is None and remainder.startswith((b"data:", b"event:"))):
            return self._read_events(remainder)
        for event in self._on_event(remainder):
            if self._content:
                self._content.take(event)
        return remainder

    def _read_events(self, events: bytes) -> bytes:
        self._reader.began_output = self._reader.began_output or self._reader.output_sign.search(events) is not None
        if self._content:
            self._content.feed(events)
        shown, shown_to = [], 0
        for start, end in self._usage_event_spans(events):
            event = events[start:end]
            # Gemini writes an error into its stream as bare JSON.
            parsed = self._on_event(event if self._head else b"\n".join(_DATA_LINE.findall(event)) or event)
            if self.hide_usage and any(map(self._reader.is_usage_only, parsed)):
                shown.append(events[shown_to:start])
                shown_to = end
        return b"".join([*shown, events[shown_to:]])

    def _usage_event_spans(self, events: bytes) -> Iterator[tuple[int, int]]:
        end = 0
        while (hit := self._next_usage_event(events, end)) is not None:
            start = _last_event_end(events, end, hit) or end
            boundary = _EVENT_END.search(events, hit)
            end = boundary.end() if boundary else len(events)
            yield start, end

    def _next_usage_event(self, events: bytes, start: int) -> int | None:
        if self._head:
            return 0  # the end of an event whose middle was dropped
        found = self._reader.usage_event_pattern.search(events, start)
        return found.start() if found else None

    def _on_event(self, document: bytes) -> list[Json]:
        content = parse_json(document) if self._head is None else self._fields_at_the_ends(self._head, document)
        self._head = None
        events = as_dicts(content if isinstance(content, list) else [content])  # Gemini can stream as one array
        for event in events:
            self._reader.on_event(event)
        return events

    def _fields_at_the_ends(self, head: bytes, tail: bytes) -> Json:
        """Find the model and usage of a reply too long to hold. Every API puts them before or after the content."""
        start, end = head.decode(errors="replace"), tail.decode(errors="replace")
        fields = {}
        for key in self._reader.reply_keys:
            # Inside a JSON string the quotes would be escaped, so text cannot pass for a field.
            label = re.compile(rf'(?<!\\)"{key}"\s*:\s*')
            places = [(start, found) for found in label.finditer(start)][:1]
            last = [(end, found) for found in label.finditer(end)][-1:]
            for source, found in last + places if key.startswith("usage") else places + last:
                with suppress(ValueError, RecursionError):
                    fields[key] = json.JSONDecoder().raw_decode(source, found.end())[0]
                    break
        return fields


def _last_event_end(data: bytes | bytearray, start: int, stop: int) -> int:
    end = 0
    for mark in (b"\n\n", b"\n\r\n"):
        if (found := data.rfind(mark, max(start, end - 1), stop)) >= 0:
            end = found + len(mark)
    return end


class ResponseFilter:
    """Decodes a reply, reads its usage and masks keys. Compressed bytes that hold no key pass as they came."""

    def __init__(
        self, headers: CIMultiDict[str], events: ReplyReader, mask: KeyMask, unframe: Callable[[bytes], bytes] = bytes
    ) -> None:
        encoding = headers.get("Content-Encoding", "")
        self._headers = headers
        self.unreadable: str | None = None
        self.must_abort = False  # the client cannot be given the rest
        self._events = events
        self._mask = mask
        self._unframe = unframe
        self._decode = decoder_for(encoding)
        self._compressed = not is_identity(encoding)
        self._withheld = bytearray()
        self._begun = False
        if events.hide_usage:
            self._send_decoded()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what the client may have now. The headers are final once this has yielded anything."""
        try:
            for piece in () if self.unreadable else self._decode(data):
                text = self._mask.feed(piece)
                shown = self._events.feed(self._unframe(text))
                if self._compressed and self._mask.found and not self._begun:
                    self._send_decoded()
                self._begun = self._begun or bool(text)
                if not self._compressed and text:
                    yield shown if self._events.hide_usage else text
        except UndecodableError as error:
            self.unreadable = f"The reply cannot be read: {error}."
        if not self._compressed:
            self.must_abort = self.unreadable is not None
            return
        self._withheld += data
        if self.unreadable:
            yield self._mask.feed(self._release())
        elif self._mask.found:
            self.must_abort = True  # there is no editing a compressed stream that has begun
            self._withheld.clear()
        elif self._begun and not self._mask.held:
            yield self._release()

    def remainder(self) -> bytes:
        """Return what was being held back, now that no more will come."""
        held = self._mask.held
        self._mask.held = b""
        shown = self._events.feed(self._unframe(held)) + (self._events.finish() if self._events.hide_usage else b"")
        if self._compressed:
            return held if self.unreadable else self._release()
        return shown if self._events.hide_usage else held

    def _release(self) -> bytes:
        released, self._withheld = bytes(self._withheld), bytearray()
        return released

    def _send_decoded(self) -> None:
        self._compressed = False
        for name in ("Content-Encoding", "Content-Length"):
            self._headers.popall(name, None)


class ClientWriter:
    """Writes a reply to the client, or keeps it back until `release`.

    A client that has left is no reason to stop reading: the provider bills the whole reply.
    """

    def __init__(self, request: web.BaseRequest | None, reply: web.StreamResponse, *, holding: bool) -> None:
        self._request = request
        self._reply = reply
        self.holding = holding
        self._held: list[Callable[[], Awaitable[None]]] = []

    async def send(self, data: bytes, *, last: bool = False) -> None:
        if self._request is None:
            return
        if self.holding:
            self._held.append(partial(self.send, data, last=last))
            return
        try:
            if not self._reply.prepared:
                await self._reply.prepare(self._request)
            if last:
                await self._reply.write_eof(data)
            elif data:
                await self._reply.write(data)
        except ConnectionError:
            self._request = None

    async def cut(self) -> None:
        """Close without the last chunk, so that the client sees a cut reply."""
        if self.holding:
            self._held.append(self.cut)
            return
        await self.send(b"")
        if self._request is not None and self._request.transport:
            self._request.transport.close()
        self._request = None

    async def release(self) -> None:
        self.holding, held, self._held = False, self._held, []
        for step in held:
            await step()
