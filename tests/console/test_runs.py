"""The console's audit trail."""

import asyncio

from playwright.async_api import expect

from tests.support.gateways import GatewayProcess
from tests.support.people import as_user
from tests.support.servers import call, calls, fails, reply


async def test_an_open_run_follows_its_call_until_it_lapses(serve, sections, open_console, model):
    gateway = await serve(**sections, limits={"approval_timeout": 5})
    console = await open_console(gateway.url)
    await console.visit("Approvals")
    model.says(calls("refund", amount=250))
    asking = asyncio.create_task(gateway.chat(as_user()))
    await console.follow("Open run")
    await console.shows("waiting for the operator", "under way")
    await gateway.hang_up(asking)
    await console.shows("Broken off", "not given and used in time")
    await console.lacks("running")


async def test_a_run_of_a_gateway_that_crashed_does_not_stay_open(serve, sections, console, model, shop):
    doomed = await serve(GatewayProcess, **sections)
    model.says(reply(call("hold"), call("ping")))
    asking = asyncio.create_task(doomed.chat(as_user(), parallel_tool_calls=False))
    await console.visit("Runs")
    await console.page.locator("tbody a").click()
    await console.shows("running")
    asking.cancel()
    await doomed.kill()
    await console.shows("outcome unknown", "Broken off")


async def test_a_failed_call_is_said_in_words_however_many_came_before(console, gateway, model):
    model.says(reply(*(call("ping") for _ in range(5)), call("lookup")), "Done.", "Plain.", fails(400))
    for _ in range(3):
        await gateway.chat(as_user())
    await console.visit("Runs")
    await expect(console.page.locator("tbody tr")).to_contain_text(["error 400", "answered", "1 call failed"])
    await console.shows("lookup: invalid arguments")
    await console.menu("Outcome").select_option(label="Any failure")
    await console.menu("Model").fill("model ")
    await console.press("Filter")
    await expect(console.page.locator("tbody tr")).to_contain_text(["error 400", "1 call failed"])
    await expect(console.page.locator("tbody tr")).to_have_count(2)
    await expect(console.page.locator("#keys option")).to_have_count(3)
    await console.field("User").fill("nobody")
    await console.press("Filter")
    await console.shows("No run matches")


async def test_back_keeps_the_filter_and_the_page_and_no_row_is_doubled(console, gateway):
    for who in ["ann"] * 53 + ["bob"]:
        await gateway.http("POST", "/v1/tools/lookup", {"order": "7"}, as_user(who))
    await console.visit("Runs")
    await console.field("User").fill("ann")
    await console.press("Filter")
    await console.lacks("bob")
    await console.page.get_by_role("link", name="Older").dblclick()
    await expect(console.page.locator("tbody tr")).to_have_count(3)
    await console.page.locator("tbody a").first.click()
    await console.shows("Arguments")
    await console.page.go_back()
    await expect(console.page.locator("tbody tr")).to_have_count(3)
    await expect(console.field("User")).to_have_value("ann")
