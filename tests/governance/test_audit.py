"""What the log and the audit trail keep, and the release of a `once` claim."""

import asyncio
import json
import time
import uuid

from tests.support.gateways import GatewayProcess, rule, rules
from tests.support.people import as_user, key
from tests.support.servers import calls, eventually, fails


async def listed_runs(gateway, query=""):
    return (await gateway.admin("GET", "/admin/runs?" + query)).json["data"]


async def test_the_log_names_the_user_and_a_call_that_outlives_its_request(serve, model, shop):
    gateway = await serve(keys=[key()])
    model.says(calls("hold"))
    asking = asyncio.create_task(gateway.chat(as_user()))
    await eventually(lambda: shop.ran)
    await gateway.hang_up(asking)
    shop.release.set()
    await eventually(lambda: "late call" in gateway.log)
    request, late = map(json.loads, gateway.log.splitlines())
    assert (request["user"], request["calls"]) == ("ann", [])
    assert (late["id"], late["user"], late["calls"]) == (request["id"], "ann", ["hold:ok"])


async def test_a_reload_names_its_sections_and_the_rules_that_came_and_went(serve):
    kept, removed = rule("deny", "ping", "user == 'bob'"), rule("deny", "refund", "args.amount > 9")
    gateway = await serve(permissions=rules(removed, kept), redact=[{"pattern": "x+"}])
    await gateway.reload()
    assert await listed_runs(gateway) == []
    await gateway.reload(
        permissions=rules(kept, rule("deny", "*", "args.k == 'client-secret'")), keys=[key()]
    )
    (change,) = (run["change"] for run in await listed_runs(gateway))
    assert change == {
        "sections": ["permissions", "keys"],
        "removed": ['rules: {"tool":"refund","action":"deny","when":"args.amount > 9"}'],
        "added": ["""rules: {"tool":"*","action":"deny","when":"args.k == '[redacted]'"}"""],
    }
    gateway.write(gateway.config | {"permissions": {"default": "perhaps"}})
    await gateway.admin("POST", "/admin/reload")
    assert await gateway.metric("gateway_reload_failures_total") >= 1 and len(await listed_runs(gateway)) == 1


async def test_a_reload_records_a_new_order_and_no_variables_value(serve, shop, monkeypatch):
    monkeypatch.setenv("OVERRIDE", "let-me-through")
    servers = {name: {"type": "http", "url": shop.url} for name in ("one", "two")}
    gateway = await serve(tool_servers=servers)
    await gateway.reload(
        tool_servers=dict(reversed(servers.items())),
        permissions=rules(rule("deny", "ping", "args.code != '${OVERRIDE}'")),
    )
    (run,) = await listed_runs(gateway)
    assert (
        run["change"]["sections"] == ["tool_servers", "permissions"]
        and "'${OVERRIDE}'" in run["change"]["added"][0]
    )


async def test_workers_record_one_reload_between_them(serve):
    gateway = await serve(GatewayProcess, flags=["--workers", "2"])
    for number, default in enumerate(["deny", "allow", "deny"], 1):
        gateway.write(gateway.config | {"permissions": {"default": default}})
        await eventually(lambda number=number: gateway.log.count("was reloaded") == 2 * number)
    assert [run["change"]["added"] for run in await listed_runs(gateway)] == [
        ["default: deny"],
        ["default: allow"],
        ["default: deny"],
    ]


async def test_the_trail_is_narrowed_by_time_and_by_failure(gateway, model):
    await gateway.tool("ping")
    between = time.time()
    await gateway.tool("lookup")
    model.says(fails(400))
    await gateway.chat()
    no_answer, invalid, good = (run["id"] for run in await listed_runs(gateway))
    expected = {
        f"since={between}": [no_answer, invalid],
        f"until={between}": [good],
        "since=2999-01-01T00:00Z": [],
        "outcome=failed": [invalid],
        "outcome=failed&tool=ping": [],
        "failed=true": [no_answer, invalid],
    }
    assert {query: [run["id"] for run in await listed_runs(gateway, query)] for query in expected} == expected
    assert (await gateway.admin("GET", "/admin/runs?since=soon")).status == 400


async def test_the_admin_releases_one_claim(serve, store):
    gateway = await serve(store=store, permissions={"once": [{"tool": "refund", "per": "args.amount"}]})

    async def release(**body):
        return (await gateway.admin("DELETE", "/admin/once", body)).status

    assert [(await gateway.tool("refund", amount=n)).status for n in (7, 8)] == [200, 200]
    assert [await release(tool="refund", value="7") for _ in range(2)] == [200, 404]
    assert (await release(tool="ping", value=8), await release(tool="refund")) == (404, 400)
    assert [(await gateway.tool("refund", amount=n)).status for n in (7, 8, 7)] == [200, 403, 403]
    (entry,) = await listed_runs(gateway, "api=config")
    assert entry["change"]["released"]["value"] == "7"


async def test_a_claim_is_released_by_its_value_as_the_rules_saw_it(serve, tmp_path):
    source = (
        "import uuid\nfrom tool_servers import tool\n@tool\ndef pay(order: uuid.UUID) -> str: return 'paid'"
    )
    (tmp_path / "payments.py").write_text(source)
    gateway = await serve(
        tool_servers={"bank": {"type": "python", "module": str(tmp_path / "payments.py")}},
        permissions={"once": [{"tool": "pay", "per": "args.order"}]},
    )
    order = str(uuid.UUID(int=0xABCDEF)).upper()
    assert [(await gateway.tool("pay", order=order)).status for _ in range(2)] == [200, 403]
    await gateway.admin("DELETE", "/admin/once", {"tool": "pay", "value": order.lower()})
    assert (await gateway.tool("pay", order=order)).status == 200


async def test_a_variable_that_happens_to_hold_one_of_our_words_leaves_a_rule_readable(gateway, monkeypatch):
    monkeypatch.setenv("ROLE", "operator")
    await gateway.reload(permissions=rules(rule("ask", "refund", approver="operator")))
    (run,) = await listed_runs(gateway)
    assert '"approver":"operator"' in run["change"]["added"][0]
