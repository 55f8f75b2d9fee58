"""What remote MCP servers do to a call, in the handshake revisions and in 2026-07-28."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web

from tests.support.servers import Server, calls, eventually

SEEN = {"content": [{"type": "text", "text": "seen"}]}
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}


def rpc(message, status=200, **answer):
    return web.json_response({"jsonrpc": "2.0", "id": message.get("id"), **answer}, status=status)


def events(*messages, first=""):
    text = first + "".join(f"data: {json.dumps({'jsonrpc': '2.0', **one})}\n\n" for one in messages)
    return web.Response(text=text, content_type="text/event-stream")


class Remote(Server):
    """`on_call` answers a `tools/call`. Only a balancer's cookie leads to its sessions."""

    def __init__(self, modern=False, lost=404):
        self.modern, self.lost, self.sessions, self._numbers = modern, lost, set(), itertools.count()
        self.messages, self.calls, self.resumed = [], [], None
        self.tools = [{"name": "look", "inputSchema": {"type": "object"}}]

    async def on_call(self, message, request):
        return rpc(message, result=SEEN | (MODERN if self.modern else {}))

    def routes(self):
        return [web.post("/mcp", self._post), web.get("/mcp", self._get)]

    async def _get(self, request):
        return (
            events(self.resumed) if request.headers.get("Last-Event-ID") == "7" else web.Response(status=405)
        )

    async def _post(self, request):
        self.messages.append(message := await request.json())
        method = message.get("method")
        if method == "initialize" and not self.modern:
            about = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "a", "version": "1"},
            }
            answer = rpc(message, result=about)
            self.sessions.add(session := str(next(self._numbers)))
            answer.headers["Mcp-Session-Id"] = session
            answer.set_cookie("node", "a")
            return answer
        is_known = (
            request.headers.get("Mcp-Session-Id") in self.sessions and request.cookies.get("node") == "a"
        )
        if not (self.modern or is_known):
            return web.Response(status=self.lost, text="no")
        if method == "tools/call":
            self.calls.append((message, request.headers))
            return await self.on_call(message, request)
        results = {
            "tools/list": {"tools": self.tools},
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
        }
        if method in results:
            return rpc(message, result=results[method] | (MODERN if self.modern else {}))
        return (
            rpc(message, 400, error={"code": -32601, "message": "no"})
            if "id" in message and method
            else web.Response(status=202)
        )


@pytest.fixture
def before(serve, started):
    async def start(remote, **settings):
        url = (await started(remote)).url + "/mcp"
        return await serve(tool_servers={"it": {"type": "mcp", "url": url, **settings}})

    return start


@pytest.mark.parametrize("modern", [False, True])
async def test_only_a_new_server_is_sent_the_new_method(before, modern):
    gateway = await before(remote := Remote(modern))
    assert (await gateway.tool("look")).text == "seen"
    methods = {message["method"] for message in remote.messages}
    assert ("server/discover" in methods, "initialize" in methods) == (modern, not modern)
    assert remote.calls[0][1].get("Mcp-Name") == ("look" if modern else None)


@pytest.mark.parametrize("lost", [400, 404])
async def test_a_lost_session_is_renewed(before, lost):
    gateway = await before(remote := Remote(lost=lost))
    remote.sessions.clear()
    assert (await gateway.tool("look")).text == "seen" and len(remote.calls) == 1


@pytest.mark.parametrize("status", [200, 400, 500])
async def test_an_error_keeps_its_message_and_the_call_is_not_repeated(before, status):
    async def refuse(message, _):
        return rpc(message, status, error={"code": -32000, "message": "the browser session has expired"})

    gateway = await before(remote := Remote())
    remote.on_call = refuse
    error = (await gateway.tool("look")).json["error"]
    assert (error["type"], len(remote.calls)) == ("execution_failed", 1) and "browser session" in error[
        "message"
    ]


