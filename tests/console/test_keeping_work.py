"""The console loses nothing that a person has typed or waited for."""

from playwright.async_api import expect

from tests.support.console import NARROW
from tests.support.people import as_user
from tests.support.servers import call, eventually, reply


async def test_what_is_typed_during_a_save_stays_and_the_save_pulls_nobody_back(console):
    await console.visit("Agents")
    await console.field("System prompt").fill("Be brief.")
    async with console.holding("PUT", "**/v1/config/agents/support*") as answered:
        await console.press("Save")
        await answered.wait()
        await console.field("System prompt").fill("Be brief. And kind.")
        await console.visit("Runs")
    await console.shows("Saved the agent support")
    await expect(console.page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    await console.visit("Agents")
    await expect(console.field("System prompt")).to_have_value("Be brief. And kind.")
    await console.lacks("changed elsewhere")


async def test_a_save_that_comes_too_late_says_so(console, gateway):
    await console.visit("Agents")
    await console.field("System prompt").fill("Be brief.")
    async with console.holding("POST", "**/validate") as answered:
        await console.press("Save")
        await answered.wait()
        await gateway.admin("PUT", "/v1/config/agents/support", {"model_id": "model"})
    await console.shows("is not as you last saw it", "Keep my edits")


async def test_a_new_agent_is_in_view_on_a_phone_and_keeps_the_keyboard(console, gateway):
    for number in range(30):
        await gateway.admin("PUT", f"/v1/config/agents/agent{number}", {"model_id": "model"})
    await console.page.set_viewport_size(NARROW)
    await console.visit("Agents")
    await console.shows("agent29")
    await console.follow("New agent")
    await expect(console.field("Id")).to_be_in_viewport()
    await console.field("Id").fill("teller")
    await console.menu("Model").fill("model")
    await console.press("Save")
    await expect(console.page.locator("form .outcome")).to_be_focused()


async def test_a_replay_outlasts_back_and_all_its_changes_can_be_seen(console, gateway, model):
    for _ in range(17):
        model.says(reply(*(call("ping") for _ in range(60))), "Done.")
        await gateway.chat(as_user())
    await console.visit("Rules")
    await console.field("Draft").fill("permissions: {default: deny}")
    await console.press("Replay")
    await console.page.locator(".outcome tbody a").first.click()
    await console.shows("Round 1")
    await console.page.go_back()
    await console.shows("1,020 would change", "100 of 1,000")
    await console.press("Load the next")
    await console.shows("100 of 1,020")


async def test_a_slow_calls_result_is_there_on_coming_back(console, gateway, shop):
    await console.page.goto(f"{gateway.url}/console#/tools/hold")
    await console.press("Run it")
    await eventually(lambda: shop.ran)
    await console.visit("Runs")
    shop.release.set()
    await console.page.go_back()
    await console.shows('{"hold":{}}')
