"""A call that has waited meets the newest configuration when it starts."""

import asyncio

import pytest

from tests.support.gateways import rule, rules, user
from tests.support.servers import Shop, call, calls, eventually, listed, reply, shape

ASK = rule("ask", "refund", approver="operator")
KEY = {"name": "shop", "key": "client-secret"}
DESK = {"desk": {"model_id": "model"}}


@pytest.fixture
async def held(serve, model):
    """A gateway, its request, and the refund that the request waits with. A ping is next in order."""
    gateway = await serve(permissions=rules(ASK), keys=[KEY], agents=DESK)
    model.says(reply(call("refund", amount=5, order="A7"), call("ping")), "Done.")
    asking = asyncio.create_task(gateway.ask(model="desk", parallel_tool_calls=False))
    return gateway, asking, *await eventually(gateway.waiting)


@pytest.mark.parametrize(
    "change",
    [
        {"keys": [KEY | {"key": "another-secret"}]},
        {"keys": [KEY | {"name": "another"}]},
        {"keys": []},
        {"keys": [KEY | {"excluded_tools": ["*"]}]},
        {"keys": [KEY | {"agents": []}]},
        {"keys": [KEY | {"require_user": True}]},
        {"agents": {}},
        {"agents": {"desk": {"model_id": "model", "allowed_tools": ["lookup"]}}},
        {"tool_servers": {}},
        {"permissions": rules(rule("deny", "*"))},
        {"permissions": rules(ASK, once=[{"tool": "*", "per": "args.absent"}])},
    ],
    ids=str,
)
async def test_once_its_access_is_withdrawn_it_is_denied(held, model, shop, change):
    gateway, asking, approval = held
    await gateway.reload(**change)
    await gateway.decide(approval)
    await asking
    assert (shop.ran, model.outcomes) == ([], ["denied", "denied"])


@pytest.mark.parametrize(("name", "more"), [("another", {}), ("shop", {"plugin": True})])
async def test_another_server_of_the_same_tools_does_not_stand_in(held, model, shop, name, more):
    gateway, asking, approval = held
    await gateway.reload(tool_servers={name: {"type": "http", "url": shop.url, **more}})
    await gateway.decide(approval)
    await asking
    assert (shop.ran, model.outcomes) == ([], ["denied", "denied"])


async def test_it_goes_where_its_server_now_is(held, started, shop):
    (gateway, asking, approval), moved = held, await started(Shop())
    await gateway.reload(tool_servers={"shop": {"type": "http", "url": moved.url}})
    await gateway.decide(approval)
    await asking
    assert (shop.names, moved.names) == ([], ["refund", "ping"])


async def test_an_anonymous_call_is_denied_once_keys_are_needed(serve, model, shop):
    gateway = await serve(permissions=rules(ASK))
    model.says(calls("refund", amount=5), "No.")
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await gateway.reload(keys=[KEY])
    await gateway.decide(approval)
    await asking
    assert (shop.ran, model.outcomes) == ([], ["denied"])


async def test_an_approval_is_bound_to_the_arguments_that_were_shown(held, started, model):
    gateway, asking, approval = held
    in_gold = shape("amount", amount="integer", order="string", currency={"type": "string", "default": "XAU"})
    changed = await started(Shop([listed("refund", in_gold), listed("ping")]))
    await gateway.reload(tool_servers={"shop": {"type": "http", "url": changed.url}})
    await gateway.decide(approval)
    await asking
    assert (changed.names, model.outcomes) == (["ping"], ["denied", "ok"])


async def test_a_yes_for_a_tool_that_has_gone_is_denied(gateway, model, shop):
    model.says(calls("erase"), "No.")
    question = await gateway.ask()
    await gateway.reload(tool_servers={})
    await gateway.ask(user(), question.message, user("yes"))
    assert (shop.ran, model.outcomes) == ([], ["denied"])


@pytest.mark.parametrize("meanwhile", ["the rules change", "its agent is narrowed", "the approval lapses"])
async def test_what_happens_while_it_waits_for_room_counts_too(serve, model, shop, meanwhile):
    servers = {"shop": {"type": "http", "url": shop.url, "max_concurrent_calls": 1}}
    limits = {"approval_timeout": 1.5} if meanwhile == "the approval lapses" else {}
    gateway = await serve(permissions=rules(ASK), tool_servers=servers, limits=limits, agents=DESK)
    holding = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: shop.ran)
    model.says(calls("refund", amount=5), "No.")
    asking = asyncio.create_task(gateway.ask(model="desk"))
    await gateway.decide(*await eventually(gateway.waiting))
    if limits:
        await gateway.records(("refund", "done", "denied"))
    elif meanwhile == "its agent is narrowed":
        await gateway.admin("PUT", "/v1/config/agents/desk", {"model_id": "model", "allowed_tools": ["ping"]})
    else:
        await gateway.reload(permissions=rules(rule("deny", "refund")))
    shop.release.set()
    await asyncio.gather(holding, asking)
    assert (shop.names, model.outcomes) == (["hold"], ["denied"])
