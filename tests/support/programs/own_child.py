"""A stdio MCP server that says which process it is, and what it was started with."""

import json
import os
import sys

about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "own", "version": "1"}}
results = {
    "initialize": about,
    "tools/list": {"tools": [{"name": "about", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": json.dumps([os.getpid(), sys.argv[1]])}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}
        print(json.dumps(answer), flush=True)
