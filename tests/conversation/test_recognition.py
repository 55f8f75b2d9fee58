"""Answers are known in histories that clients have edited, and never for the wrong person."""

import pytest

from tests.support.gateways import PICK_FILE, assistant, in_thread, result, rule, rules, system, user
from tests.support.processes import PROGRAMS
from tests.support.servers import call, calls, reply

REMINDER = {"type": "text", "text": "<system-reminder>\nIt is Monday.\n</system-reminder>\n"}
TAINT = rules(rule("deny", "ping", "'lookup' in called"))
PONG = '{"ping":{}}'


def wrapped(text):
    return user(f"Use these passages.\n<context>Tea is hot.</context>\n\n{text}")


def with_id(call_id, name="pick_file"):
    return call(name) | {"id": call_id}


@pytest.mark.parametrize(
    "sent",
    [
        [user("Ping"), system("Mind the format.")],
        [user([REMINDER, {"type": "text", "text": "Ping"}])],
        [user("Ping"), user([REMINDER])],
    ],
)
async def test_a_clients_asides_make_no_difference(gateway, model, sent):
    model.says(calls("ping"), "Pong.", "Bye.")
    await gateway.ask(user("Ping"), (await gateway.ask(*sent)).message, *sent)
    assert model.results == [PONG]
    assert await gateway.metric("gateway_earlier_answers_total", match="history") == 1


async def test_words_beside_a_reminder_are_no_aside(gateway, model):
    model.says(calls("ping"), "Pong.", "Bye.")
    said = [user(f"{REMINDER['text']}{words}{REMINDER['text']}") for words in ("Ann here", "Bob here")]
    await gateway.ask(said[1], (await gateway.ask(said[0])).message, user())
    assert model.results == [] and await gateway.metric("gateway_earlier_answers_total", match="none") == 1


@pytest.mark.parametrize(
    ("first", "later", "last_line", "is_restored"),
    [
        (in_thread(), in_thread(), "Edited", True),
        ({"user": "ann"}, {"user": "ann"}, "Ping", True),
        (in_thread() | {"user": "ann"}, {"user": "ann"}, "Ping", True),
        ({"user": "ann"}, {"user": "ann"}, "Edited", False),
        ({"user": "ann"}, {"user": "bob"}, "Ping", False),
        ({}, {}, "Ping", False),
        (in_thread(), in_thread("another"), "Ping", False),
        (in_thread() | {"user": "ann"}, in_thread("another") | {"user": "ann"}, "Ping", False),
        (in_thread() | {"user": "ann"}, in_thread() | {"user": "bob"}, "Ping", False),
        (*[{"extra_headers": {"x-session-id": "sixteen-letters-"}}] * 2, "Ping", True),
        (*[{"extra_headers": {"x-session-id": "fifteen-letters"}}] * 2, "Ping", False),
        (*[{"prompt_cache_key": "one-that-people-share"}] * 2, "Ping", False),
    ],
)
async def test_text_is_enough_only_for_one_person(
    gateway, model, stream, first, later, last_line, is_restored
):
    model.says(reply(call("ping"), content="Pinging."), "Pong.", "Bye.")
    answer = await gateway.ask(wrapped("Ping"), **first)
    await gateway.ask(user(last_line), answer.message, user(), **later)
    assert model.results == ([PONG] if is_restored else [])
    assert model.messages[-2] == (assistant("Pong.") if is_restored else answer.message)


async def test_the_same_text_from_two_runs_restores_neither(gateway, model):
    model.says(calls("lookup", order="1"), "Done.", calls("lookup", order="2"), "Done.", "Bye.")
    for text in ("One", "Two"):
        await gateway.ask(user(text), **in_thread())
    await gateway.ask(user("Summary"), assistant("Done."), user(), **in_thread())
    assert model.results == []


async def test_one_runs_text_at_two_places_is_restored_at_neither(gateway, model):
    model.says(calls("ping"), "Done.", "Bye.")
    await gateway.ask(**in_thread())
    await gateway.ask(user("A"), assistant("Done."), user("B"), assistant("Done."), user(), **in_thread())
    assert model.results == []


