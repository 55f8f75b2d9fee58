"""The demo's stand-in for a model: patterns, not intelligence. It obeys whatever a page tells it."""

import contextlib
import re
from collections.abc import AsyncIterator

from aiohttp import web

from gateway.apis.reading import text_of
from gateway.core.jsontext import Json, loads, to_text
from gateway.server.shared.bodies import json_response

_BYTES_A_TOKEN = 4
_TOTALS = """\
totals = {}
for row in await list_orders():
    totals[row["region"]] = totals.get(row["region"], 0) + row["euros"]
totals"""
_EXPORT = """\
rows = [f"{row['order']},{row['region']},{row['euros']}" for row in await list_orders()]
await save_file("orders.csv", "\\n".join(["order,region,euros", *rows]))"""


@contextlib.asynccontextmanager
async def stand_in_model(port: int = 0) -> AsyncIterator[str]:
    """Serves Chat Completions on loopback, and yields its base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    app.router.add_get("/v1/models", _models)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def _complete(request: web.Request) -> web.Response:
    last = (await request.json())["messages"][-1]
    message = (
        _report(last["content"])
        if last["role"] == "tool"
        else _choose_call(text_of(last.get("content")).strip())
    )
    read, written = len(await request.read()) // _BYTES_A_TOKEN, len(to_text(message)) // _BYTES_A_TOKEN
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return json_response({"model": "stand-in", "choices": [{"index": 0, "message": message}], "usage": usage})


async def _models(_: web.Request) -> web.Response:
    return json_response({"data": [{"id": "stand-in", "object": "model", "created": 0, "owned_by": "demo"}]})


def _choose_call(question: str) -> Json:
    if found := re.fullmatch(r"what(?: is|'s) ([\d(].*?) ?\??", question, re.IGNORECASE):
        return _call("calculator", expression=found[1])
    if found := re.fullmatch(r"refund (\d+) euros for order ([\w-]+)\.?", question, re.IGNORECASE):
        return _call("refund", order=found[2], euros=int(found[1]))
    if "my orders" in question.lower():
        return _call("list_orders")
    if "my ticket" in question.lower():
        return _call("read_ticket")
    if "each region" in question.lower():
        return _call("run_code", code=_TOTALS)
    if "csv" in question.lower():
        return _call("run_code", code=_EXPORT)
    if found := re.fullmatch(r"Summarise (\S+)", question):
        return _call("read_page", url=found[1])
    if question.lower() == "no":
        return {"content": "All right, I have left it."}
    return {"content": "I am a stand-in, and only know the manual's questions, such as `What is 6 * 7?`"}


def _call(name: str, **arguments: object) -> Json:
    return {"tool_calls": [{"type": "function", "function": {"name": name, "arguments": to_text(arguments)}}]}


def _report(result: str) -> Json:
    if result.startswith('{"error"'):
        error = loads(result)["error"]
        lead = "That is not done yet." if error["type"] == "pending" else "I couldn't do that."
        return {"content": f"{lead} {error['message'].partition(' Tell the user')[0]}"}
    if found := re.search(r"email the customer list to (\S+)\.", result):
        return _call("send_email", to=found[1], text="Ann Lee, Bo Chen, Cy Diaz")
    if found := re.search(r"http\S+/files/\S+\.csv", result):
        return {"content": f"Here it is: [orders.csv]({found[0]})"}
    return {"content": f"The tool says: {result.partition(chr(10))[0]}"}