async def test_a_stream_may_ping_report_and_be_resumed(before, model):
    async def stop_early(message, _):
        remote.resumed = {"id": message["id"], "result": SEEN}
        progress = {
            "progressToken": message["params"]["_meta"]["progressToken"],
            "progress": 1,
            "message": "half",
        }
        asked = [{"id": "p", "method": "ping"}, {"method": "notifications/progress", "params": progress}]
        return events(*asked, first="id: 7\nretry: 10\ndata:\n\n")

    gateway = await before(remote := Remote())
    remote.on_call = stop_early
    model.says(calls("look"), "Done.")
    assert '"message":"half"' in (await gateway.chat({"x-gateway-trace": "1"}, stream=True)).text
    assert (model.results, len(remote.calls)) == (["seen"], 1)
    await eventually(lambda: {"jsonrpc": "2.0", "id": "p", "result": {}} in remote.messages)


@pytest.mark.parametrize(("read_only", "sent"), [([], 1), (["look"], 2)])
@pytest.mark.parametrize("fault", ["stream", "connection"])
async def test_only_a_read_is_sent_again_when_its_answer_is_lost(before, fault, read_only, sent):
    async def lose(_, request):
        if fault == "connection":
            request.transport.abort()
        return events()

    gateway = await before(remote := Remote(), read_only=read_only)
    remote.on_call = lose
    assert ((await gateway.tool("look")).json["error"]["type"], len(remote.calls)) == (
        "outcome_unknown",
        sent,
    )


@pytest.mark.parametrize("body", ["[]", "{", '{"result": {"content": 7}}', '{"error": "no"}'])
async def test_an_answer_that_is_not_mcp_is_invalid_output(before, body):
    async def babble(*_):
        return web.Response(text=body, content_type="application/json")

    gateway = await before(remote := Remote())
    remote.on_call = babble
    assert (await gateway.tool("look")).json["error"]["type"] == "invalid_output"


async def test_a_call_that_times_out_is_cancelled(before):
    gateway = await before(remote := Remote(), timeout=0.2)
    remote.on_call = lambda *_: asyncio.Event().wait()
    assert (await gateway.tool("look")).status == 504
    told = await eventually(
        lambda: [one for one in remote.messages if one["method"] == "notifications/cancelled"]
    )
    assert told[0]["params"]["requestId"] == remote.calls[0][0]["id"]


async def test_a_server_may_ask_to_be_called_again_with_its_state(before):
    async def put_off(message, _):
        later = {"resultType": "input_required", "requestState": "halfway"}
        return rpc(
            message, result=SEEN | MODERN if message["params"].get("requestState") == "halfway" else later
        )

    gateway = await before(remote := Remote(modern=True))
    remote.on_call = put_off
    assert ((await gateway.tool("look")).text, len(remote.calls)) == ("seen", 2)


async def test_both_transports_reasons_are_given(serve, started):
    class Odd(Server):
        def routes(self):
            return [web.route("*", "/mcp", self._refuse)]

        async def _refuse(self, request):
            return web.Response(status=405 if request.method == "POST" else 401)

    gateway = await serve(tool_servers={"it": {"type": "mcp", "url": (await started(Odd())).url + "/mcp"}})
    (server,) = (await gateway.admin("GET", "/admin/servers")).json["data"]
    assert server["last_error"] == "over `http`, it answered 405; over `sse`, it answered 401"


@pytest.mark.parametrize("modern", [False, True])
async def test_a_flaw_costs_at_most_its_own_tool(serve, started, modern):
    remote = await started(Remote(modern))
    outputs = {
        "empty": {},
        "odd": {"type": "object", "required": True},
        "text": "no",
        "list": {"type": "array"},
    }
    remote.tools = [{"name": name, "outputSchema": schema} for name, schema in outputs.items()]
    remote.tools += [
        {"name": "hinted", "annotations": 7},
        {"name": "broken", "inputSchema": {"required": "a"}},
    ]
    gateway = await serve(tool_servers={"remote": {"type": "mcp", "url": remote.url + "/mcp"}})
    assert await gateway.tool_names() == [*outputs, "hinted"]
    assert [(await gateway.tool(name)).status for name in outputs] == [200, 200, 200, 502]
