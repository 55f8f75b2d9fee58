"""The console's approvals."""

import asyncio

from tests.support.console import MARKUP, NARROW
from tests.support.gateways import rule, rules
from tests.support.people import as_user
from tests.support.servers import (
    calls,
    eventually,
)


async def held(gateway, model, amount=250, **more):
    model.says(calls("refund", amount=amount, **more), "Done.")
    asking = asyncio.create_task(gateway.chat(as_user()))
    await eventually(gateway.waiting)
    return asking


async def test_a_call_held_by_one_replica_is_decided_with_a_reason_on_another(
    serve, sections, open_console, model, shop, store
):
    sections |= {"store": store, "permissions": rules(rule("ask", "refund", approver="operator"))}
    one, other = [await serve(**sections) for _ in range(2)]
    console = await open_console(other.url, "finance-secret")
    asking = await held(one, model, amount=2**64 + 1, order="a\u202eb" + MARKUP)
    await console.shows("18446744073709551617", "a\\u{202e}b" + MARKUP)
    await console.field("Reason (optional)").fill("Not this account.")
    await console.press("Deny")
    await asking
    await console.shows("You denied it.", "Nothing is waiting")
    assert "Not this account." in model.results[0]
    await console.press("Clear finished")
    await console.lacks("You denied it.")

    asking = await held(one, model)
    await console.button("Approve").dblclick()
    await asking
    await console.shows("You approved it.")
    assert shop.names == ["refund"]


async def test_the_approver_who_loses_a_race_is_told_what_happened(
    console, gateway, open_console, model, shop
):
    asking, rival = await held(gateway, model), await open_console(gateway.url, "finance-secret")
    await console.visit("Approvals")
    await console.shows("Finance checks")
    waiting = await gateway.waiting()

    def as_it_was(route):
        return route.fulfill(json={"data": waiting}) if route.request.method == "GET" else route.continue_()

    await console.page.route("**/admin/approvals", as_it_was)
    await rival.press("Approve")
    await asking
    await console.press("Deny")
    await console.in_view("This call was already approved by finance.")
    await console.page.unroute("**/admin/approvals")
    await console.shows("no longer waiting", "already approved by finance")
    await console.lacks("denied")
    assert shop.names == ["refund"]


async def test_a_call_whose_client_has_gone_does_not_look_live(console, gateway, model, shop):
    await console.page.set_viewport_size(NARROW)
    await console.visit("Approvals")
    await gateway.hang_up(await held(gateway, model))
    await console.shows("client gone")
    await console.press("Approve")
    await console.in_view("Nothing runs unless the request is sent again.")
    assert shop.ran == []
