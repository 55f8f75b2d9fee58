"""Which calls the user must confirm with no rule written, and what keeps a question honest."""

import json

import pytest

from tests.support.gateways import assistant, rule, rules, user
from tests.support.servers import call, calls, eventually, reply

LATER = rules(rule("ask", "refund", approver="operator", wait=False))


@pytest.fixture
def deleting(serve, shop, tmp_path):
    paths = {"/customers/{id}": {"delete": {"operationId": "remove"}, "put": {"operationId": "change"}}}
    (tmp_path / "spec.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    servers = {"api": {"type": "openapi", "spec": str(tmp_path / "spec.json"), "url": shop.url}}
    return lambda **sections: serve(tool_servers=servers, **sections)


async def test_the_models_delete_waits_for_a_yes_and_its_put_does_not(deleting, model, shop):
    gateway = await deleting()
    model.says(calls("change", id="7"), calls("remove", id="7"), "Gone.")
    question = await gateway.ask()
    assert [method for method, _, _ in shop.other] == ["PUT"]
    await gateway.ask(user(), question.message, user("yes"))
    assert [method for method, _, _ in shop.other] == ["PUT", "DELETE"]


async def test_a_program_is_not_asked_and_an_mcp_client_gets_the_hint(deleting):
    gateway = await deleting()
    listed = await gateway.http("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    hints = {
        tool["name"]: tool["annotations"].get("destructiveHint") for tool in listed.json["result"]["tools"]
    }
    assert hints == {"remove": True, "change": None}
    assert (await gateway.tool("remove", id="7")).status == 200


@pytest.mark.parametrize(
    ("default", "allowing", "is_asked"),
    [
        ("allow", rule("allow", "remove"), False),
        ("allow", rule("allow", "api/*"), True),
        ("deny", rule("allow", "remove"), True),
        ("deny", rule("allow", "api/*", confirm=False), False),
        ("allow", rule("allow", "remove", "args.id == '8'", confirm=False), True),
        ("allow", rule("allow", "remove", "args.missing", confirm=False), True),
    ],
)
async def test_what_waives_confirmation(deleting, model, default, allowing, is_asked):
    gateway = await deleting(permissions=rules(allowing, default=default))
    model.says(calls("remove", id="7"), "Gone.")
    assert ("approval" in (await gateway.ask()).text) is is_asked


@pytest.mark.parametrize(
    ("arguments", "status"),
    [({}, 200), ({"method": "HEAD"}, 200), ({"body": "secret"}, 403), ({"body": {}}, 403)],
)
async def test_a_get_needs_confirmation_only_with_a_body(serve, shop, arguments, status):
    web = {"type": "builtin", "name": "http", "allowed_hosts": ["127.0.0.1"]}
    gateway = await serve(tool_servers={"web": web})
    assert (await gateway.tool("http_request", url=shop.url + "/page", **arguments)).status == status


async def test_a_streamed_question_follows_the_end_of_an_open_comment(gateway, model):
    model.says(reply(call("erase", id=1), content="Shall I go on?\n\n<!-- So"))
    gateway.stream = True
    assert "-->" in (await gateway.ask()).text.partition("Your approval")[0]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/admin/approvals/x"),
        ("POST", "/admin/reload"),
        ("POST", "/admin/servers/shop/login"),
        ("DELETE", "/v1/config/agents/x"),
    ],
)
async def test_an_unknown_field_in_the_admin_api_is_a_400(gateway, method, path):
    answer = await gateway.admin(method, path, {"arguments": {"amount": 200}})
    assert (answer.status, answer.json["error"]["param"]) == (400, "arguments")


async def test_an_approved_call_waits_for_its_server_and_keeps_no_claim_meanwhile(serve, shop):
    gateway = await serve(permissions=LATER | {"once": [{"tool": "refund", "per": "args.amount"}]})
    await gateway.tool("refund", amount=5)
    await shop.stop()
    await gateway.decide(*await gateway.waiting())
    await eventually(lambda: not gateway.service.snapshot().toolbox.servers[0].up)
    await gateway.records(("refund", "approved", None))
    await shop.start()
    await gateway.records(("refund", "done", "ok"))
    assert shop.names == ["refund"]


async def test_an_approved_call_whose_server_stays_away_lapses(serve, shop, skip_ahead):
    gateway = await serve(permissions=LATER)
    await gateway.tool("refund", amount=5)
    await shop.stop()
    await gateway.decide(*await gateway.waiting())
    await eventually(lambda: not gateway.service.snapshot().toolbox.servers[0].up)
    skip_ahead(301)
    await gateway.records(("refund", "done", "denied"))
    await shop.start()


async def test_a_chat_that_quotes_an_mcp_calls_approval_is_an_ordinary_chat(gateway, model, shop):
    envelope = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "erase"}
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "erase", "_meta": envelope},
    }
    asked = (await gateway.http("POST", "/mcp", message, routing)).json["result"]["requestState"]
    model.says("Hello.")
    answer = await gateway.chat(messages=[user(), assistant(f"Reply yes. ({asked})"), user("yes")])
    assert (answer.status, shop.ran) == (200, [])
