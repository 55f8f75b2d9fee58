"""A run's page tells its story, and large things are comfortable to look through."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from gateway.core.model import Spending
from gateway.core.policy.callers import Caller
from tests.support.gateways import assistant, user
from tests.support.people import as_user
from tests.support.servers import calls, eventually, listed


@pytest.fixture
def sections(sections):
    sections["tool_servers"]["code"] = {"type": "builtin", "name": "code"}
    return sections


async def test_a_conversation_is_followed_both_ways_and_says_how_to_keep_its_words(console, gateway, model):
    model.says("Hello.", calls("answer", body="x" * 200_000 + "the very end"), "It is **long**.")
    first = await gateway.chat(as_user(), messages=[user("Hi")])
    await console.page.goto(f"{gateway.url}/console#/runs/{first.headers['x-gateway-run-id']}")
    await console.shows("audit: {transcripts: true}")
    await gateway.reload(audit={"transcripts": True})
    await gateway.chat(as_user(), messages=[user("Hi"), assistant("Hello."), user("How long is it?")])
    await console.page.reload()
    await console.follow("Next turn")
    await console.shows("How long is it?", "It is long.", "10 tokens", "Turn before")
    await console.page.get_by_text("The whole result").click()
    await console.press("Later")
    await expect(console.page.locator(".folded pre")).to_contain_text("the very end")


async def test_a_scripts_thousand_calls_are_folded_beneath_it(console, gateway, model):
    code = """
import asyncio
await asyncio.gather(*[lookup(order=str(n)) for n in range(998)])
await save_file("orders.csv", "order,total")
await vanish()"""
    model.says(calls("run_code", code=code), "Done.")
    await gateway.chat(as_user())
    await console.visit("Runs")
    await console.page.locator("tbody tr td").nth(3).click()
    await console.page.get_by_text("1,000 calls: 999 ok, 1 outcome unknown").click()
    await console.shows("100 of 1,000")
    await console.inspect("run-script")
    await console.field("Only the 1 not ok").check()
    await expect(console.page.locator(".inner summary")).to_have_text([re.compile("vanish")])


async def test_a_scripts_calls_are_decided_together(console, gateway, model, shop):
    code = "import asyncio\nawait asyncio.gather(*[refund(amount=200 + n) for n in range(5)])"
    model.says(calls("run_code", code=code), "Done.")
    asking = asyncio.create_task(gateway.chat(as_user()))

    async def all_wait():
        return len(await gateway.waiting()) == 5

    await eventually(all_wait)
    await console.page.goto(f"{gateway.url}/console#/approvals")
    await console.page.reload()
    await console.shows("5 calls of one script", '{"amount":204')
    await console.inspect("approvals-script")
    await console.press("Approve all 5")
    await asking
    assert shop.names == ["refund"] * 5


async def test_runs_are_found_by_date_by_a_suggested_tool_and_by_any_threads_name(console, gateway):
    head = "POST /v1/tools/ping HTTP/1.0\r\nAuthorization: Bearer client-secret\r\nContent-Length: 2\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(f"{head}x-gateway-thread: café\r\nConnection: close\r\n\r\n{{}}".encode("latin-1"))
    await reader.read()
    writer.close()
    await console.page.goto(f"{gateway.url}/console#/runs?since=2020-06-15")
    await expect(console.field("From")).to_have_value(re.compile("2020-06-1"))
    await expect(console.page.locator("#tools option[value=ping]")).to_have_count(1)
    await console.page.locator("tbody a").click()
    await console.follow("café")
    await console.shows("Thread café", "1 run")
    await console.field("Until").fill("2021-01-01T00:00")
    await console.press("Filter")
    await console.shows("No run matches")


async def test_a_big_spender_is_found_among_many_users(console, gateway):
    ledger = gateway.service.ledger
    for number in range(20_000):
        ledger.add_spending(Caller(user=f"user{number}"), "model", Spending("main", 10, 0.01))
    ledger.add_spending(Caller(user="spender"), "model", Spending("main", 10, 90.0))
    await gateway.http("POST", "/v1/tools/ping", {}, as_user("busy"))
    await expect(console.page.locator(".ranking").last.locator("a").first).to_have_text("spender")
    await console.visit("Usage")
    await console.shows("100 of 20,002")
    await console.field("Search").fill("user19999")
    await expect(console.page.locator("tbody tr")).to_have_count(1)


async def test_the_tools_that_the_guard_knows_nothing_of_are_found_in_a_large_catalogue(
    serve, open_console, shop
):
    shop.tools = [listed(f"tool_{number}") for number in range(1200)]
    server = {
        "type": "http",
        "url": shop.url,
        "trusted": ["tool_1*"],
        "untrusted": ["tool_2*"],
        "refresh": 0.1,
    }
    gateway = await serve(tool_servers={"shop": server})
    console = await open_console(gateway.url)
    await console.visit("Tools")
    await console.follow("778 tools")
    await console.field("Search").fill("tool_999")
    await console.follow("tool_999")
    await console.shows("The guard knows nothing of its results")
    await shop.stop()
    await console.shows("Its server is down")
    await shop.start()
