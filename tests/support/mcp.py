"""The smallest MCP server that a real client will talk to."""

import json

from aiohttp import web

_SOURCE = """\
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "server", "version": "1"}},
        "tools/list": {"tools": [{"name": "find", "description": "Find.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": REPLY}]},
    }
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], {})}), flush=True)
"""


def mcp_server(reply):
    """The source of a server whose one tool, `find`, answers with this Python expression."""
    return _SOURCE.replace("REPLY", reply)


def serve_over_http(upstream, authorization, reply):
    """Have the upstream serve the same tool at /mcp, to callers that send this header. Return that address."""
    earlier = upstream.answer

    async def answer(request, seen):
        if request.path != "/mcp":
            return await earlier(request, seen) if earlier else None
        if seen.headers.get("Authorization") != authorization:
            return web.Response(status=401)
        if seen.method != "POST" or "id" not in seen.json:
            return web.Response(status=202 if seen.method == "POST" else 405)
        info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "server", "version": "1"}}
        results = {
            "initialize": {"protocolVersion": "2025-06-18", **info},
            "tools/list": {"tools": [{"name": "find", "description": "Find.", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": reply}]},
        }
        found = results.get(seen.json["method"])
        outcome = {"result": found} if found else {"error": {"code": -32601, "message": "No such method."}}
        message = json.dumps({"jsonrpc": "2.0", "id": seen.json["id"]} | outcome)
        return web.Response(text=f"event: message\ndata: {message}\n\n", content_type="text/event-stream")

    upstream.answer = answer
    return f"{upstream.url}/mcp"
