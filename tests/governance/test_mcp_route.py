"""`/mcp`, through the official clients where they can say it, and message by message where they can't."""

import asyncio
import base64
import contextlib
import json

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from gateway.core.memory import threads
from tests.support.gateways import rule, rules
from tests.support.people import as_user, key
from tests.support.processes import NODE_MODULES, installed
from tests.support.servers import TOOLS, eventually

ASK_AN_OPERATOR = rules(rule("ask", "refund", approver="operator"))
STATELESS = "2026-07-28"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture(params=["legacy", STATELESS])
def mode(request):
    return request.param


@contextlib.asynccontextmanager
async def connected(gateway, mode=STATELESS, path="/mcp", headers=None, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=20, trust_env=False) as http,
        Client(streamable_http_client(gateway.url + path, http_client=http), mode=mode, **options) as client,
    ):
        yield client


def outcome(result):
    return json.loads(result.content[0].text)["error"]["type"] if result.is_error else "ok"


def rpc(method, number=1, /, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": number} if number else {})


async def call_with_questions(gateway, name, arguments, headers=None, **more):
    envelope = {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    routing = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call", "Mcp-Name": name}
    message = rpc("tools/call", name=name, arguments=arguments, _meta=envelope, **more)
    answer = (await gateway.http("POST", "/mcp", message, routing | (headers or {}))).json
    return answer.get("result") or answer["error"]


def replying(question, action="accept"):
    return {"requestState": question["requestState"], "inputResponses": {"approval": {"action": action}}}


async def test_a_client_gets_its_keys_tools_through_the_same_checks(serve, shop, mode):
    quota = {"per": "key", "every": "day", "calls": 1, "tool": "ping"}
    gateway = await serve(
        keys=[key(excluded_tools=["hold"], quotas=[quota])],
        permissions=rules(rule("deny", "refund", "args.amount > 9")),
    )
    async with connected(gateway, mode, headers=as_user()) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        made = [
            ("lookup", {"order": "7"}),
            ("lookup", {}),
            ("refund", {"amount": 10}),
            ("hold", {}),
            ("ping", {}),
            ("ping", {}),
        ]
        results = [await client.call_tool(*one) for one in made]
    assert tools.keys() == {tool["name"] for tool in TOOLS} - {"hold"}
    assert (tools["lookup"].annotations.read_only_hint, tools["refund"].annotations.read_only_hint) == (
        True,
        False,
    )
    assert list(map(outcome, results)) == [
        "ok",
        "invalid_arguments",
        "denied",
        "unknown_tool",
        "ok",
        "denied",
    ]
    assert results[0].content[0].text == '{"lookup":{"order":"7"}}' and shop.names == ["lookup", "ping"]
    assert len((await gateway.admin("GET", "/admin/runs?api=mcp&user=ann")).json["data"]) == len(made)


@pytest.mark.parametrize(("major", "asks"), [("1", False), ("2", True)])
async def test_the_official_typescript_clients(serve, shop, major, asks):
    installed("mcp-server-filesystem")  # which shows that npm has installed the test packages
    gateway = await serve(keys=[key()])
    arguments = [NODE_MODULES.parent / "mcp_clients.js", gateway.url + "/mcp", major]
    process = await asyncio.create_subprocess_exec(
        installed("node"), *arguments, stdout=asyncio.subprocess.PIPE
    )
    told = json.loads((await process.communicate())[0])
    assert told["tools"] == [tool["name"] for tool in TOOLS] and len(told["questions"]) == asks
    assert [result["isError"] for result in told["results"]] == [False, True, not asks]
    assert shop.names == (["lookup", "erase"] if asks else ["lookup"])


async def test_an_agents_address_needs_a_key_that_may_use_it(serve):
    agents = {"teller": {"model_id": "model", "allowed_tools": ["ping"]}, "boss": {"model_id": "model"}}
    gateway = await serve(
        agents=agents, keys=[key(), key(name="kiosk", key="kiosk-secret", agents=["teller"])]
    )
    async with connected(gateway, path="/mcp/teller", headers=as_user()) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["ping"]
        assert outcome(await client.call_tool("lookup", {"order": "7"})) == "unknown_tool"
    asked = [("/mcp/boss", as_user(secret="kiosk-secret")), ("/mcp/nobody", as_user()), ("/mcp", {})]
    answers = [await gateway.http("POST", path, rpc("ping"), headers) for path, headers in asked]
    assert [(answer.status, answer.json["error"]["code"]) for answer in answers] == [
        (403, -32600),
        (404, -32600),
        (401, -32600),
    ]


async def test_a_page_from_elsewhere_is_refused(gateway):
    for headers in ({"Origin": "https://evil.example"}, {"Host": "evil.example"}):
        assert (await gateway.http("POST", "/mcp", rpc("ping"), headers)).status == 403
    assert (await gateway.http("GET", "/mcp")).status == 405


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"{", {}, 400, -32700),
        ([rpc("ping")], {}, 400, -32600),
        ({"id": 1, "method": "ping"}, {}, 400, -32600),
        (rpc("ping") | {"id": None}, {}, 400, -32600),
        (rpc("ping") | {"params": []}, {}, 400, -32600),
        (rpc("prompts/list"), {}, 200, -32601),
        (rpc("initialize"), {}, 200, -32602),
        (rpc("tools/call", name=7), {}, 200, -32602),
        (rpc("tools/call", name="ping", arguments="{}"), {}, 200, -32602),
        (rpc("tools/list", cursor="next"), {}, 200, -32602),
        (rpc("tools/list"), {"MCP-Protocol-Version": "1999-01-01"}, 400, -32602),
        (rpc("tools/list"), {"MCP-Protocol-Version": STATELESS}, 400, -32602),
    ],
)
async def test_a_malformed_message_gets_the_specs_error(gateway, shop, body, headers, status, code):
    answer = await gateway.http("POST", "/mcp", body, headers)
    assert (answer.status, answer.json["error"]["code"], shop.ran) == (status, code, [])


