import asyncio
import re

import openai
import pytest

from gateway.config import load
from gateway.core.errors import SetupError
from tests.support.gateways import rule, rules, user
from tests.support.servers import calls

OPEN = ("/.well-known", "/files", "/healthz", "/readyz", "/metrics", "/console", "/sign-in/", "/oauth/")
AGENTS = {
    "support": {
        "model_id": "model",
        "system_prompt": "Be kind.",
        "allowed_tools": ["shop/*"],
        "excluded_tools": ["e*"],
    },
    "maths": {"model_id": "model", "allowed_tools": ["calculator"], "plugins": ["math"]},
}


def key(**more):
    return [{"name": "app", "key": "client-secret", **more}]


def bearer(token="client-secret"):
    return {"Authorization": f"Bearer {token}"}


async def test_every_route_refuses_all_keys_but_its_own(serve, model, shop):
    gateway = await serve(keys=key(), approvers=[{"name": "finance", "key": "finance-secret"}])
    protected = [route for route in gateway.routes if not route.resource.canonical.startswith(OPEN)]
    assert len(protected) > 25
    for route in protected:
        path = re.sub(r"\{\w+\}", "ping", route.resource.canonical)
        is_admins = path.startswith(("/admin", "/v1/config"))
        wrong = [None, bearer(""), bearer("wrong"), bearer("client-secret" if is_admins else "admin-secret")]
        assert [(await gateway.http(route.method, path, {}, one)).status for one in wrong] == [401] * 4, path
        if not path.startswith("/admin/approvals"):
            assert (await gateway.http(route.method, path, {}, bearer("finance-secret"))).status in (
                401,
                403,
            ), path
    assert model.requests == model.relayed == shop.ran == []


async def test_a_key_never_travels_on(serve, model):
    gateway = await serve(keys=key(), upstreams={"main": {"base_url": model.url + "/v1"}})
    model.says("Hi.", "Hi.")
    await gateway.ask()
    await gateway.admin("POST", "/admin/v1/chat/completions", {"model": "model", "messages": [user()]})
    assert len(model.headers) == 2 and "secret" not in str(model.headers) + gateway.log


async def test_the_keys_the_agents_and_the_headers_lists_all_apply(serve, model, shop):
    servers = {
        "shop": {"type": "http", "url": shop.url},
        "math": {"type": "builtin", "name": "calculator", "plugin": True},
    }
    gateway = await serve(keys=key(excluded_tools=["ping"]), agents=AGENTS, tool_servers=servers)
    model.says(*["Hi."] * 3)
    for name in ("model", "maths", "support"):
        await gateway.ask(model=name, extra_headers={"x-gateway-tools": "ping, erase, lookup, calculator"})
    assert [model.offered(at) for at in range(3)] == [["lookup", "erase"], ["calculator"], ["lookup"]]
    assert (model.requests[-1]["model"], model.messages[0]["content"]) == ("model", "Be kind.")
    assert await gateway.metric("gateway_tokens_total", agent="support", kind="prompt") == 7


async def test_a_key_with_agents_reaches_nothing_else(serve, shop):
    permissions = rules(rule("deny", "hold", "agent == 'support' && key == 'app'"))
    gateway = await serve(
        keys=key(agents=["support", "gone"]), agents={"support": AGENTS["support"]}, permissions=permissions
    )
    assert [one.id async for one in gateway.client.models.list()] == ["support"]
    for path, name in [
        ("chat/completions", "model"),
        ("chat/completions", "gone"),
        ("responses", "model"),
        ("embeddings", "model"),
    ]:
        body = {"model": name, "messages": [user()], "input": "Hi"}
        assert (await gateway.http("POST", f"/v1/{path}", body, bearer())).status == 403
    assert [
        (await gateway.http("POST", f"/v1/tools/{name}", {}, bearer())).status
        for name in ("ping", "hold", "erase")
    ] == [200, 403, 404]
    assert "erase" not in await gateway.tool_names(bearer())


