"""A turn that made calls and gave no answer is remembered when the conversation goes on from it."""

import asyncio

import pytest

from tests.support.gateways import GatewayProcess, assistant, in_thread, result, rule, rules, user
from tests.support.servers import call, calls, eventually, fails, reply

REFUNDED = '{"refund":{"amount":5,"currency":"EUR"}}'


async def break_off(gateway, model, *messages, **options):
    model.says(reply(call("refund", amount=5), content="Refunding."), fails(503))
    headers = options.pop("extra_headers", {}) | {"Authorization": "Bearer client-secret"}
    assert (await gateway.chat(headers, messages=list(messages) or [user()], **options)).status == 503


@pytest.mark.parametrize(
    ("kept", "shown"),
    [(None, []), ("", []), ("Refun", []), ("Refunding.\n\nIt is", ["It is"])],
)
async def test_the_model_sees_its_rounds_then_and_on_later_turns(gateway, model, stream, kept, shown):
    await break_off(gateway, model)
    history = [user(), *([] if kept is None else [assistant(kept)]), user("Continue")]
    model.says("It was refunded.", *["Fine."] * 12)
    history += [(await gateway.ask(*history)).message, user()]
    first = model.messages
    shown = shown or ["I have read the results."]
    assert [message["content"] for message in first] == ["Hello", "Refunding.", REFUNDED, *shown, "Continue"]
    for _ in range(12):
        history += [(await gateway.ask(*history)).message, user()]
        assert model.messages[: len(first)] == first


@pytest.mark.parametrize(("who", "restored"), [({}, 0), ({"user": "ann"}, 1), (in_thread(), 1)])
async def test_with_no_user_and_no_thread_it_holds_for_ten_minutes(
    gateway, model, monkeypatch, who, restored
):
    await break_off(gateway, model, **dict(who))
    monkeypatch.setattr("gateway.core.journal.serving.RETRY_WINDOW", 0)
    model.says("Hm.")
    await gateway.ask(user(), user("Continue"), **who)
    assert len(model.results) == restored


@pytest.mark.parametrize(
    ("who", "another"),
    [({"user": "ann"}, {"user": "bob"}), (in_thread(), in_thread("another")), (in_thread(), {})],
)
async def test_nobody_else_sees_it(gateway, model, who, another):
    await break_off(gateway, model, **dict(who))
    model.says("Hm.")
    await gateway.ask(user(), user("Continue"), **another)
    assert model.results == []


async def test_of_two_strangers_turns_neither_is_shown(gateway, model):
    for seed in range(2):
        await break_off(gateway, model, seed=seed)
    model.says("Hm.")
    await gateway.ask(user(), user("Continue"))
    assert model.results == []


async def test_it_is_not_shown_before_another_runs_answer(gateway, model):
    await break_off(gateway, model)
    model.says("Another answer.", "Fine.")
    await gateway.ask(user(), (await gateway.ask(seed=1)).message, user())
    assert model.results == []


async def test_a_turn_that_was_delivered_or_still_goes_on_is_not_broken_off(serve, model):
    gateway = await serve(permissions=rules(rule("ask", "refund", approver="operator")))
    model.says(calls("refund", amount=5), "Aside.", "Refunded.", "Aside.")
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await gateway.ask(user(), user("Meanwhile"))
    assert model.results == [] and (await gateway.decide(approval)).status == 200
    await asking
    await gateway.ask(user(), user("Afterwards"))
    assert model.results == []


async def test_in_a_thread_the_last_line_is_enough(gateway, model):
    await break_off(gateway, model, user("<context>Tea.</context>\nRefund it"), **in_thread())
    model.says("It was.")
    await gateway.ask(user("Refund it"), user("Well?"), **in_thread())
    assert model.results == [REFUNDED]


async def test_a_call_under_way_is_awaited_and_the_rest_is_abandoned(serve, model, shop):
    gateway = await serve(permissions=rules(rule("ask", "refund", approver="operator")))
    model.says(reply(call("hold"), call("refund", amount=5)), "Half of it ran.")
    asking = asyncio.create_task(gateway.ask())
    (approval,) = await eventually(gateway.waiting)
    await eventually(lambda: shop.ran)
    await gateway.hang_up(asking)
    going_on = asyncio.create_task(gateway.ask(user(), user("Never mind")))
    await gateway.records(("hold", "running", None), ("refund", "abandoned", None))
    assert await gateway.waiting() == [] and (await gateway.decide(approval)).status == 409
    shop.release.set()
    await going_on
    assert (model.outcomes, shop.names) == (["ok", "denied"], ["hold"])


async def test_a_call_whose_process_died_may_have_run(serve, model, shop):
    gateway = await serve(GatewayProcess)
    model.says(calls("hold"), "It may have.")
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: shop.ran)
    await gateway.kill()
    await asyncio.gather(asking, gateway.start(), return_exceptions=True)
    await gateway.ask(user(), user("Did it work?"))
    assert (model.outcomes, shop.names) == (["outcome_unknown"], ["hold"])


async def test_a_rule_is_in_doubt_after_a_turn_that_may_be_a_strangers(serve, model):
    gateway = await serve(permissions=rules(rule("deny", "ping", "'refund' in called")))
    for seed in range(2):
        await break_off(gateway, model, seed=seed)
    model.says(calls("ping"), "Hm.")
    await gateway.ask(user(), user("Continue"))
    assert model.outcomes == ["denied"]


async def test_it_does_not_come_back_where_a_thread_says_the_same_again(gateway, model):
    model.says("Done.")
    history = [user("First"), (await gateway.ask(user("First"), **in_thread())).message, user("Next")]
    await break_off(gateway, model, *history, **in_thread())
    model.says("Later.", "Done.", "Hm.")
    for said in ("Continue", "More"):
        history.append(user(said))
        history.append((await gateway.ask(*history, **in_thread())).message)
    await gateway.ask(*history[-4:], user("Next"), **in_thread())
    assert model.roles[-2:] == ["assistant", "user"]


async def test_it_never_comes_between_a_reply_and_the_clients_results(gateway, model):
    asked = assistant(None, tool_calls=[first := call("pick_file"), second := call("pick_file")])
    history = [user(), asked, result(first, "a"), result(second, "b")]
    await break_off(gateway, model, *history, **in_thread())
    model.says("Hm.")
    await gateway.ask(*history[:2], history[3], history[2], user("Continue"), **in_thread())
    assert model.results == ["b", "a", REFUNDED]