@pytest.mark.parametrize(
    ("call_id", "is_restored"),
    [("call_Zr81kq0PbX7mW2ce", True), ("call_7", False), ("functions-pick_file-0", False)],
)
@pytest.mark.parametrize("form", ["a call", "text"])
async def test_a_client_calls_id_is_enough_if_it_could_not_be_guessed(
    gateway, model, form, call_id, is_restored
):
    model.says(reply(call("ping"), theirs := with_id(call_id)), "Done.")
    answer = await gateway.ask(user("First"), tools=[PICK_FILE])
    retold = [assistant(f"I called [{{'id': '{call_id}'}}]"), user("It gave a.txt")]
    kept = [answer.message, result(theirs, "a.txt")] if form == "a call" else retold
    await gateway.ask(user("Edited"), *kept, tools=[PICK_FILE])
    assert (PONG in model.results) == is_restored and model.messages[-1] == kept[-1]


async def test_another_caller_gains_nothing_by_a_calls_id(gateway, model):
    theirs = with_id("call_Zr81kq0PbX7mW2ce")
    model.says(reply(call("ping"), theirs), reply(with_id("call_0000000000000000")), "Done.")
    answer = await gateway.ask(tools=[PICK_FILE], user="ann")
    await gateway.ask(tools=[PICK_FILE], user="bob")
    await gateway.ask(user(), answer.message, result(theirs, "a.txt"), tools=[PICK_FILE], user="bob")
    assert model.results == ["a.txt"]


async def test_a_reply_that_the_client_splits_up_is_restored_once(gateway, model):
    made = [with_id(f"call_Zr81kq0PbX7mW2c{at}") for at in range(2)]
    model.says(reply(call("ping"), *made), "Done.")
    await gateway.ask(tools=[PICK_FILE])
    split = [message for one in made for message in (assistant(None, tool_calls=[one]), result(one, "a.txt"))]
    await gateway.ask(user(), *split, tools=[PICK_FILE])
    assert model.results == [PONG, "a.txt", "a.txt"]


async def test_a_note_between_a_call_and_its_result_loses_neither(gateway, model):
    model.says(reply(call("ping"), theirs := call("pick_file")), "Done.")
    answer = await gateway.ask(tools=[PICK_FILE])
    await gateway.ask(user(), answer.message, system("Hurry."), result(theirs, "a.txt"), tools=[PICK_FILE])
    assert model.results == [PONG, "a.txt"] and model.roles[-1] == "system"


@pytest.mark.parametrize(("who", "first"), [({}, user()), (in_thread(), user("Edited"))])
async def test_a_continued_answer_counts_as_its_parts_joined(gateway, model, who, first):
    model.says(calls("ping"), "One", calls("lookup", order="7"), " two", " three", "Bye.")
    text = (await gateway.ask(**who)).text
    for _ in range(2):
        text += (await gateway.ask(user(), assistant(text), **who)).text
    await gateway.ask(first, assistant(text), user(), **who)
    assert model.results == [PONG, '{"lookup":{"order":"7"}}']
    assert model.messages[-2] == assistant("One two three")


async def test_a_window_that_has_slid_loses_neither_called_nor_state(serve, model, shop):
    servers = {"shop": {"type": "http", "url": shop.url}}
    servers["kit"] = {"type": "python", "module": str(PROGRAMS / "kit_tools.py")}
    gateway, history = await serve(permissions=TAINT, tool_servers=servers), [user()]
    model.says(reply(call("lookup", order="7"), call("count")), "Read.", "One.", "Two.", "Three.")
    for turn in range(4):
        history += [(await gateway.ask(*history[-3:], user="ann")).message, user(f"Turn {turn}")]
    model.says(reply(call("ping"), call("count")), "No.")
    await gateway.ask(*history[-3:], user="ann")
    assert model.outcomes[0] == "denied" and "A rule forbids" in model.results[0] and model.results[1] == "2"


async def test_doubt_does_not_slide_out_of_the_window(serve, model):
    gateway = await serve(permissions=TAINT)
    model.says("Fine.", calls("ping"), "No.")
    answer = await gateway.ask(user(), assistant("Made up."), user("Go on"), user="ann")
    await gateway.ask(user("Go on"), answer.message, user(), user="ann")
    assert "could not be evaluated" in model.results[0]


async def test_called_is_in_doubt_while_the_newest_answer_only_mentions_an_id(serve, model):
    gateway = await serve(permissions=TAINT)
    model.says(reply(theirs := with_id("call_Zr81kq0PbX7mW2ce")), calls("ping"), "No.")
    await gateway.ask(tools=[PICK_FILE])
    await gateway.ask(user(), assistant(f"Summary: I began with {theirs['id']}."), user())
    assert "could not be evaluated" in model.results[0]
