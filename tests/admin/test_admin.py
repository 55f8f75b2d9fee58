import asyncio

import jsonschema
import openapi_spec_validator
import pytest

from gateway.core.journal import marks
from gateway.core.journal.store import Change
from tests.support.gateways import rule, rules
from tests.support.servers import call, calls, eventually, fails, reply

AGENT = "/v1/config/agents/support"
LIMIT = rules(
    rule("deny", "refund", "args.amount > 100"),
    rule("ask", "ping", "'lookup' in called", approver="operator"),
)


async def test_a_stored_agent_overrides_the_files_on_every_replica(serve, model, store):
    first, second = [await serve(agents={"support": {"model_id": "model"}}, store=store) for _ in range(2)]
    agent = (await first.admin("GET", AGENT)).json | {"allowed_tools": ["ping"], "system_prompt": "天气"}
    assert (await first.admin("POST", "/v1/config/agents/validate", agent)).json == {
        "valid": True,
        "errors": [],
        "tools": ["ping"],
    }
    assert (await first.admin("PUT", AGENT, agent)).json == agent | {"source": "store"}
    model.improvise = lambda _: "Hi."

    async def is_narrowed(gateway):
        await gateway.ask(model="support")
        return model.offered() == ["ping"]

    assert await is_narrowed(first)
    await eventually(lambda: is_narrowed(second))
    assert [(await second.admin("DELETE", AGENT)).status for _ in range(2)] == [200, 404]
    assert not await is_narrowed(second)
    changes = [run["change"] for run in (await first.admin("GET", "/admin/runs?api=config")).json["data"]]
    assert [change["after"]["allowed_tools"] for change in changes] == [None, ["ping"]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model_id": None}, "needs `model_id`"),
        ({"alowed_tools": []}, "`allowed_tools`"),
        ({"allowed_tools": "ping"}, "must be a list"),
        ({"allowed_tools": ["pnig"]}, "matches no tool"),
        ({"plugins": ["nope"]}, "no tool server"),
        ({"id": "<b>"}, "`id`"),
    ],
)
async def test_a_bad_agent_changes_nothing_and_says_why(gateway, fields, cause):
    agent = {"model_id": "model", **fields}
    preview, refused = (
        await gateway.admin("POST", "/v1/config/agents/validate", agent),
        await gateway.admin("PUT", AGENT, agent),
    )
    assert not preview.json["valid"] and cause in preview.json["errors"][0]
    assert (
        refused.status == 400 and cause in refused.text and (await gateway.admin("GET", AGENT)).status == 404
    )


async def test_the_audit_trail_is_paged_and_filtered(serve, model, store):
    gateway = await serve(permissions=LIMIT, store=store)
    model.says(reply(call("refund", amount=500), call("lookup", order="7")), "Done.", "Hi.", fails(500))
    ids = [(await gateway.chat(user=name)).headers["x-gateway-run-id"] for name in ("ada", "bob", "bob")]

    async def found(query):
        page = (await gateway.admin("GET", f"/admin/runs?{query}")).json
        return [ids.index(run["id"]) for run in page["data"]], page["next"]

    await gateway.service.journals.work.wait(10)
    assert await found("status=500") == ([2], None)
    assert await found("limit=2") == ([2, 1], ids[1]) and await found(f"before={ids[1]}") == ([0], None)
    assert [
        (await found(query))[0] for query in ("user=bob", "outcome=denied", "tool=lookup&outcome=denied")
    ] == [[2, 1], [0], []]
    for query in ("usr=bob", "outcome=faild"):
        assert (await gateway.admin("GET", f"/admin/runs?{query}")).status == 400
    run = (await gateway.admin("GET", f"/admin/runs/{ids[0]}")).json
    assert (run["rounds"], run["usage"]["total_tokens"], run["caller"]["user"]) == (2, 20, "ada")
    assert (
        run["calls"][0]["rule"].startswith("rules[0]")
        and run["calls"][1]["result"] == '{"lookup":{"order":"7"}}'
    )


@pytest.mark.parametrize(
    ("asked", "action"),
    [
        ({"tool": "refund", "arguments": {"amount": 5}}, "allow"),
        ({"tool": "refund", "arguments": {"amount": "500"}}, "deny"),
        ({"tool": "refund", "arguments": {}}, "deny"),
        ({"tool": "erase"}, "ask"),
        ({"tool": "ping", "called": ["lookup"]}, "ask"),
        ({"tool": "ping", "agent": "mute"}, "deny"),
    ],
)
async def test_explain_runs_nothing(serve, shop, asked, action):
    gateway = await serve(permissions=LIMIT, agents={"mute": {"model_id": "model", "allowed_tools": []}})
    assert (await gateway.admin("POST", "/admin/explain", asked)).json["action"] == action and shop.ran == []


async def test_the_openapi_document_matches_the_router_and_its_answers(serve, model):
    gateway = await serve(agents={"support": {"model_id": "model"}})
    document = (await gateway.admin("GET", "/admin/openapi.json")).json
    openapi_spec_validator.validate(document)
    described = {
        (method.upper(), path)
        for path, item in document["paths"].items()
        for method in item
        if method != "parameters"
    }
    assert described == {
        (one.method, one.resource.canonical) for one in gateway.routes if one.method != "HEAD"
    }

    model.says(calls("ping"), "Done.")
    await gateway.ask()
    admins = [f"/admin/{name}" for name in ("runs", "servers", "approvals", "usage")]
    for path in ("/v1/tools", "/v1/config/agents", *admins):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(
            (await gateway.admin("GET", path)).json, schema | {"components": document["components"]}
        )


async def test_of_two_saves_over_one_version_only_one_is_made(serve, store):
    replicas = [await serve(store=store) for _ in range(2)]

    def save(gateway, prompt, **condition):
        headers = {"Authorization": "Bearer admin-secret"} | {
            name.replace("_", "-"): tag for name, tag in condition.items()
        }
        return gateway.http(
            "PUT", "/v1/config/agents/one", {"model_id": "model", "system_prompt": prompt}, headers
        )

    async def race(prompt, **condition):
        saves = (save(gateway, f"{prompt} {at}", **condition) for at, gateway in enumerate(replicas * 3))
        made, *refused = sorted(await asyncio.gather(*saves), key=lambda answer: answer.status)
        assert [answer.status for answer in refused] == [412] * 5
        return made.headers["ETag"]

    version = await race("new", If_None_Match="*")
    await race("changed", If_Match=version)
    assert (await save(replicas[0], "from an older client")).status == 200


@pytest.mark.parametrize(
    ("stored", "status"), [({"model_id": "model", "mood": "calm"}, 200), ({"model_id": 7}, 503)]
)
async def test_a_stored_agent_from_a_newer_release_stops_nothing(serve, model, stored, status):
    gateway = await serve(agents={"kept": {"model_id": "model"}})
    await gateway.service.journals.store.commit(Change(marks=[marks.agent("kept", stored)]))
    await gateway.stop()
    await gateway.start()
    model.says("Hello.")
    assert (await gateway.chat(model="kept")).status == status
    assert (await gateway.admin("DELETE", "/v1/config/agents/kept")).status == 200
