"""Who may decide an approval, and approvals that no request waits for."""

import asyncio
import json

import pytest

from gateway.core.errors import SetupError
from tests.support.gateways import cli, in_thread, rule, rules, user
from tests.support.servers import call, calls, eventually, reply

APPROVERS = [{"name": name, "key": f"{name}-secret"} for name in ("finance", "legal")]
KEY = {"name": "shop", "key": "client-secret"}
LATER = rule("ask", "refund", approver="operator", wait=False)
REFUNDED = '{"refund":{"amount":5,"currency":"EUR"}}'


def asks(*approvers, when=None, **more):
    return rule("ask", "refund", when, approver="operator", approvers=list(approvers) or None, **more)


async def defer(gateway, model, *messages, **options):
    """Gives the history after a turn whose refund is pending."""
    model.says(calls("refund", amount=5), f"Sent to finance {len(model.requests)}.")
    messages = list(messages) or [user()]
    answer = await gateway.ask(*messages, **options)
    assert model.outcomes[-1] == "pending"
    return [*messages, answer.message]


@pytest.mark.parametrize(
    ("listed", "deciders"),
    [
        ([asks("legal")], ["legal"]),
        ([asks(), asks("legal", when="args.amount > 1")], ["legal"]),
        ([asks("finance", "legal"), asks("legal", when="args.absent")], ["legal"]),
        ([asks(), asks("legal", when="args.amount > 100")], ["finance", "legal"]),
        ([asks("finance"), asks("legal")], []),
    ],
)
async def test_each_rule_that_asks_narrows_who_sees_and_decides(serve, shop, listed, deciders):
    gateway = await serve(permissions=rules(*(one | {"wait": False} for one in listed)), approvers=APPROVERS)
    for name in ("finance", "legal", "admin"):
        assert (await gateway.tool("refund", amount=5)).status == 202
        approval, may = (await gateway.waiting())[0], name in (*deciders, "admin")
        seen = (await gateway.admin("GET", "/admin/approvals", key=f"{name}-secret")).json["data"]
        assert (approval in seen, (await gateway.decide(approval, key=f"{name}-secret")).status) == (
            may,
            200 if may else 403,
        )
    await eventually(lambda: len(shop.ran) == len(deciders) + 1)


async def test_a_yes_from_one_who_may_no_longer_decide_is_asked_for_again(serve, model, shop):
    gateway = await serve(permissions=rules(asks()), approvers=APPROVERS)
    model.says(calls("refund", amount=5), "Done.")
    asking = asyncio.create_task(gateway.ask())
    (first,) = await eventually(gateway.waiting)
    await gateway.reload(permissions=rules(asks("legal")))
    await gateway.decide(first, key="finance-secret")
    (second,) = await eventually(gateway.waiting)
    assert shop.ran == [] and (await gateway.decide(second, key="legal-secret")).status == 200
    assert (await asking).text == "Done." and shop.names == ["refund"]


async def test_a_late_operator_is_told_that_the_client_has_gone(serve, model):
    gateway = await serve(permissions=rules(asks()))
    model.says(calls("refund", amount=5))
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await gateway.hang_up(asking)

    async def is_listed_so():
        return (await gateway.waiting())[0]["client_gone"]

    await eventually(is_listed_so)
    assert not approval["client_gone"] and (await gateway.decide(approval)).json["client_gone"]


async def test_approval_starts_the_call_once_and_a_later_turn_sees_how_it_ended(
    serve, model, shop, store, stream
):
    gateway, second = [await serve(permissions=rules(LATER), store=store, keys=[KEY]) for _ in range(2)]
    history = await defer(gateway, model)
    await gateway.records(("refund", "waiting", None))
    await gateway.stop()
    await gateway.start()
    model.says("Not yet.", "It went through.")
    await gateway.ask(*history, user("Any news?"))
    assert model.outcomes == ["pending"]

    await second.decide(*await second.waiting())
    await gateway.ask(*history, user("And now?"))
    assert model.results == [REFUNDED] and shop.names == ["refund"]
    await gateway.records(("refund", "done", "ok"))
    assert await second.metric("gateway_runs_in_flight") == 0


