import json

import pytest

from gateway.core.memory.rounds import FORGOTTEN
from tests.support.gateways import PICK_FILE, assistant, result, rule, rules, user
from tests.support.processes import PROGRAMS
from tests.support.servers import Says, call, calls, listed, reply

WHOLE = ["user", "assistant", "tool", "assistant", "user"]


async def test_the_model_sees_exactly_what_it_saw_before_even_after_a_restart(gateway, model, stream):
    final = Says({"content": "Pong.", "reasoning_content": "It answered."})
    model.says(reply(call("ping"), content="Pinging.", reasoning_content="Ping it."), final, "Bye.")
    answer = await gateway.ask(user())
    await gateway.stop()
    await gateway.start()
    await gateway.ask(user(), answer.message, user("Thanks"))
    assert model.messages == [*model.requests[1]["messages"], assistant(**final.message), user("Thanks")]


@pytest.mark.parametrize(
    "resent",
    [
        assistant("  <think>Hm.</think>\nPong.\n"),
        assistant("Pong."),
        assistant([{"type": "text", "text": "Po"}, {"type": "text", "text": "ng."}]),
        assistant("Pong.", refusal=None, tool_calls=None, audio=None),
    ],
)
async def test_an_answer_is_known_however_the_client_kept_it(gateway, model, resent):
    model.says(calls("ping"), "<think>Hm.</think>\nPong.", "Bye.")
    await gateway.ask(user("Ping "))
    await gateway.ask(user([{"type": "text", "text": "Ping"}]), resent, user())
    assert model.roles == WHOLE


@pytest.mark.parametrize(
    ("first", "text", "options"),
    [
        ("Edited", "Pong.", {}),
        ("Hello", "Pong!", {}),
        ("Hello", "Pong.", {"user": "another"}),
        ("Hello", "Pong.", {"extra_headers": {"Authorization": "Bearer another"}}),
    ],
)
async def test_another_history_or_caller_goes_on_as_it_came(gateway, model, first, text, options):
    model.says(calls("ping"), "Pong.", "Bye.")
    await gateway.ask(user("Hello"))
    await gateway.ask(*(history := [user(first), assistant(text), user()]), **options)
    assert model.messages == history


@pytest.mark.parametrize(("who", "restored"), [({"user": "ada"}, 1), ({}, 0)])
async def test_the_system_message_may_change_only_where_there_is_a_user(gateway, model, who, restored):
    model.says(calls("ping"), "Pong.", "Bye.")
    answer = await gateway.ask({"role": "system", "content": "It is 9:00."}, user(), **who)
    await gateway.ask({"role": "system", "content": "It is 9:01."}, user(), answer.message, user(), **who)
    assert len(model.results) == restored


@pytest.mark.parametrize(
    ("second", "restored"), [([calls("lookup", order="1")], 1), ([calls("lookup", order="2")], 0), ([], 0)]
)
async def test_one_answer_from_different_rounds_restores_nothing(gateway, model, second, restored):
    model.says(calls("lookup", order="1"), "Found.", *second, "Found.", "Bye.")
    await gateway.ask()
    await gateway.ask(user(), (await gateway.ask()).message, user())
    assert len(model.results) == restored


async def test_the_oldest_results_become_a_note(serve, model):
    gateway, history = await serve(limits={"max_restored_chars": 1400}), [user()]
    for letter in "abc":
        model.says(calls("answer", body=letter * 300), letter)
        history += [(await gateway.ask(*history)).message, user()]
    model.says("Bye.")
    await gateway.ask(*history)
    assert model.results[0].startswith(FORGOTTEN.format("res_").removesuffix(".]"))
    assert model.results[-1] == "c" * 300
    assert model.messages[1]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_the_store_holds_no_chat_and_no_credential(gateway, model):
    model.says(calls("lookup", order="visible"), "A private answer.")
    await gateway.ask(user("A private question."))
    stored = b"".join(path.read_bytes() for path in (gateway.path.parent / ".tool-gateway").iterdir())
    assert b"visible" in stored and b"private" not in stored and b"secret" not in stored


async def test_a_mixed_reply_comes_back_whole_and_in_order(gateway, model, shop, stream):
    theirs = call("pick_file", '{"n": 1.0, "a": 2}') | {"extra_content": {"signature": "c2ln"}}
    model.says(calls("ping"), reply(theirs, call("lookup", order="7"), content="Both."), "Done.", "Bye.")
    answer = await gateway.ask(tools=[PICK_FILE])
    assert ([one["id"] for one in answer.calls], answer.finish) == ([theirs["id"]], "tool_calls")

    answer.calls[0]["function"]["arguments"] = '{"a":2,"n":1}'  # as JavaScript would serialise it again
    history = [user(), answer.message, result(theirs, "a.txt")]
    history += [(await gateway.ask(*history, tools=[PICK_FILE])).message, user()]
    assert model.results == ['{"ping":{}}', "a.txt", '{"lookup":{"order":"7"}}']
    assert model.messages[3]["tool_calls"][0] == theirs
    await gateway.ask(*history, tools=[PICK_FILE])
    assert model.messages[:-2] == model.requests[-2]["messages"] and len(shop.ran) == 2


async def test_a_signature_that_the_client_drops_is_put_back(gateway, model, stream):
    theirs = call("pick_file") | {"extra_content": {"signature": "c2ln"}}
    model.says(reply(theirs, reasoning_content="Pick one."), "Done.")
    answer = await gateway.ask(tools=[PICK_FILE])
    await gateway.ask(user(), answer.message, result(theirs, "a.txt"), tools=[PICK_FILE])
    assert model.messages[1] == assistant(None, tool_calls=[theirs], reasoning_content="Pick one.")


async def test_state_follows_its_own_branch_of_the_conversation(serve, model):
    gateway = await serve(tool_servers={"kit": {"type": "python", "module": str(PROGRAMS / "kit_tools.py")}})
    model.improvise = lambda body: (
        body["messages"][-1]["content"] if model.roles[-1] == "tool" else calls("count")
    )
    history = [user(), (await gateway.ask()).message]
    assert [(await gateway.ask(*history, user(text))).text for text in ("More", "Again")] == ["2", "2"]
    assert (await gateway.ask(user("Anew"))).text == "1"


async def test_found_tools_stay_on_offer_next_turn(serve, shop, model):
    shop.tools = [listed(f"filler_{number}") for number in range(200)] + [listed("sendInvoice")]
    gateway = await serve()
    model.says(calls("find_tools", query="invoice"), "Shall I?", "Done.")
    await gateway.ask(user(), (await gateway.ask()).message, user("Do"))
    assert "sendInvoice" in model.offered()


async def test_called_spans_turns_and_fails_closed_on_a_foreign_one(serve, model):
    gateway = await serve(permissions=rules(rule("deny", "ping", "'lookup' in called")))
    model.says(calls("lookup", order="7"), "Read.", "Plain.")
    read, plain = await gateway.ask(user("Read")), await gateway.ask(user("Chat"))
    for history, outcome in [
        ([user("Read"), read.message], "denied"),
        ([user("Chat"), plain.message], "ok"),
        ([user("Chat"), assistant("Made up.")], "denied"),
    ]:
        model.says(calls("ping"), json.dumps(history))
        await gateway.ask(*history, user())
        assert model.outcomes[-1] == outcome
