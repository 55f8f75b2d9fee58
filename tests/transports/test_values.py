"""No value changes silently on its way to a tool or back."""

import base64
import json

import pytest
from aiohttp import web

from tests.support.servers import Sends, Server, calls, listed, shape

LONG = "1.123456789012345678"
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(60)).decode()


class Verbatim(Server):
    """An MCP server whose one tool answers with the text of `result`, as JSON or as an event."""

    def __init__(self, result, as_event):
        self.result, self.as_event = result, as_event

    def routes(self):
        return [web.post("/", self._answer)]

    async def _answer(self, request):
        asked = await request.json()
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "v", "version": "1"},
        }
        known = {
            "initialize": hello,
            "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
        }
        if "id" not in asked:
            return web.Response(status=202)
        result = json.dumps(known[asked["method"]]) if asked["method"] in known else self.result
        text = f'{{"jsonrpc": "2.0", "id": {json.dumps(asked["id"])}, "result": {result}}}'
        if self.as_event:
            return web.Response(text=f"data: {text}\n\n", content_type="text/event-stream")
        return web.Response(text=text, content_type="application/json")


@pytest.fixture(params=[False, True], ids=["json", "event"])
def looking(request, serve, started):
    async def start(result):
        server = await started(Verbatim(result, request.param))
        return await serve(tool_servers={"it": {"type": "mcp", "url": server.url}})

    return start


async def test_a_long_decimal_in_an_http_result_keeps_its_digits(serve, shop):
    shop.tools = [listed("answer", shape(body="string", type="string"), output_schema=shape(eth="number"))]
    body = f'{{"eth":{LONG},"wei":{10**30},"rate":0.1}}'
    assert (await (await serve()).tool("answer", body=body, type="application/json")).text == body


async def test_structured_content_keeps_its_digits_and_its_infinities(looking):
    gateway = await looking(
        f'{{"content": [], "structuredContent": {{"eth": {LONG}, "most": Infinity, "mean": NaN}}}}'
    )
    assert (await gateway.tool("look")).text == f'{{"eth":{LONG},"most":"Infinity","mean":"NaN"}}'


async def test_base64_that_repeats_a_binary_part_is_left_out(looking, model):
    image = {"type": "image", "mimeType": "image/png", "data": PICTURE}
    gateway = await looking(
        json.dumps({"content": [image], "structuredContent": {"title": "shelf", "all": [image]}})
    )
    model.says(calls("look"), "Seen.")
    await gateway.ask()
    assert "shelf" in model.results[0]
    assert PICTURE not in model.results[0]


async def test_an_infinity_from_python_becomes_text(serve, tmp_path):
    (tmp_path / "ours.py").write_text(
        "from tool_servers import tool\n@tool\ndef look():\n    return [1e999, None]\n"
    )
    gateway = await serve(tool_servers={"ours": {"type": "python", "module": str(tmp_path / "ours.py")}})
    assert (await gateway.tool("look")).json == ["Infinity", None]


@pytest.mark.parametrize(
    ("number", "is_sent"), [("0.1", True), ("0.30000000000000004", True), (LONG, False), ("1e-999", False)]
)
async def test_a_decimal_argument_keeps_its_digits_or_is_refused_on_every_route(
    gateway, model, shop, number, is_sent
):
    arguments = f'{{"eth": {number}}}'
    made = f'{{"name": "ping", "arguments": {arguments}}}'
    as_an_object = f'{{"choices": [{{"message": {{"tool_calls": [{{"function": {made}}}]}}}}]}}'
    model.says(Sends([as_an_object.encode()], headers={"Content-Type": "application/json"}), "Done.")
    await gateway.ask()
    await gateway.http("POST", "/v1/tools/ping", arguments)
    over_mcp = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {made}}}'
    await gateway.http("POST", "/mcp", over_mcp)
    assert shop.ran == [("ping", {"eth": float(number)})] * 3 * is_sent


@pytest.mark.parametrize(
    ("kind", "status"), [("application/merge-patch+json", 422), ("application/json", 200)]
)
async def test_a_null_that_the_schema_refuses_is_dropped_unless_it_is_in_a_merge_patch(
    serve, shop, tmp_path, kind, status
):
    patch = {"operationId": "edit", "requestBody": {"content": {kind: {"schema": shape(owner="string")}}}}
    (tmp_path / "spec.json").write_text(
        json.dumps({"openapi": "3.1.0", "paths": {"/issue": {"patch": patch}}})
    )
    gateway = await serve(
        tool_servers={"api": {"type": "openapi", "spec": str(tmp_path / "spec.json"), "url": shop.url}}
    )
    assert (await gateway.tool("edit", owner=None)).status == status