async def test_a_decision_from_the_command_line_is_taken_up_by_a_gateway_that_serves(serve, model, shop):
    gateway = await serve(permissions=rules(LATER))
    await defer(gateway, model)
    (approval,) = await gateway.waiting()
    await gateway.stop()
    assert (await cli("approvals", "approve", approval["id"], cwd=gateway.path.parent))[0] == 0
    assert shop.ran == []
    await gateway.start()
    await gateway.records(("refund", "done", "ok"))
    assert '"deferred call"' in gateway.log


async def test_a_denials_reason_is_recorded_and_given_to_the_model(serve, model, shop):
    gateway = await serve(permissions=rules(LATER))
    history, (approval,) = await defer(gateway, model), await gateway.waiting()
    path = f"/admin/approvals/{approval['id']}"
    assert (await gateway.admin("POST", path, {"approve": False, "reason": "x" * 2001})).status == 400
    await gateway.admin("POST", path, {"approve": False, "reason": "No receipt."})
    model.says("Sorry.")
    await gateway.ask(*history, user())
    assert (shop.ran, model.outcomes) == ([], ["denied"]) and "No receipt." in model.results[0]
    assert (await gateway.admin("GET", f"/admin/runs/{approval['run']}")).json["calls"][0][
        "approvers_reason"
    ] == "No receipt."


async def test_it_lapses_at_its_rules_timeout(serve, model):
    gateway = await serve(permissions=rules(LATER | {"timeout": 1}))
    history = await defer(gateway, model)
    await gateway.records(("refund", "done", "denied"))
    model.says("Too late.")
    await gateway.ask(*history, user())
    assert model.outcomes == ["denied"]


@pytest.mark.parametrize(
    "change",
    [
        {"keys": [KEY | {"key": "another-secret"}]},
        {"keys": [KEY | {"excluded_tools": ["refund"]}]},
        {"permissions": rules(LATER, rule("deny", "refund", "'lookup' in called"))},
        {"tool_servers": {}},
    ],
    ids=str,
)
@pytest.mark.parametrize("who", [{}, in_thread()])
async def test_it_meets_the_newest_configuration(serve, model, shop, change, who):
    gateway = await serve(permissions=rules(LATER), keys=[KEY])
    model.says(calls("lookup", order="7"), "Read.")
    await defer(gateway, model, user(), (await gateway.ask(**who)).message, user(), **who)
    await gateway.reload(**change)
    await gateway.decide(*await gateway.waiting())
    await gateway.records(("refund", "done", "denied"))
    assert shop.names == ["lookup"]


@pytest.mark.parametrize(
    ("first", "second", "joins"),
    [
        ({"user": "ann"}, {"user": "ann"}, True),
        (in_thread(), in_thread(), True),
        ({"user": "ann"}, {"user": "bob"}, False),
        (in_thread(), in_thread("another"), False),
        ({}, {}, False),
    ],
)
async def test_the_same_call_joins_it_for_its_user_or_thread(serve, model, shop, first, second, joins):
    gateway = await serve(permissions=rules(LATER))
    await defer(gateway, model, **first)
    history = await defer(gateway, model, user("Again"), **second)
    waiting = await gateway.waiting()
    await gateway.decide(waiting[-1])
    await eventually(lambda: gateway.metric("gateway_tool_calls_total", outcome="ok"))
    model.says("Well.")
    await gateway.ask(*history, user(), **second)
    assert (len(waiting), model.outcomes, len(shop.ran)) == ((1, ["ok"], 1) if joins else (2, ["pending"], 1))

    await defer(gateway, model, user("Once more"), **first)
    assert len(await gateway.waiting()) == len(waiting)


@pytest.mark.parametrize(("again", "waiting"), [([{"n": 1.0}], 1), ([{"n": True}], 2), ([{"n": 1.5}], 2)])
async def test_a_number_is_the_same_however_it_is_written(serve, again, waiting):
    gateway = await serve(permissions=rules(LATER))
    for lines in ([{"n": 1}], again):
        await gateway.http(
            "POST", "/v1/tools/refund", {"amount": 5, "lines": lines}, {"X-Gateway-User": "ann"}
        )
    assert len(await gateway.waiting()) == waiting


async def test_of_the_same_calls_at_once_only_one_is_put_before_the_operators(serve, store):
    replicas = [await serve(permissions=rules(LATER), store=store) for _ in range(2)]
    sent = (
        one.http("POST", "/v1/tools/refund", {"amount": 5}, {"X-Gateway-User": "ann"}) for one in replicas * 4
    )
    assert [answer.status for answer in await asyncio.gather(*sent)] == [202] * 8
    assert len(await replicas[0].waiting()) == 1


