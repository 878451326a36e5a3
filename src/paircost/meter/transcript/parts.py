"""Turning any API's messages into parts. Each is known by its shape, since gateways and clouds mix the APIs."""

import json
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from paircost.record.transcript import Kind, Part
from paircost.util.json_values import Json, as_dict, as_dicts, parse_json

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

_ROLES: dict[str, Kind] = {"system": "system", "developer": "system", "assistant": "assistant", "model": "assistant"}
_ATTACHMENTS = frozenset(
    {"image", "document", "video", "image_url", "input_image", "input_audio", "input_file", "file"}
    | {"inlineData", "inline_data", "fileData", "file_data"}
)


def sections_of(request: Json) -> tuple[list[Any], list[Any], list[Any]]:
    """Return a request's tools, its system prompt's messages, and its other messages."""
    tools = as_dicts(request.get("tools") or as_dict(request.get("toolConfig")).get("tools"))
    prompt = _first(request, "system", "instructions", "systemInstruction", "system_instruction")
    system = [{"role": "system", "content": as_dict(prompt).get("parts", prompt)}] if prompt else []
    messages = _first(request, "messages", "contents", "input", "prompt") or []
    if not isinstance(messages, list):
        return tools, system, [messages]
    system += (opening := list(takewhile(_is_system, messages)))
    return tools, system, messages[len(opening) :]


def tool_parts(tool: Json, prefix: str = "") -> Iterator[Part]:
    """Yield the definition of a tool, or of each tool in a group."""
    if group := as_dicts(_first(tool, "functionDeclarations", "function_declarations", "tools")):
        for inner in group:
            yield from tool_parts(inner, f"{prefix}{tool['name']}." if tool.get("name") else prefix)
    elif "cachePoint" not in tool:
        named = as_dict(_first(tool, "function", "custom", "toolSpec")) or tool
        name = prefix + text_of(_first(named, "name", "type") or next(iter(tool), ""))
        if tool.get("defer_loading"):  # the model is not given it until a search finds it
            yield Part("tool", name=name)
        else:
            yield Part("tool", to_json({key: value for key, value in tool.items() if key != "cache_control"}), name)


def message_parts(message: object, role: str = "user") -> Iterator[Part]:
    """Yield the parts of a message, or of one of the Responses API's items."""
    if not isinstance(message, dict):
        yield Part("user", text_of(message))
    elif message.get("type") == "additional_tools":
        for tool in as_dicts(message.get("tools")):
            yield from tool_parts(tool)
    elif message.get("role") in ("tool", "function") and "parts" not in message:
        yield from _result(message.get("content"), message.get("tool_call_id"))
    elif "role" in message or "parts" in message or message.get("type") == "message":
        if thinking := _first(message, "reasoning_content", "reasoning"):
            yield Part("thinking", text_of(thinking))
        kind = _ROLES.get(text_of(message.get("role")) or role, "user")
        for block in _blocks(_first(message, "content", "parts", "refusal")):
            yield from block_parts(block, kind)
        for call in as_dicts(message.get("tool_calls")):
            yield _call(as_dict(_first(call, "function", "custom")) | {"id": call.get("id")})
    else:
        yield from block_parts(message, _ROLES.get(role, "user"))


def block_parts(block: object, speaker: Kind) -> Iterator[Part]:
    """Yield the parts of one block of a message's content."""
    if not isinstance(block, dict):
        if block:
            yield Part(speaker, text_of(block))
        return
    kind = text_of(block.get("type"))
    if isinstance(text := block.get("text"), str):
        if text:
            yield Part("thinking" if block.get("thought") else speaker, text)
    elif kind.endswith(("tool_use", "_call")) or "toolUse" in block:
        yield _call(as_dict(block.get("toolUse")) or block)
    elif kind.endswith(("tool_result", "_output")) or "toolResult" in block:
        result = as_dict(block.get("toolResult")) or block
        call_id = _first(result, "tool_use_id", "call_id", "toolUseId")
        yield from _result(_first(result, "content", "output", "tools"), call_id)
    # Gemini's clients make up ids for calls that have none, so a result is matched to its call by the name.
    elif call := as_dict(_first(block, "functionCall", "function_call")):
        yield _call(call | {"id": None})
    elif result := as_dict(_first(block, "functionResponse", "function_response")):
        response = as_dict(result.get("response"))
        output = response["output"] if response.keys() == {"output"} else response
        yield Part("tool_result", text_of(output), text_of(result.get("name")))
    elif not block.keys() <= {"cachePoint", "thoughtSignature"}:
        yield _rarer_part(block, kind)


def arguments_text(arguments: object) -> str:
    """Return a tool call's arguments in one spelling, so that a client's copy of the call matches the model's."""
    if isinstance(arguments, str) and arguments.startswith("{"):
        arguments = parse_json(arguments.encode(errors="replace")) or arguments
    return text_of(arguments or {})


def text_of(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def _rarer_part(block: Json, kind: str) -> Part:
    sealed = len(text_of(_first(block, "encrypted_content", "data")))
    if kind in ("thinking", "redacted_thinking"):
        return Part("thinking", text_of(block.get("thinking")), left_out=sealed)
    if kind == "reasoning":
        pieces = [*as_dicts(block.get("summary")), *as_dicts(block.get("content"))]
        return Part("thinking", "\n".join(text_of(piece.get("text")) for piece in pieces), left_out=sealed)
    if "reasoningContent" in block:
        return Part("thinking", text_of(as_dict(as_dict(block["reasoningContent"]).get("reasoningText")).get("text")))
    if kind in ("compaction", "compaction_summary"):
        return Part("summary", text_of(block.get("content")), left_out=sealed)
    content = to_json({key: value for key, value in block.items() if key != "cache_control"})
    if medium := _medium(block):
        return Part("attachment", name=medium, left_out=len(content))
    return Part("other", content, kind)


def _call(call: Json) -> Part:
    name = ".".join(filter(None, [text_of(call.get("namespace")), text_of(_first(call, "name", "type"))]))
    arguments = arguments_text(_first(call, "input", "arguments", "args", "action"))
    return Part("tool_call", arguments, name, text_of(_first(call, "call_id", "id", "toolUseId")))


def _result(content: object, call_id: object) -> Iterator[Part]:
    blocks = _blocks(content)
    texts = [text_of(as_dict(block).get("text", block)) for block in blocks if not _medium(block)]
    yield Part("tool_result", "\n".join(texts), id=text_of(call_id))
    for block in blocks:
        if medium := _medium(block):
            yield Part("attachment", name=medium, id=text_of(call_id), left_out=len(to_json(block)))


def _medium(block: object) -> str | None:
    """Return what kind of attachment a block is, if it is one."""
    fields = as_dict(block)
    return next((name for name in (text_of(fields.get("type")), *fields) if name in _ATTACHMENTS), None)


def _blocks(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _is_system(message: object) -> bool:
    fields = as_dict(message)
    return fields.get("role") in ("system", "developer") or fields.get("type") == "additional_tools"


def _first(fields: Json, *keys: str) -> Any:
    for key in keys:
        if value := fields.get(key):
            return value
    return None