async def test_the_rate_is_counted_across_replicas(serve, store):
    replicas = [await serve(keys=key(requests_per_minute=3), store=store) for _ in range(2)]
    answers = [await one.http("GET", "/v1/tools", headers=bearer()) for one in replicas * 2]
    assert [answer.status for answer in answers] == [200, 200, 200, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60


async def test_the_user_header_wins_and_may_be_required(serve, model, shop, stream):
    gateway = await serve(keys=key(user_header="X-User", require_user=True, usage="last_round"))
    with pytest.raises(openai.BadRequestError, match="X-User"):
        await gateway.ask()
    model.says(calls("ping"), "Done.")
    answer = await gateway.ask(user="claimed", extra_headers={"X-User": "ada"})
    assert (shop.headers[0]["X-Gateway-User"], answer.usage.total_tokens) == ("ada", 10)
    assert (await gateway.admin("GET", "/admin/runs")).json["data"][0]["usage"]["total_tokens"] == 20


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "https://chat.example.com"}, 200),
    ],
)
async def test_without_keys_only_local_callers_and_listed_pages_get_in(serve, headers, status):
    answer = await (await serve(cors_origins=["https://chat.example.com/"])).http(
        "GET", "/v1/tools", headers=headers
    )
    assert answer.status == status
    assert answer.headers.get("Access-Control-Allow-Origin") == (
        headers.get("Origin") if status == 200 else None
    )


async def test_a_preflight_from_a_page_that_is_not_listed_is_refused(serve):
    gateway = await serve(cors_origins=["https://chat.example.com"])
    asked = await gateway.http("OPTIONS", "/v1/responses", headers={"Origin": "https://other.example.com"})
    assert asked.status == 403 and "Access-Control-Allow-Methods" not in asked.headers


async def test_too_many_patterns_of_tools_are_refused(gateway):
    answer = await gateway.chat({"x-gateway-tools": ",".join(f"tool{number}" for number in range(65))})
    assert answer.status == 400 and "at most 64 patterns" in answer.json["error"]["message"]


async def test_a_preflight_needs_no_key_and_a_stream_is_readable(serve, model):
    gateway, page = await serve(keys=key(), cors_origins=["*"]), {"Origin": "https://chat.example.com"}
    asked = await gateway.http(
        "OPTIONS", "/v1/responses", headers=page | {"Access-Control-Request-Headers": "authorization"}
    )
    assert (asked.status, asked.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    model.says("Hi.")
    assert "Access-Control-Allow-Origin" in (await gateway.chat(page | bearer(), stream=True)).headers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("listen: 0.0.0.0:1", "allow_anonymous"),
        ("admin_key: a\nkeys: [{name: x, key: a}]", r":2: `keys\[0\].key` is already"),
        ("keys: [{name: x, key: '${UNSET:-}'}]", "not empty"),
        ("agents: {a: {model_id: m, plugins: [nope]}}", "names no tool server"),
    ],
)
def test_an_unsafe_file_is_refused(tmp_path, text, message):
    (tmp_path / "gateway.yaml").write_text(text)
    with pytest.raises(SetupError, match=message):
        load(tmp_path / "gateway.yaml")


async def test_a_malformed_header_is_not_quoted(gateway, caplog):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer hush\r\r\n\r\n")
    answer = (await reader.read()).decode()
    writer.close()
    assert '{"error"' in answer and "hush" not in answer + caplog.text


async def test_a_direct_call_names_its_user_in_a_header(serve, shop):
    gateway = await serve(keys=key(require_user=True))
    assert "X-Gateway-User" in (await gateway.http("POST", "/v1/tools/ping", {}, bearer())).text
    await gateway.http("POST", "/v1/tools/ping", {}, bearer() | {"X-Gateway-User": "Zo%C3%AB"})
    assert shop.headers[0]["X-Gateway-User"] == "Zo%C3%AB"
