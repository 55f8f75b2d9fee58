"""Nothing that may change something runs twice by accident, and a new order still runs."""

import asyncio

import pytest

from tests.support.gateways import in_thread, system, user
from tests.support.people import as_user, key
from tests.support.servers import calls, eventually, fails

REFUND = calls("refund", amount=5)
THREAD = {"x-gateway-thread": "one"}


def try_number(count):
    return {"x-stainless-retry-count": str(count)}


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"temperature": 0}, {"messages": [system("Be kind."), user()]}], ids=str
)
@pytest.mark.parametrize("who", [{"user": "ann"}, {"headers": THREAD}], ids=["a user", "a thread"])
async def test_a_failed_run_that_is_resent_with_a_change_shows_its_rounds(gateway, model, change, who):
    model.says(REFUND, fails(500), "Refunded.")
    await gateway.chat(**who)
    await gateway.chat(**who, **change)
    assert model.outcomes == ["ok"]


async def test_once_the_resend_has_been_answered_the_same_words_are_a_new_order(gateway, model):
    model.says(REFUND, fails(500), "Refunded.", "Which order?")
    for name in ("model", "other", "other"):
        await gateway.chat(user="ann", model=name)
    assert model.results == []


@pytest.mark.parametrize(
    ("made", "who", "seconds"),
    [(REFUND, {}, 0), (calls("lookup", order="A7"), {"user": "ann"}, 0), (REFUND, {"user": "ann"}, 700)],
    ids=["nobody is named", "it only read", "long after"],
)
async def test_otherwise_a_changed_request_begins_afresh(gateway, model, skip_ahead, made, who, seconds):
    model.says(made, fails(500), "Hello.")
    await gateway.chat(**who)
    await eventually(gateway.calls_on_record)
    skip_ahead(seconds)
    await gateway.chat(**who, model="other")
    assert model.results == []


async def test_a_failed_answer_that_is_tried_again_in_a_thread_an_hour_later_shows_its_rounds(
    gateway, model, skip_ahead
):
    model.says(REFUND, fails(500), "Refunded.")
    await gateway.chat(THREAD)
    skip_ahead(3600)
    await gateway.chat(THREAD)
    assert model.outcomes == ["ok"]


async def test_an_sdks_late_retry_shares_the_calls_and_the_model_is_told_when(gateway, model, skip_ahead):
    model.says(REFUND, "Refunded.", "Refunded.")
    await gateway.chat(try_number(0), user="ann")
    await gateway.calls_on_record()
    skip_ahead(300)
    await gateway.chat(try_number(1), user="ann")
    assert "5 minutes earlier" in model.results[0]


@pytest.mark.parametrize(("who", "seconds"), [({}, 30), ({"user": "ann"}, 700)], ids=["nobody", "too late"])
async def test_otherwise_a_late_retry_is_a_new_run(gateway, model, skip_ahead, who, seconds):
    model.says(REFUND, "Refunded.", "Hello.")
    await gateway.chat(try_number(0), **who)
    await gateway.calls_on_record()
    skip_ahead(seconds)
    await gateway.chat(try_number(1), **who)
    assert model.results == []


@pytest.mark.parametrize("cause", ["the upstream", "the rate limit"])
async def test_the_retry_of_a_refused_new_order_is_a_new_order(serve, model, shop, skip_ahead, cause):
    gateway = await serve(keys=[key(requests_per_minute=1 if cause == "the rate limit" else 9)])
    model.says(REFUND, "Refunded.", *([fails(503)] if cause == "the upstream" else []), REFUND, "Again.")
    statuses = [(await gateway.chat(as_user() | try_number(0))).status for _ in range(2)]
    skip_ahead(61)
    await gateway.chat(as_user() | try_number(1))
    assert statuses[1] in (429, 503)
    assert shop.names == ["refund", "refund"]


async def test_a_regenerated_answer_is_worded_again_and_remembered(gateway, model, shop, stream):
    model.says(REFUND, "Refunded.", "It is done.", "All settled.", "You are welcome.")
    answers = [await gateway.ask(**in_thread()) for _ in range(3)]
    regenerated = model.messages
    await gateway.ask(user(), answers[2].message, user("Thanks"), **in_thread())
    assert "earlier attempt" in regenerated[-1]["content"]
    assert model.messages[:3] == regenerated
    assert model.roles == ["user", "assistant", "tool", "assistant", "user"]
    assert shop.names == ["refund"]


async def test_a_regenerated_answer_that_only_read_reads_again(gateway, model):
    model.says(calls("lookup", order="A7"), "Shipped.", "Let me see.")
    for _ in range(2):
        await gateway.ask(**in_thread())
    assert model.results == []


async def test_the_same_words_later_in_a_thread_are_a_new_order(gateway, model, shop):
    history = []
    for _ in range(4):
        model.says(REFUND, "Done.")
        history.append(user("Again"))
        history.append((await gateway.ask(*history, **in_thread())).message)
    assert not any("earlier attempt" in str(request) for request in model.requests)
    assert shop.names == ["refund"] * 4


async def test_the_user_is_asked_before_a_call_in_doubt_is_repeated(gateway, model, shop):
    model.says(calls("vanish"), calls("vanish"), "It may have worked.")
    question = await gateway.ask()
    assert "may already have run" in question.text
    assert shop.names == ["vanish"]
    await gateway.ask(user(), question.message, user("yes"))
    assert shop.names == ["vanish"] * 2


async def test_a_call_in_doubt_is_known_through_a_sliding_window(gateway, model, shop):
    model.says(calls("vanish"), "Unsure.", "Noted.", calls("vanish"))
    first = await gateway.ask(user("Do it"), **in_thread())
    second = await gateway.ask(user("Do it"), first.message, user("I see"), **in_thread())
    question = await gateway.ask(user("I see"), second.message, user("Do it now"), **in_thread())
    assert "may already have run" in question.text


async def test_another_call_or_a_read_in_doubt_is_not_asked_about(serve, model, shop):
    servers = {"shop": {"type": "http", "url": shop.url, "timeout": 0.1, "read_only": ["hold"]}}
    model.says(calls("vanish"), calls("vanish", again=True), calls("hold"), calls("hold"), "Done.")
    assert (await (await serve(tool_servers=servers)).ask()).text == "Done."


@pytest.mark.parametrize(("reads", "sent"), [(True, 2), (False, 1)])
async def test_an_undelivered_mcp_call_is_sent_again_only_if_it_reads(serve, shop, reads, sent):
    gateway = await serve(
        tool_servers={"shop": {"type": "http", "url": shop.url, "read_only": ["hold"] * reads}}
    )
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hold"}}
    first = asyncio.create_task(gateway.http("POST", "/mcp", message))
    await eventually(lambda: shop.ran)
    await gateway.hang_up(first)
    shop.release.set()
    second = await gateway.http("POST", "/mcp", message)
    assert len(shop.ran) == sent
    assert ("never delivered" in second.text) is not reads
    assert "never delivered" not in (await gateway.http("POST", "/mcp", message)).text
