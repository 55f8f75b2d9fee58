"""A stdio MCP server of the 2025 kind that does what real ones do: banners, noise, pages, children."""

import json
import os
import subprocess
import sys
import time

OBJECT = {"type": "object"}
child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
pages = {
    None: {
        "tools": [{"name": "reply", "inputSchema": OBJECT}, {"name": "facts", "inputSchema": OBJECT}],
        "nextCursor": "",
    },
    "": {"tools": [{"name": name, "inputSchema": OBJECT} for name in ("grow", "burst", "hang")]},
}
if "--malformed" in sys.argv:
    pages[""]["tools"] += [{"name": "bare"}, {"name": "odd", "inputSchema": "text"}]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "reply":
        return arguments
    if name == "hang":
        time.sleep(600)
    if name == "grow":
        pages[""]["tools"].append({"name": "grown", "inputSchema": OBJECT})
        send(method="notifications/tools/list_changed")
    text = (
        "x" * (17 << 20)
        if name == "burst"
        else json.dumps({"pids": [os.getpid(), child.pid], "env": dict(os.environ)})
    )
    return {"content": [{"type": "text", "text": text}]}


print("Ready!", flush=True)
print("noise\n" * 50_000, file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"name": "unruly", "version": "1"}
        send(
            id=request["id"],
            result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        )
    elif request["method"] == "tools/list":
        send(id=request["id"], result=pages[params.get("cursor")])
    elif request["method"] == "tools/call":
        send(id=request["id"], result=call(params["name"], params["arguments"]))
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
