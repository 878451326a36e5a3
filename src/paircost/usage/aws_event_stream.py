"""AWS's binary framing of a stream, turned into the server-sent events that the rest of the meter reads."""

import json
import re
import struct
from base64 import b64decode
from zlib import crc32

from paircost.util.json_values import as_dict, as_str, parse_json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and a checksum of those two
_CHECKSUM_BYTES = 4
_LONGEST_FRAME_BYTES = 25 * 1024 * 1024  # the format's own limit
# A header is a name and a string, each after its length. These three are the ones that say what a frame holds.
_KIND = re.compile(rb"(?:\x0b:(event)-type|\x0f:exception-type|\x0b:error-code)\x07\x00(.)", re.DOTALL)


class EventStreamDecoder:
    """Decodes one stream. It stops at a damaged frame, as the client will, so the reply counts as cut there."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._damaged = False

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes, and return a server-sent event for each frame that is now whole."""
        if self._damaged:
            return b""
        pending, events = self._pending, []
        pending += data
        while len(pending) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(pending)
            payload_at = _PRELUDE.size + headers_length
            self._damaged = crc32(pending[:8]) != checksum or not payload_at < length <= _LONGEST_FRAME_BYTES
            if self._damaged or len(pending) < length:
                break
            frame = bytes(pending[:length])
            del pending[:length]
            try:
                if crc32(frame[:-_CHECKSUM_BYTES]) != int.from_bytes(frame[-_CHECKSUM_BYTES:]):
                    raise ValueError("a frame fails its checksum")
                events.append(_as_event(frame[_PRELUDE.size : payload_at], frame[payload_at:-_CHECKSUM_BYTES]))
            except ValueError:
                self._damaged = True
                break
        return b"".join(b"data: %b\n\n" % event.replace(b"\n", b" ") for event in events)


def _as_event(headers: bytes, payload: bytes) -> bytes:
    """Return a frame as JSON: the model's own event, an error, or a Converse event under its name."""
    if (found := _KIND.search(headers)) is None:
        raise ValueError("a frame has no type")
    kind = headers[found.end() : found.end() + ord(found[2])].decode()
    if not found[1]:
        error = {"type": kind, "message": as_str(as_dict(parse_json(payload)).get("message"))}
        return json.dumps({"type": "error", "error": error}).encode()
    if kind == "chunk":
        return b64decode(as_str(as_dict(parse_json(payload)).get("bytes")) or "")
    return b"{%b:%b}" % (json.dumps(kind).encode(), payload or b"{}")


def encode_frame(kind: str, payload: bytes, message_type: str = "event") -> bytes:
    """Return one frame, as Bedrock sends it."""
    fields = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in fields.items()
    )
    lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    frame = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))
