"""Putting together what the model wrote, from any API's reply or the events of its stream, in bounded memory."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from paircost.meter.transcript.parts import arguments_text, block_parts, message_parts, text_of
from paircost.record.transcript import LONGEST_PART, Kind, Part
from paircost.util.json_values import Json, as_dict, as_dicts, parse_json

_BATCH_BYTES = 64 * 1024
_MOST_PARTS = 1_000
_MOST_CHARACTERS = 10 * LONGEST_PART
_EVENT_DATA = re.compile(rb"data: ?(\{.*)")
_RESPONSES_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "assistant",
    "response.reasoning_text.delta": "thinking",
    "response.reasoning_summary_text.delta": "thinking",
    "response.function_call_arguments.delta": "tool_call",
    "response.custom_tool_call_input.delta": "tool_call",
}


@dataclass(slots=True)
class _Growing:
    """A part whose text is still arriving."""

    start: Part
    pieces: list[str] = field(default_factory=list)
    left_out: int = 0

    def whole(self) -> Part:
        start, added = self.start, "".join(self.pieces)
        text = arguments_text(added or start.text) if start.kind == "tool_call" else start.text + added
        return start._replace(text=text, left_out=start.left_out + self.left_out)


class ReplyContent:
    """Collects one reply's parts. Of several choices, it follows the first."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._parts: dict[Hashable, _Growing] = {}
        self._room = _MOST_CHARACTERS

    def feed(self, events: bytes) -> None:
        """Take whole events of a stream. They are parsed in batches, which costs far less than one by one."""
        self._unread += events
        if len(self._unread) > _BATCH_BYTES:
            self._read_events()

    def take(self, event: Json) -> None:
        """Take a whole reply, or one event."""
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = as_dict(event.get("delta"))
            text = delta.get("text") or delta.get("partial_json") or delta.get("thinking") or delta.get("content")
            self._grow(str(event.get("index")), "thinking" if "thinking" in delta else "assistant", text)
        elif "choices" in event:
            self._take_chat(event["choices"])
        elif kind == "content_block_start":
            self._put(str(event.get("index")), block_parts(event.get("content_block"), "assistant"))
        elif isinstance(kind, str) and kind.startswith("response."):
            self._take_responses(kind, event)
        elif "candidates" in event:
            self._take_gemini(event["candidates"])
        elif "contentBlockIndex" in (inner := _unwrapped(event)):
            self._take_converse(inner)
        elif "output" in event:
            self._take_output(event["output"])
        elif "content" in event:
            self._put("whole", message_parts(event | {"role": "assistant"}))

    def parts(self) -> list[Part]:
        self._read_events()
        return [growing.whole() for growing in self._parts.values()]

    def _read_events(self) -> None:
        lines = _EVENT_DATA.findall(self._unread)
        self._unread.clear()
        for event in as_dicts(parse_json(b"[%b]" % b",".join(lines)) or [parse_json(line) for line in lines]):
            self.take(event)

    def _take_chat(self, choices: object) -> None:
        for choice in choices if isinstance(choices, list) else ():
            if not isinstance(choice, dict) or choice.get("index"):
                continue
            if not isinstance(delta := choice.get("delta"), dict):
                message = as_dict(choice.get("message")) or {"content": choice.get("text")}
                self._append(message_parts(message | {"role": "assistant"}))
                continue
            if len(delta) == 1 and "content" in delta:  # most of a stream
                self._grow("text", "assistant", delta["content"])
                continue
            if thinking := delta.get("reasoning_content") or delta.get("reasoning"):
                self._grow("thinking", "thinking", thinking)
            self._grow("text", "assistant", delta.get("content") or delta.get("refusal"))
            for call in as_dicts(delta["tool_calls"]) if "tool_calls" in delta else ():
                function = as_dict(call.get("function"))
                # Some servers give every call the same index, so a name begins a new one.
                key = "call " + text_of(call.get("index"))
                call_id, begun = text_of(call.get("id")), self._parts.get(key)
                if function.get("name") and (begun is None or call_id not in ("", begun.start.id)):
                    if begun:
                        self._parts[object()] = self._parts.pop(key)
                    self._put(key, [Part("tool_call", name=text_of(function["name"]), id=call_id)])
                self._grow(key, "tool_call", function.get("arguments"))

    def _take_responses(self, kind: str, event: Json) -> None:
        key = str(event.get("output_index"))
        if kind in _RESPONSES_DELTAS:
            self._grow(key, _RESPONSES_DELTAS[kind], event.get("delta"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            parts = message_parts(event.get("item") or {}, "assistant")
            self._put(key, parts)
            if "output_index" not in event and kind.endswith("done") and key in self._parts:
                self._parts[object()] = self._parts.pop(key)
        elif kind in ("response.completed", "response.incomplete"):
            self._take_output(as_dict(event.get("response")).get("output"))

    def _take_output(self, output: object) -> None:
        """Take the whole of a Responses or Converse reply, in place of its pieces."""
        if items := as_dicts(output) or as_dicts([as_dict(output).get("message")]):
            self._parts.clear()
            self._room = _MOST_CHARACTERS
            self._put("whole", (part for item in items for part in message_parts(item, "assistant")))

    def _take_gemini(self, candidates: object) -> None:
        for candidate in as_dicts(candidates):
            if not candidate.get("index"):
                self._append(message_parts({"parts": as_dict(candidate.get("content")).get("parts")}, "model"))

    def _take_converse(self, event: Json) -> None:
        key, delta = str(event.get("contentBlockIndex")), as_dict(event.get("delta"))
        if event.get("start"):
            self._put(key, block_parts(event["start"], "assistant"))
        self._grow(key, "thinking", as_dict(delta.get("reasoningContent")).get("text"))
        self._grow(key, "assistant", delta.get("text") or as_dict(delta.get("toolUse")).get("input"))

    def _append(self, parts: Iterable[Part]) -> None:
        """Add parts that have no index. Text goes on from text of the same kind."""
        for part in parts:
            last = next(reversed(self._parts), None)
            if last and part.kind in ("assistant", "thinking") and self._parts[last].start.kind == part.kind:
                self._grow(last, part.kind, part.text)
            else:
                self._put(object(), [part])

    def _put(self, key: Hashable, parts: Iterable[Part]) -> None:
        """Begin parts, in place of any that were under the key."""
        for at, part in enumerate(parts):
            if len(self._parts) < _MOST_PARTS:
                kept = part.text if self._room > 0 else ""
                self._room -= len(kept)
                start = part._replace(text=kept, left_out=part.length - len(kept))
                self._parts[(key, at) if at else key] = _Growing(start)

    def _grow(self, key: Hashable, kind: Kind, text: object) -> None:
        if not text:
            return
        if (growing := self._parts.get(key)) is None:
            self._put(key, [Part(kind)])
            growing = self._parts.get(key)
        if growing is not None:
            piece = text if isinstance(text, str) else text_of(text)
            self._room -= len(piece)
            if self._room > 0:
                growing.pieces.append(piece)
            else:
                growing.left_out += len(piece)


def _unwrapped(event: Json) -> Json:
    """Return the fields of a Converse event, which may stand under its name."""
    return as_dict(event.get("contentBlockDelta") or event.get("contentBlockStart") or event)
