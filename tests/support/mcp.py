"""The smallest MCP server that a real client will talk to."""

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
