"""The yardstick: the gateway's HTTP exchanges on plain aiohttp, with no checks, store, log or metrics.

Usage: relay.py PORT BACKEND_URL http|mcp MODEL_PATH
"""

import sys

import aiohttp
import orjson
import uvloop
from aiohttp import web

from benchmarks.backend import SCHEMA

PORT, BACKEND, TRANSPORT, MODEL_PATH = sys.argv[1:]
TOOLS = [{"type": "function", "function": {"name": "echo", "parameters": SCHEMA}}]


async def make_app():
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )

    def post(path, value):
        return session.post(
            BACKEND + path, data=orjson.dumps(value), headers={"Content-Type": "application/json"}
        )

    async def run_tool(arguments):
        if TRANSPORT == "http":
            async with post("/tools/echo", arguments) as answer:
                return (await answer.read()).decode()
        params = {"name": "echo", "arguments": arguments}
        async with post(
            "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        ) as answer:
            return orjson.loads(await answer.read())["result"]["content"][0]["text"]

    async def chat(request):
        body = orjson.loads(await request.read()) | {"tools": TOOLS}
        while True:
            async with post(f"/v1/{MODEL_PATH}", body) as answer:
                if body.get("stream"):
                    await (
                        response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                    ).prepare(request)
                    async for piece in answer.content.iter_any():
                        await response.write(piece)
                    return response
                data = await answer.read()
            if not (message := orjson.loads(data)["choices"][0]["message"]).get("tool_calls"):
                return web.Response(body=data, content_type="application/json")
            body["messages"].append(message)
            for call in message["tool_calls"]:
                result = await run_tool(orjson.loads(call["function"]["arguments"]))
                body["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": result})

    app = web.Application(client_max_size=1 << 26)
    app.add_routes(
        [web.post(f"/v1/{route}", chat) for route in ("chat/completions", "responses", "messages")]
    )
    return app


options = {"access_log": None, "handler_cancellation": True, "shutdown_timeout": 0.1}
web.run_app(make_app(), host="127.0.0.1", port=int(PORT), loop=uvloop.new_event_loop(), **options)