async def test_a_held_call_tells_of_its_wait_and_keeps_its_connection_alive(serve, shop, mode):
    gateway, told = await serve(permissions=ASK_AN_OPERATOR, limits={"keepalive": 0.05}), []

    async def note(progress, total, message):
        told.append(message)

    async with connected(gateway, mode) as client:
        calling = asyncio.create_task(client.call_tool("refund", {"amount": 5}, progress_callback=note))
        await eventually(lambda: told)
        assert (told, shop.ran) == (["Waiting for an operator's approval."], [])
        await gateway.decide((await gateway.waiting())[0])
        assert outcome(await calling) == "ok" and shop.names == ["refund"]


async def test_a_tools_image_is_an_image(serve, tmp_path):
    (tmp_path / "camera.py").write_text(
        f"from tool_servers import tool\n@tool\ndef snap() -> bytes: return {PNG!r}"
    )
    gateway = await serve(tool_servers={"camera": {"type": "python", "module": str(tmp_path / "camera.py")}})
    async with connected(gateway) as client:
        (image,) = (await client.call_tool("snap")).content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)


@pytest.mark.parametrize(
    ("mode", "reply", "expected"),
    [
        (STATELESS, "accept", "ok"),
        (STATELESS, "decline", "denied"),
        (STATELESS, "cancel", "denied"),
        (STATELESS, None, "denied"),
        ("legacy", "accept", "denied"),
    ],
)
async def test_the_user_is_asked_where_the_client_can_ask(gateway, shop, mode, reply, expected):
    async def answer(_, question):
        assert 'erase {\n  "id": 4\n}' in question.message
        return types.ElicitResult(action=reply, content={} if reply == "accept" else None)

    async with connected(gateway, mode, elicitation_callback=reply and answer) as client:
        assert outcome(await client.call_tool("erase", {"id": 4})) == expected
    assert len(shop.ran) == (expected == "ok")
    assert len((await gateway.admin("GET", "/admin/runs")).json["data"]) == 1
    await gateway.records(("erase", "done", expected))