@pytest.mark.parametrize("who", [{}, in_thread()])
async def test_while_it_waits_it_counts_only_against_a_call(serve, model, shop, who):
    allowed = [rule("allow", "ping"), rule("allow", "lookup", "'refund' in called")]
    gateway = await serve(
        permissions=rules(LATER, rule("deny", "ping", "'refund' in called"), *allowed, default="deny")
    )
    history = [*await defer(gateway, model, **who), user()]
    for outcomes in (["denied", "denied"], ["ok", "denied"]):
        model.says(reply(call("ping"), call("lookup", order="7")), "Hm.")
        await gateway.ask(*([user("A summary")] if who else history), **who)
        assert model.outcomes[-2:] == outcomes
        for approval in await gateway.waiting():
            await gateway.decide(approval, False)


async def test_a_call_in_order_behind_it_is_not_run(serve, model, shop):
    gateway = await serve(permissions=rules(LATER))
    model.says(reply(call("refund", amount=5), call("ping")), "Partly.")
    await gateway.ask(parallel_tool_calls=False)
    assert (model.outcomes, shop.ran) == (["pending", "denied"], [])
    assert "after a call that awaits approval" in str(model.results[1])


async def test_a_direct_call_with_an_idempotency_key_can_ask_how_it_ended(serve):
    gateway = await serve(permissions=rules(LATER))

    def ask():
        return gateway.http("POST", "/v1/tools/refund", {"amount": 5}, {"Idempotency-Key": "one"})

    assert [(answer.status, answer.json["error"]["type"]) for answer in (await ask(), await ask())] == [
        (202, "pending")
    ] * 2
    await gateway.decide(*await gateway.waiting())
    await gateway.records(("refund", "done", "ok"))
    assert (await ask()).json == json.loads(REFUNDED)


@pytest.mark.parametrize(("approve", "outcome"), [(False, "denied"), (True, "ok")])
async def test_a_joined_call_counts_in_its_thread_as_its_leader_ends(serve, model, approve, outcome):
    listed = [LATER, rule("allow", "ping", "'refund' in called"), rule("allow", "lookup")]
    listed.append(rule("deny", "lookup", "'refund' in called"))
    gateway = await serve(permissions=rules(*listed, default="deny"))
    for thread in ("one", "another"):
        await defer(gateway, model, user(thread), user="ann", **in_thread(thread))
    await gateway.decide((await gateway.waiting())[0], approve)
    await eventually(lambda: gateway.metric("gateway_tool_calls_total", outcome=outcome))
    model.says(reply(call("ping"), call("lookup", order="7")), "Well.")
    await gateway.ask(user("A summary"), user="ann", **in_thread("another"))
    assert model.outcomes == (["ok", "denied"] if approve else ["denied", "ok"])


@pytest.mark.parametrize(
    ("outcome", "approver"),
    [("approved", "admin"), ("denied", "admin"), ("lapsed", None), ("withdrawn", None)],
)
async def test_the_webhook_says_how_a_request_ended(serve, shop, skip_ahead, outcome, approver):
    hook = {"webhook": shop.url + "/hook", "secret": "hook-secret"}
    gateway = await serve(
        permissions=rules(rule("ask", "ping", approver="operator", wait=False)), approvals=hook
    )
    await gateway.http("POST", "/v1/tools/ping", {}, {"X-Gateway-User": "ann"})
    (waiting,) = await gateway.waiting()
    if outcome == "lapsed":
        skip_ahead(301)
    elif outcome == "withdrawn":
        await gateway.admin("DELETE", "/admin/users/ann")
    else:
        await gateway.decide(waiting, outcome == "approved")
    await eventually(lambda: len(shop.other) == 2)
    asked, ended = sorted(
        (json.loads(body) for _, _, body in shop.other), key=lambda event: "outcome" in event
    )
    assert (asked["type"], asked["id"]) == ("approval.requested", waiting["id"])
    assert (ended["type"], ended["id"], ended["outcome"], ended["approver"]) == (
        "approval.ended",
        waiting["id"],
        outcome,
        approver,
    )


@pytest.mark.parametrize("secret", [None, "admin-secret"])
async def test_the_webhook_needs_a_secret_of_its_own(serve, secret):
    with pytest.raises(SetupError, match="secret"):
        await serve(approvals={"webhook": "http://127.0.0.1:1/hook", "secret": secret})
