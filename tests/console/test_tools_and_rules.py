"""The console's tools and rules."""

import base64

from playwright.async_api import expect

from tests.support.console import MARKUP, NARROW
from tests.support.gateways import rule, rules
from tests.support.people import as_user
from tests.support.servers import (
    eventually,
    listed,
)
from tests.support.wiki import Wiki


async def open_tool(console, name, arguments):
    await console.visit("Tools")
    await console.follow(name)
    await console.field("Arguments").fill(arguments)


async def test_health_and_an_open_tools_rules_stay_current(console, gateway, shop):
    await console.visit("Tools")
    card = console.page.locator(".server").filter(has_text="shop")
    await expect(card.locator("h2")).to_contain_text("up")
    await shop.stop()
    await expect(card.locator("h2")).to_contain_text("down")
    await shop.start()
    await console.follow("calculator")
    gateway.write(gateway.config | {"permissions": rules(rule("ask", "calculator", approver="user"))})
    await console.press("Reload the file")
    await console.shows("The file was reloaded.", "ask the user")
    gateway.write(gateway.config | {"permissions": {"default": "perhaps"}})
    await console.press("Reload the file")
    await console.in_view("must be 'allow', 'ask' or 'deny'")
    await console.lacks("was reloaded")


async def test_a_long_list_is_searched_and_says_how_much_it_shows(serve, shop, open_console):
    shop.tools = [listed(f"tool_{number}") for number in range(250)]
    servers = {"shop": {"type": "http", "url": shop.url}, "math": {"type": "builtin", "name": "calculator"}}
    console = await open_console((await serve(tool_servers=servers)).url)
    await console.visit("Tools")
    await console.press("Show more")
    await console.shows("200 of 251")
    await console.field("Search").press_sequentially("TOOL_24 ")
    await expect(console.page.locator(".entry")).to_have_count(11)
    await console.menu("Source").select_option("builtin")
    await console.shows("No tool matches")


async def test_the_rules_are_asked_with_a_callers_facts_and_a_verdict_goes_with_them(console):
    await open_tool(console, "ping", "{}")
    await console.menu("Key").select_option("kiosk")
    await console.field("User").fill("bob")
    await console.press("Would this be allowed?")
    await console.shows("✓allowed", "As the agentsupport")
    await console.field("Tools called earlier").fill("lookup")
    await console.lacks("✓allowed")
    await console.press("Would this be allowed?")
    await console.shows("✕denied")
    await console.field("Arguments").fill("{")
    await console.press("Would this be allowed?")
    await console.shows("The arguments are not valid JSON")


async def test_a_double_click_makes_one_call_and_its_claim_can_be_released(console, shop):
    await console.page.set_viewport_size(NARROW)
    await open_tool(console, "refund", '{"amount": 5}')
    await console.button("Run it").dblclick(delay=150)
    await console.in_view("Open run")
    await console.shows("✓ok")
    await console.press("Would this be allowed?")
    await console.shows('has run for "5"')
    await console.press("Release the claim")
    await console.shows("This one has not run")
    await console.press("Run it")
    await eventually(lambda: len(shop.ran) == 2)
    await console.visit("Rules")
    for value, said in [("6", "No call holds a claim"), ("5", "was released on")]:
        await console.field("Value").fill(value)
        await console.press("Release the claim")
        await console.in_view(said)


async def test_a_slow_result_shows_its_own_arguments_and_typed_ones_are_kept(console, shop):
    await open_tool(console, "hold", '{"take": 1}')
    await console.press("Run it")
    await eventually(lambda: shop.ran)
    await console.field("Arguments").fill('{"take": 2}')
    await console.button("Run it").press("Enter")
    shop.release.set()
    await expect(console.page.locator(".call pre").first).to_contain_text('"take": 1')
    await console.visit("Runs")
    await console.page.go_back()
    await expect(console.field("Arguments")).to_have_value('{"take": 2}')
    assert len(shop.ran) == 1


async def test_a_tools_image_is_shown(serve, open_console, tmp_path):
    png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
    source = f"from tool_servers import tool\n@tool\ndef snap() -> bytes: return {base64.b64decode(png)!r}"
    (tmp_path / "camera.py").write_text(source)
    gateway = await serve(tool_servers={"camera": {"type": "python", "module": str(tmp_path / "camera.py")}})
    await open_tool(console := await open_console(gateway.url), "snap", "{}")
    await console.press("Run it")
    await expect(console.page.get_by_role("img", name="An image that the tool gave")).to_have_js_property(
        "width", 1
    )


async def test_only_the_change_that_was_compared_is_accepted(console, gateway, shop):
    shop.tools[2] = listed("ping", description="Pings twice.")
    await console.follow("shop has 1 tool withheld")
    await console.press("Compare")
    await expect(console.page.locator("del, ins")).to_contain_text(["Does ping", "Pings twice."])
    shop.tools[2] = listed("ping", description=MARKUP)
    await console.shows("changed again", "Pings twice.")
    await console.press("Compare again")
    await console.shows(MARKUP)
    await console.press("Accept 1 tool")
    await console.shows("Accepted 1 tool.")
    assert "ping" in await gateway.tool_names(as_user())
    await console.visit("Runs")
    await console.shows("Accepted 1 tool of shop")


async def test_an_operator_signs_in_to_a_server(serve, started, open_console):
    servers = {"wiki": {"type": "mcp", "url": (await started(Wiki())).url + "/mcp", "oauth": {}}}
    console = await open_console((await serve(tool_servers=servers, secret_key="s" * 32)).url)
    await console.follow("wiki needs an operator to sign in")
    await console.press("Sign in")
    async with console.page.expect_popup():
        await console.follow("Go on to the provider")
    await console.shows("✓up", "whoami")


async def test_a_draft_starts_as_the_rules_in_force_and_is_replayed(console, gateway):
    for amount in (5, 70, 5000):
        await gateway.http("POST", "/v1/tools/refund", {"amount": amount}, as_user())
    await console.visit("Rules")
    await console.press("Replay")
    await console.shows("Of 3 recorded calls, none would change.")
    draft = await console.field("Draft").input_value()
    await console.field("Draft").fill(draft.replace("> 1000", ">"))
    await console.lacks("would change")
    await console.press("Replay")
    await console.shows("The draft:4", "does not compile")
    await console.field("Draft").fill(draft.replace("> 1000", "> 50"))
    await console.page.reload()
    await console.press("Replay")
    await console.shows("1 would change", '"amount":70')
    await console.page.locator(".outcome tbody a").click()
    await console.shows("Direct call")
