"""The console's agents."""

import pytest
from playwright.async_api import expect

from tests.support.console import NARROW


@pytest.fixture(autouse=True)
async def at_the_agents(console):
    await console.visit("Agents")


async def stored(gateway, name):
    return (await gateway.admin("GET", f"/v1/config/agents/{name}")).json


async def begin(console, name):
    await console.follow("New agent")
    await console.field("Id").fill(name)
    await console.menu("Model").fill("model")


async def test_a_new_agent_is_checked_and_saved_and_replaces_none(console, gateway):
    await begin(console, "support ")
    await console.field("A selection").check()
    await console.menu("Source").select_option("builtin")
    await console.page.locator(".checklist input").check()
    await console.press("Save")
    await console.in_view("there is an agent support already")
    assert (await stored(gateway, "support"))["source"] == "file"
    await console.field("Id").fill("sums ")
    await console.field("Excluded tools").fill("calcualtor")
    await console.press("Validate")
    await console.shows("The exclusion calcualtor matches no tool.", "it offers 1 tool")
    await console.lacks("Valid:")
    await console.field("Excluded tools").fill("")
    await console.press("Save")
    await console.in_view("Saved.")
    assert (await stored(gateway, "sums"))["allowed_tools"] == ["math/calculator"]


async def test_a_refused_save_says_so_in_view_and_in_the_forms_words(console):
    await console.page.set_viewport_size(NARROW)
    await console.press("Save")
    await console.in_view("Saved.")
    await console.field("A selection").check()
    await console.field("And patterns").press_sequentially("shop/*, nothing")
    await expect(console.page.get_by_role("checkbox", name="lookup")).to_be_checked()
    await console.press("Save")
    await console.in_view("Tools has nothing, which matches no tool.")
    await console.lacks("Saved.")


async def test_a_stale_form_does_not_undo_anothers_change(console, gateway):
    await console.field("System prompt").fill("Be brief.")
    seen = (await gateway.admin("GET", "/v1/config/agents?versions=true")).json
    await console.page.route("**/v1/config/agents?*", lambda route: route.fulfill(json=seen))
    await gateway.admin(
        "PUT", "/v1/config/agents/support", {"model_id": "model", "excluded_tools": ["refund"]}
    )
    await console.press("Save")
    await console.in_view("Nothing was changed.")
    await console.page.unroute("**/v1/config/agents?*")
    await console.shows("changed elsewhere")
    await console.press("Keep my edits on top of that")
    await console.press("Save")
    await console.in_view("Saved.")
    saved = await stored(gateway, "support")
    assert (saved["system_prompt"], saved["excluded_tools"]) == ("Be brief.", ["refund"])


async def test_edits_outlast_navigation_and_a_reload(console):
    await console.field("System prompt").fill("Be brief.")
    await console.visit("Runs")
    await console.page.reload()
    await console.visit("Agents")
    await expect(console.field("System prompt")).to_have_value("Be brief.")
    await console.press("Discard edits")
    await expect(console.field("System prompt")).to_have_value("Be kind.")
    assert console.questions == ["beforeunload", "Discard your edits?"]


async def test_going_back_to_the_file_is_not_deleting_and_a_key_that_needs_the_agent_is_named(
    console, gateway
):
    await console.press("Save")
    await console.press("Go back to the file's")
    await console.shows("support is the file's again.")
    await begin(console, "teller")
    await console.press("Save")
    await console.press("Delete")
    await console.shows("teller was deleted.")
    assert "for good" in console.questions[1] and "kiosk" in console.questions[1]
    assert "error" in await stored(gateway, "teller")
