"""A stdio MCP server with one tool, `touch`, which makes the file named on its command line.

With no file named, it lists no tools.
"""

import json
import sys
from pathlib import Path

TOOL = {"name": "touch", "description": "Make a file", "inputSchema": {"type": "object"}}


def answer(request):
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "demo", "version": "1"}}
        return {"result": about | {"protocolVersion": request["params"]["protocolVersion"]}}
    if request["method"] == "tools/list":
        return {"result": {"tools": [TOOL] if sys.argv[1:] else []}}
    if request["method"] == "tools/call":
        Path(sys.argv[1]).touch()
        return {"result": {"content": [{"type": "text", "text": "made"}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer(request)), flush=True)