async def test_a_yes_counts_once_and_only_for_the_call_and_caller_that_were_asked(serve, shop, store):
    gateway, other = await serve(keys=[key()], store=store), await serve(keys=[key()], store=store)
    question = await call_with_questions(gateway, "erase", {"id": 1}, as_user())
    await gateway.records(("erase", "waiting", None))
    for name, arguments, who in [
        ("erase", {"id": 2}, "ann"),
        ("ping", {"id": 1}, "ann"),
        ("erase", {"id": 1}, "bob"),
    ]:
        refused = await call_with_questions(other, name, arguments, as_user(who), **replying(question))
        assert refused["code"] == -32602
    unanswered = await call_with_questions(
        other, "erase", {"id": 1}, as_user(), requestState=question["requestState"]
    )
    assert unanswered == question and shop.ran == []
    for replica in (other, gateway, gateway):
        assert not (await call_with_questions(replica, "erase", {"id": 1}, as_user(), **replying(question)))[
            "isError"
        ]
    assert shop.ran == [("erase", {"id": 1})]


async def test_a_reply_may_reorder_the_arguments_but_not_make_up_its_question(gateway):
    question = await call_with_questions(gateway, "erase", {"id": 1, "why": ""})
    made_up = await call_with_questions(
        gateway, "erase", {"id": 1}, **replying({"requestState": "apr-\ud800"})
    )
    assert made_up["code"] == -32602
    assert not (await call_with_questions(gateway, "erase", {"why": "", "id": 1}, **replying(question)))[
        "isError"
    ]


async def test_a_yes_meets_the_newest_rules(gateway, shop):
    question = await call_with_questions(gateway, "erase", {"id": 1})
    await gateway.reload(permissions=rules(rule("deny", "erase", "args.id == 1")))
    assert (await call_with_questions(gateway, "erase", {"id": 1}, **replying(question)))["isError"]
    assert shop.ran == []


async def test_a_cancelled_call_does_not_start_when_it_is_approved(serve, shop, store):
    gateway, other = [await serve(permissions=ASK_AN_OPERATOR, store=store) for _ in range(2)]
    message, session = rpc("tools/call", 7, name="refund", arguments={"amount": 5}), {"Mcp-Session-Id": "a"}
    calling = asyncio.create_task(gateway.http("POST", "/mcp", message, session))
    (waiting,) = await eventually(gateway.waiting)
    cancel = rpc("notifications/cancelled", None, requestId=7)
    assert (await other.http("POST", "/mcp", cancel, {"Mcp-Session-Id": "another"})).status == 202
    assert not (await asyncio.wait([calling], timeout=0.3))[0]
    await other.http("POST", "/mcp", cancel, session)
    assert (await calling).events == []

    async def is_gone():
        return (await gateway.waiting())[0]["client_gone"]

    await eventually(is_gone)
    assert (await gateway.decide(waiting)).json["client_gone"] and shop.ran == []


async def test_a_call_that_timed_out_in_the_client_is_not_made_again_by_its_retry(gateway, shop):
    session = {"Mcp-Session-Id": "a"}
    first = asyncio.create_task(gateway.http("POST", "/mcp", rpc("tools/call", 1, name="hold"), session))
    await eventually(lambda: shop.ran)
    await gateway.http("POST", "/mcp", rpc("notifications/cancelled", None, requestId=1), session)
    await first
    shop.release.set()
    again = await gateway.http("POST", "/mcp", rpc("tools/call", 2, name="hold"), session)
    assert not again.json["result"]["isError"] and shop.names == ["hold"]


async def test_called_is_the_threads_or_else_the_callers_last_hour(serve, store, monkeypatch):
    monkeypatch.setattr(threads, "HOUR", 2)
    gateway = await serve(
        keys=[key()], store=store, permissions=rules(rule("deny", "ping", "'lookup' in called"))
    )

    async def is_denied(headers):
        return (await call_with_questions(gateway, "ping", {}, headers))["isError"]

    async def is_allowed_again():
        return not await is_denied(as_user())

    one, another = (as_user("eve", **{"x-gateway-thread": name}) for name in ("one", "another"))
    for headers in (one, as_user()):
        await call_with_questions(gateway, "lookup", {"order": "7"}, headers)
    callers = [as_user(), as_user("bob"), as_user("eve"), one, another]
    assert [await is_denied(headers) for headers in callers] == [True, False, False, True, False]
    await eventually(is_allowed_again)
    assert await is_denied(one)
