"""Each page in real Chromium. Set SCREENSHOTS to a folder to keep pictures of them."""

import asyncio
import os

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.gateways import rule, rules
from tests.support.processes import PROGRAMS, QUIET_CHROMIUM, installed
from tests.support.servers import call, calls, free_port, listed, reply

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=15_000)


@pytest.fixture
async def gateway(serve, shop):
    shop.tools.append(listed(MARKUP))
    return await serve(
        tool_servers={
            "math": {"type": "builtin", "name": "calculator"},
            "shop": {"type": "http", "url": shop.url},
            "kit": {"type": "python", "module": str(PROGRAMS / "kit_tools.py"), "plugin": True},
            "wiki": {"type": "http", "url": f"http://127.0.0.1:{free_port()}"},
        },
        agents={"support": {"model_id": "model", "system_prompt": "Be kind."}},
        approvers=[{"name": "finance", "key": "finance-secret"}],
        permissions=rules(
            rule("deny", "refund", "args.amount > 1000", reason="Refunds above 1000 need a signed form."),
            rule(
                "ask",
                "refund",
                "args.amount > 100",
                approver="operator",
                reason="Finance checks large refunds.",
            ),
        ),
    )


@pytest.fixture
async def page(gateway):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=installed("chromium"), args=QUIET_CHROMIUM)
        page, faults = await browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        await page.goto(gateway.url + "/console#key=admin-secret")
        yield page
        assert faults == [] and await page.locator("main img").count() == 0
        await browser.close()


async def picture(page, name):
    for scheme in ("light", "dark") if (folder := os.environ.get("SCREENSHOTS")) else ():
        await page.emulate_media(color_scheme=scheme)
        await page.screenshot(path=f"{folder}/{name}-{scheme}.png")


async def visit(page, name):
    await page.get_by_role("link", name=name).press("Enter")
    await expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


async def press(page, name):
    await page.get_by_role("button", name=name).first.press("Enter")


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def test_the_playground_leads_to_a_runs_timeline(page, model):
    model.says(
        reply(call("calculator", expression="12 * 149"), content="Let me work out the total."),
        calls("refund", amount=1788, order="A7"),
        "The chairs come to 1788 euros. A refund that large needs a signed form, so I have not made it.",
    )
    await say(page, "Refund order A7: twelve chairs at 149 euros each.")
    await expect(page.get_by_role("link", name="Open run")).to_be_visible()
    await expect(page.locator(".call")).to_contain_text(["1788", "Refunds above 1000"])
    assert "key" not in page.url and model.messages[0]["content"] == "Be kind."
    await picture(page, "playground")

    model.says("You're welcome.")
    await say(page, "Thanks")
    await expect(page.get_by_role("link", name="Open run")).to_have_count(2)
    assert len(model.results) == 2
    await visit(page, "Runs")
    await expect(page.locator("tbody tr")).to_have_count(2)
    await picture(page, "runs")
    await page.get_by_label("Outcome").select_option("denied")
    await press(page, "Filter")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.locator("tbody a").press("Enter")
    await expect(page.locator(".timeline h2")).to_contain_text(["Request", "Round 1", "Round 2", "Answered"])
    await picture(page, "run")


async def test_calls_show_as_they_happen_and_markup_stays_text(page, model, shop):
    model.says(reply(call("hold", note=MARKUP), call(MARKUP), content=MARKUP), "Done.")
    await say(page, MARKUP)
    await expect(page.locator(".call").filter(has_text="hold")).to_contain_text("running")
    shop.release.set()
    await page.get_by_role("link", name="Open run").click()
    await expect(page.locator(".timeline .call")).to_contain_text([MARKUP, MARKUP])


async def test_an_approver_sees_only_the_approvals_and_decides(page, gateway, model, shop):
    await press(page, "Sign out")
    for key in ("wrong", "finance-secret"):
        await page.get_by_label("Key").fill(key)
        await page.keyboard.press("Enter")
        await expect(
            page.get_by_text("not known" if key == "wrong" else "Nothing is waiting")
        ).to_be_visible()
    await expect(page.locator("nav a")).to_have_text(["Approvals"])
    for button, outcome in (("Approve", "ok"), ("Deny", "denied")):
        model.says(calls("refund", amount=250, order="A7", account=2**64 + 1), "Done.")
        asking = asyncio.create_task(gateway.ask(model="support", user="ada"))
        await expect(page.locator(".approval")).to_contain_text("18446744073709551617")
        await picture(page, "approvals")
        await press(page, button)
        await asking
        assert model.outcomes == [outcome]
        await expect(page.locator(".approval")).to_have_count(0)


async def test_tools_show_health_and_can_be_tried(page, shop):
    await visit(page, "Tools")
    await expect(page.locator(".server").filter(has_text="wiki")).to_contain_text("connection refused")
    await press(page, "refund")
    await page.get_by_label("Arguments").fill('{"amount": 500}')
    await press(page, "Would this be allowed?")
    await expect(page.get_by_text("Finance checks large refunds.")).to_be_visible()
    await picture(page, "tools")
    await page.get_by_label("Arguments").fill('{"amount": 5}')
    await press(page, "Run it")
    await expect(page.get_by_text('"currency":"EUR"')).to_be_visible()
    await press(page, "img_src")
    await expect(page.get_by_text(f"Does {MARKUP}")).to_be_visible()
    assert shop.names == ["refund"]


async def test_an_agent_is_validated_and_saved(page, gateway):
    await visit(page, "Agents")
    await press(page, "New agent")
    await expect(page.get_by_label("Id", exact=True)).to_be_focused()
    for text in ("sums", "model"):
        await page.keyboard.type(text)
        await page.keyboard.press("Tab")
    await page.get_by_label("A custom selection").check()
    await page.get_by_label("Source").select_option("builtin")
    await page.locator(".checklist input").check()
    await press(page, "Validate")
    await expect(page.get_by_text("Tools offered: 1")).to_be_visible()
    await picture(page, "agents")
    assert (await gateway.admin("GET", "/v1/config/agents/sums")).status == 404
    await press(page, "Save")
    await expect(page.get_by_text("Saved. It applies")).to_be_visible()
    assert (await gateway.admin("GET", "/v1/config/agents/sums")).json["allowed_tools"] == ["math/calculator"]
