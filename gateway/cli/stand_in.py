"""The demo's stand-in for a model: patterns, not intelligence. It knows only what tools tell it."""

import contextlib
import re
from collections.abc import AsyncIterator

from aiohttp import web

from gateway.core.jsontext import Json, loads, to_text
from gateway.server.shared.bodies import json_response


@contextlib.asynccontextmanager
async def stand_in_model() -> AsyncIterator[str]:
    """Serves Chat Completions on loopback, and yields its base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def _complete(request: web.Request) -> web.Response:
    last = (await request.json())["messages"][-1]
    message = _report(last["content"]) if last["role"] == "tool" else _choose_call(last["content"])
    return json_response({"model": "stand-in", "choices": [{"index": 0, "message": message}]})


def _choose_call(question: str) -> Json:
    if found := re.fullmatch(r"What is (.+)\?", question):
        return _call("calculator", expression=found[1])
    if found := re.fullmatch(r"Refund (\d+) euros for order (\w+)\.", question):
        return _call("refund", order=found[2], euros=int(found[1]))
    return {"content": "I only know the demo's questions."}


def _call(name: str, **arguments: object) -> Json:
    return {"tool_calls": [{"type": "function", "function": {"name": name, "arguments": to_text(arguments)}}]}


def _report(result: str) -> Json:
    if result.startswith('{"error"'):
        return {"content": f"I couldn't do that. {loads(result)['error']['message']}"}
    return {"content": f"The tool says: {result}"}
