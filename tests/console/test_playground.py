"""The console's playground."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.console import MARKUP
from tests.support.servers import (
    DONE,
    Says,
    Sends,
    call,
    calls,
    chunk,
    eventually,
    fails,
    reply,
)


@pytest.fixture(autouse=True)
async def in_the_playground(console):
    await console.visit("Playground")


async def test_markdown_is_shown_and_markup_in_it_stays_text(console, model):
    links = "![pic](http://example.com/x.png) [go](javascript:alert(1)) [bank](https://example.com)"
    said = f"**Bold** {MARKUP}\n\n- `a < b`\n- {links}\n\n<script>alert(1)</script>"
    model.says(reply(call("ping", note=MARKUP), call(MARKUP)), said)
    await console.say(MARKUP)
    await console.shows(
        "Open run",
        f"Bold {MARKUP}",
        "<script>alert(1)</script>",
        "[go](javascript:alert(1))",
        "bank (https://example.com)",
    )
    answer = console.page.locator(".markdown")
    await expect(answer.locator("strong, li code, a")).to_have_text(
        ["Bold", "a < b", "image: http://example.com/x.png", "https://example.com"]
    )


async def test_a_yes_settles_the_first_card_and_leads_to_its_run(console, model):
    model.says(calls("erase", id=1), "Erased.")
    await console.say("Erase it")
    await console.shows("waiting for the user")
    await console.press("yes")
    await console.shows("Erased.")
    await expect(console.page.locator(".call .badge")).to_have_text(["✓ok"])
    await console.follow("Open the call's run")
    await console.shows("Round 1", "decided by user")
    await console.follow("console-")
    await expect(console.page.locator("tbody tr")).to_have_count(2)


async def test_a_refusal_a_cut_and_unknown_usage_are_said(console, model):
    model.says(
        Says({"content": None, "refusal": "Not that."}),
        Sends([chunk({"content": "Half"}), chunk({}, "length"), DONE]),
        fails(401, "The provider wants a key."),
    )
    for text in ("Refuse", "Ramble", "Fail"):
        await console.say(text)
    await console.shows("The model refused: Not that.", "cut off", "usage not reported", "Try again")
    await expect(console.page.get_by_role("alert")).to_be_visible()


async def test_stop_ends_a_turn_and_trying_again_does_not_repeat_its_call(console, gateway, model, shop):
    model.says(calls("hold"), "Held.")
    await console.say("Hold it")
    await console.shows("running", "Working…")
    await console.press("Stop")
    await console.shows("Stopped before the answer")
    await eventually(lambda: gateway.metric("gateway_requests_total", status="499"))
    shop.release.set()
    await expect(console.page.locator(".call .badge")).to_have_text(["✓ok"])
    await console.press("Try again")
    await console.shows("Held.")
    assert shop.names == ["hold"]


async def test_the_chat_and_its_draft_outlast_navigation_and_a_reload(console, model, shop):
    model.says(calls("refund", amount=250), "Refunded.", "You're welcome.")
    await console.say("Refund it")
    await console.field("Message").fill("Thanks")
    await console.follow("Decide on it")
    await console.press("Approve")
    await console.visit("Playground")
    await console.shows("Refunded.", "Open run")
    await console.page.reload()
    await console.shows("Refunded.")
    await console.press("Send")
    await console.shows("You're welcome.")
    assert len(model.results) == 1 and model.messages[-1]["content"] == "Thanks" and console.questions == []


async def test_a_waiting_call_is_not_given_up_without_a_question(console, model):
    model.says(calls("refund", amount=250))
    await console.say("Refund it")
    await console.shows("waiting for the operator")
    console.agrees = False
    for button in ("New chat", "Sign out"):
        await console.press(button)
    await console.page.evaluate("location.reload()")
    await eventually(lambda: len(console.questions) == 3)
    await console.shows("waiting for the operator")
    console.agrees = True
    await console.press("New chat")
    await console.shows("Ask something")
    await expect(console.button("Send")).to_be_visible()
    await expect(console.field("Message")).to_have_value("")


async def test_it_follows_an_answer_only_while_the_person_is_at_its_end(console, model):
    go_on, lines = asyncio.Event(), "line\n\n" * 60
    model.says(
        Sends(
            [
                chunk({"content": lines + "Middle."}),
                go_on,
                chunk({"content": "\n\n" + lines + "End."}),
                chunk({}, "stop"),
                DONE,
            ]
        )
    )
    await console.say("Ramble")
    await console.in_view("Middle.")
    await console.page.locator(".log").evaluate(
        "log => new Promise(done => { log.onscroll = done; log.scrollTop = 0; })"
    )
    go_on.set()
    await console.shows("Open run")
    await console.in_view("Ramble")
    await console.visit("Runs")
    await console.visit("Playground")
    await console.in_view("End.")
