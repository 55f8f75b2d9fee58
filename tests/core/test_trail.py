"""The audit trail tells the truth, whether or not a client is still there."""

import asyncio

import pytest

from tests.support.gateways import GatewayProcess, rule, rules, user
from tests.support.servers import call, calls, eventually, reply

OPERATOR = rules(rule("ask", "refund", approver="operator"))
IN_ORDER = {"parallel_tool_calls": False}


async def newest_status(gateway):
    return (await gateway.admin("GET", "/admin/runs")).json["data"][0]["status"]


async def test_a_call_goes_from_waiting_to_done(serve, model, shop):
    gateway = await serve(permissions=rules(rule("ask", "hold", approver="operator")))
    model.says(calls("hold"), "Done.")
    asking = asyncio.create_task(gateway.ask())
    await gateway.records(("hold", "waiting", None))
    await gateway.hang_up(asking)
    await gateway.decide(*await gateway.waiting())
    await gateway.records(("hold", "approved", None))
    retry = asyncio.create_task(gateway.ask())
    await gateway.records(("hold", "running", None))
    shop.release.set()
    await retry
    await gateway.records(("hold", "done", "ok"))


@pytest.mark.parametrize("ending", ["declined", "lapsed"])
async def test_a_call_is_denied_after_its_client_has_gone(serve, model, ending):
    gateway = await serve(permissions=OPERATOR, limits={"approval_timeout": 2} if ending == "lapsed" else {})
    model.says(calls("refund", amount=5))
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await gateway.hang_up(asking)
    if ending == "declined":
        await gateway.decide(approval, approve=False)
    await gateway.records(("refund", "done", "denied"))
    assert len((await gateway.admin("GET", "/admin/runs?outcome=denied&status=499")).json["data"]) == 1


async def test_a_call_is_abandoned_when_no_retry_can_start_it(gateway, model, shop, monkeypatch):
    model.says(reply(call("hold"), call("ping")))
    asking = asyncio.create_task(gateway.ask(**IN_ORDER))
    await eventually(lambda: shop.ran)
    await gateway.hang_up(asking)
    shop.release.set()
    await gateway.records(("hold", "done", "ok"), ("ping", "waiting", None))
    monkeypatch.setattr("gateway.core.journal.serving.RETRY_WINDOW", 0)
    await gateway.records(("hold", "done", "ok"), ("ping", "abandoned", None))


async def test_a_run_can_be_resumed_for_as_long_as_its_approval_lives(serve, model, shop, monkeypatch):
    monkeypatch.setattr("gateway.core.journal.serving.RETRY_WINDOW", 0)
    gateway = await serve(permissions=OPERATOR)
    model.says(calls("refund", amount=5), "Done.")
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await gateway.hang_up(asking)
    await gateway.decide(approval)
    await gateway.records(("refund", "approved", None))
    assert (await gateway.ask()).text == "Done." and shop.names == ["refund"]


async def test_a_call_abandoned_behind_a_lapsed_question_never_runs(serve, model, shop):
    gateway = await serve(limits={"approval_timeout": 0.05})
    model.says(reply(call("erase"), call("ping")), "Too late.")
    question = await gateway.ask(**IN_ORDER)
    await gateway.records(("erase", "done", "denied"), ("ping", "abandoned", None))
    await gateway.ask(user(), question.message, user("yes"), **IN_ORDER)
    assert shop.ran == [] and model.outcomes == ["denied", "denied"]


async def test_after_a_crash_nothing_is_still_running(serve, model, shop):
    gateway = await serve(GatewayProcess)
    model.says(calls("hold"))
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: shop.ran)
    await gateway.kill()
    await asyncio.gather(asking, return_exceptions=True)
    await gateway.start()
    await gateway.records(("hold", "done", "outcome_unknown"))
    assert await newest_status(gateway) == 499


@pytest.mark.parametrize(
    ("name", "status"), [("ping", 200), ("erase", 403), ("refund", 422), ("vanish", 502)]
)
async def test_a_direct_call_has_its_clients_status_and_no_round(gateway, name, status):
    answer = await gateway.tool(name)
    run = (await gateway.admin("GET", "/admin/runs/" + answer.headers["x-gateway-run-id"])).json
    assert (answer.status, run["status"], run["rounds"]) == (status, status, 0)
    assert run["timeline"][0]["calls"] == [run["calls"][0]["id"]]
