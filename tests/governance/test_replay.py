"""A draft of the rules, tried on the audit trail."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.support.gateways import assistant, cli, in_thread, rule, rules, user
from tests.support.people import as_user, key
from tests.support.servers import call, calls, eventually, reply

AFTER_A_LOOKUP = rule("deny", "ping", "'lookup' in called")


async def replay(gateway, *draft, default="allow", **more):
    answer = await gateway.admin(
        "POST", "/admin/replay", {"permissions": rules(*draft, default=default), **more}
    )
    assert answer.status == 200, answer.text
    return answer.json


def changes(report):
    return [(change["tool"], change["was"], change["now"]) for change in report["changed"]]


async def test_each_judged_call_is_judged_again_with_the_facts_that_it_had(serve, model, shop, store):
    live = [rule("deny", "refund", "args.amount > 100"), rule("ask", "ping", approver="user")]
    gateway = await serve(store=store, keys=[key(groups_header="X-Groups")], permissions=rules(*live))
    made = [call("refund", amount=amount) for amount in (5, 500, "some")]
    model.says(reply(*made, call("unheard_of"), call("erase"), call("ping")))
    await gateway.chat(as_user(**{"X-Groups": "interns"}))
    await gateway.http("POST", "/v1/tools/refund", {"amount": 6}, as_user("bob"))

    assert await replay(gateway, *live) == {"checked": 5, "changed": []}
    report = await replay(
        gateway,
        rule("deny", "shop/refund", "'interns' in groups && args.currency == 'EUR' && args.amount < 9"),
    )
    assert changes(report) == [
        ("refund", "allow", "deny"),
        ("refund", "deny", "allow"),
        ("ping", "ask", "allow"),
    ]
    assert report["changed"][0]["rule"].startswith("rules[0]") and report["changed"][0]["user"] == "ann"
    assert len(changes(await replay(gateway, default="deny"))) == 4 and shop.names == ["refund", "refund"]


async def test_an_approved_call_was_asked_and_a_once_refusal_was_denied(serve, model):
    gateway = await serve(permissions={"once": [{"tool": "refund", "per": "args.amount"}]})
    assert [(await gateway.tool("refund", amount=5)).status for _ in range(2)] == [200, 403]
    model.says(calls("erase"), "Erased.")
    await gateway.ask(user(), (await gateway.ask()).message, user("yes"))
    assert changes(await replay(gateway)) == [("refund", "deny", "allow")]
    assert ("erase", "ask", "allow") in changes(await replay(gateway, rule("allow", "erase")))


@pytest.mark.parametrize("was_read", [False, True], ids=["by no rule", "by a rule"])
async def test_called_is_what_a_live_rule_would_have_seen(serve, model, was_read):
    """Each scene is played twice: with the rule as a draft, and then in force."""
    gateway = await serve(permissions=rules(*[rule("deny", "ping", "size(called) > 99")] * was_read))
    lookup, ping = calls("lookup", order="7"), calls("ping")

    async def over_mcp(name, who, **arguments):
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        await gateway.http("POST", "/mcp", message, {"X-Gateway-User": who})

    async def play(take):
        model.says(
            ping,
            lookup,
            ping,
            "One.",
            ping,
            "Two.",
            ping,
            "Alone.",
            reply(call("ping"), call("lookup", order="8")),
            "Both.",
        )
        first = user(f"Rounds {take}")
        await gateway.ask(first, (await gateway.ask(first)).message, user("A later turn"))
        await gateway.ask(user(f"Another conversation {take}"))
        await gateway.ask(user(f"Side by side {take}"))
        model.says(ping, "Early.", lookup, "Found.", ping, "Late.", ping, "Unknown.")
        for text in "abc":
            await gateway.ask(user(text + take), **in_thread(take))
        await gateway.ask(user(take), assistant("Never said."), user())
        await over_mcp("ping", take)
        await over_mcp("lookup", take, order="7")
        await over_mcp("ping", take)
        await over_mcp("ping", "another")

    async def pings():
        runs = (await gateway.admin("GET", "/admin/runs?tool=ping")).json["data"][::-1]
        return [
            (run["id"], made["outcome"]) for run in runs for made in run["calls"] if made["name"] == "ping"
        ]

    await play("draft")
    drafted, foretold = await pings(), (await replay(gateway, AFTER_A_LOOKUP))["changed"]
    await gateway.reload(permissions=rules(AFTER_A_LOOKUP))
    await play("live")
    live = (await pings())[len(drafted) :]
    denied = [run for (run, was), (_, now) in zip(drafted, live, strict=True) if was != now]
    assert [change["run"] for change in foretold] == denied
    assert len(denied) == (5 if was_read else 6)  # a rule that reads it has denied the call in doubt already


@pytest.mark.parametrize(
    "headers", [{"x-gateway-thread": "one"}, {}], ids=["in a thread", "in the last hour"]
)
@pytest.mark.parametrize("wait", [True, False])
async def test_a_call_that_was_still_waiting_had_not_run(serve, shop, wait, headers):
    held = rule("ask", "lookup", approver="operator", wait=wait)
    gateway = await serve(permissions=rules(held))

    def over_mcp(name, **arguments):
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        return gateway.http("POST", "/mcp", message, headers)

    looking = asyncio.create_task(over_mcp("lookup", order="7"))
    (waiting,) = await eventually(gateway.waiting)
    await over_mcp("ping")
    await gateway.decide(waiting)
    await looking
    await eventually(lambda: len(shop.ran) == 2)
    needs_a_lookup = rule("allow", "ping", "'lookup' in called")
    assert changes(await replay(gateway, held, needs_a_lookup, default="deny")) == [("ping", "allow", "deny")]
    assert len(changes(await replay(gateway, held, AFTER_A_LOOKUP))) == (0 if wait else 1)


async def test_a_long_trail_is_read_whole_and_can_be_narrowed(gateway):
    for amount in range(120):
        await gateway.tool("refund", amount=amount)
    draft = rule("deny", "refund", "args.amount >= 10")
    report = await replay(gateway, draft)
    assert [change["arguments"]["amount"] for change in report["changed"]] == list(range(10, 120))
    few = await replay(gateway, draft, limit=45)
    assert few == {"checked": 120, "changed": report["changed"][:45], "left_out": 65}
    assert (await replay(gateway, draft, since=report["changed"][-3]["time"]))["checked"] == 2
    assert await replay(gateway, draft, since="20991231") == {"checked": 0, "changed": []}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({}, "`permissions` must be"),
        ({"permissions": {"rules": [{"tool": "x", "action": "ask"}]}}, "needs `approver"),
        (
            {"permissions": "permissions:\n  rules:\n  - {tool: x, action: deny, when: '1 +'}"},
            "The draft:3: ",
        ),
        ({"permissions": "rules: []"}, "no `permissions` section"),
        ({"permissions": {}, "since": "yesterday"}, "`since` must be"),
        ({"permissions": {"default": "${HOME}"}}, "only the command fills in"),
        ({"permissions": {}, "sinse": 1}, "`sinse` is none of"),
    ],
)
async def test_a_bad_draft_is_refused_with_its_cause(gateway, body, said):
    answer = await gateway.admin("POST", "/admin/replay", body)
    assert answer.status == 400 and said in answer.json["error"]["message"]


async def test_what_store_format_1_recorded_is_replayed_too(serve, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "store/samples/format-1.db", tmp_path / "old.db")
    gateway = await serve(store=str(tmp_path / "old.db"), limits={"retention_days": 36_500})
    report = await replay(gateway, rule("deny", "*"))
    assert {change["was"] for change in report["changed"]} == {"allow", "ask"}


async def test_the_commands_read_the_store_with_no_gateway(gateway, tmp_path):
    await gateway.tool("refund", amount=5, order="\x9b31m\u202e é")
    await gateway.stop()
    folder = gateway.path.parent
    (folder / "draft.yaml").write_text("keys: ['${UNSET}']\npermissions:\n  default: ${VERDICT}\n")
    code, printed = await cli("replay", "draft.yaml", cwd=folder, VERDICT="deny")
    report, _, summary = printed.rpartition("}\n")
    assert (code, summary) == (0, "Checked 1 calls: 1 would change.\n")
    assert changes(json.loads(report + "}")) == [("refund", "allow", "deny")]
    code, printed = await cli("audit", "--since", "2026-01-01", cwd=folder)
    assert (
        json.loads(printed)["calls"][0]["arguments"]["order"] == "\x9b31m\u202e é" and "\x9b" not in printed
    )
    code, printed = await cli("audit", cwd=tmp_path)
    assert code == 1 and "There is no store" in printed
