"""What is particular to Anthropic's Messages API."""

import json

import pytest

from tests.support.gateways import PICK_FILE, user
from tests.support.providers import Native
from tests.support.servers import Sends, call, calls, fails, reply, shape
from tests.support.talks import Talk


async def test_what_it_is_sent(over):
    gateway, model = await over("messages")
    model.says(reply(call("ping"), call("vanish")), "Done.")
    messages = [{"role": "system", "content": "Be brief."}, user(), {"role": "system", "content": "Later."}]
    options = {"tool_choice": "required", "parallel_tool_calls": False, "stop": "END", "temperature": 2}
    await gateway.chat(messages=messages, reasoning_effort="low", user="ada", seed=1, **options)
    first, second = model.requests
    assert (model.headers[0]["x-api-key"], "Authorization" in model.headers[0]) == ("upstream-secret", False)
    assert [block["text"] for block in first["system"] + first["messages"][0]["content"]] == [
        "Be brief.",
        "Hello",
        "Later.",
    ]
    assert first["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert (first["stop_sequences"], first["temperature"], first["max_tokens"]) == (["END"], 1, 8192)
    assert (first["output_config"], first["metadata"]) == ({"effort": "low"}, {"user_id": "ada"})
    assert [result.get("is_error") for result in second["messages"][-1]["content"]] == [None, True]


async def test_max_tokens_is_the_clients_or_else_the_files(over):
    gateway, model = await over("messages", settings={"body": {"max_tokens": 2000}, "api_key": None})
    model.says("Fine.", "Fine.")
    for options in ({}, {"max_completion_tokens": 200}):
        await gateway.ask(**options)
    assert [sent["max_tokens"] for sent in model.requests] == [2000, 200]
    assert model.headers[0]["x-api-key"] == "client-secret"


async def test_thinking_is_shown_as_reasoning_and_its_signature_is_not(over, stream):
    gateway, model = await over("messages")
    model.says(Native([model.thought("Hm."), model.thought(), model.words("Noon.")]))
    text = (await gateway.chat(stream=stream)).text
    assert '"reasoning_content":"Hm."' in text and "opaque" not in text


async def test_hidden_rounds_read_the_prompt_from_the_cache(over):
    gateway, model = await over("messages")
    model.says(calls("ping"), calls("ping"), "Done.")
    await gateway.ask(user("A long letter."))
    assert ["A long letter." in paid for paid in model.paid] == [True, False, False]


@pytest.mark.parametrize("headers", [{}, {"anthropic-beta": "another-beta"}])
async def test_a_changed_prefix_costs_one_refusal_for_each_model(over, stream, headers):
    gateway, model = await over("messages", settings={"headers": headers}, limits={"max_rounds": 1})
    for _ in range(2):
        model.says(reply(call("ping"), reasoning_content="Hm."), "Done.")
        assert (await gateway.ask(tools=[PICK_FILE])).text == "Done."
    assert len(model.redirected) == 1 and model.offered() == ["pick_file"]


async def test_thinking_is_left_out_where_it_cannot_be_dropped(over):
    gateway, model = await over("messages")
    refusals = [
        fails(400, "Invalid `signature` in `thinking` block"),
        fails(400, "thinking.block_binding: extra"),
    ]
    model.says(Native([model.thought("Hm."), model.words("Hi.")]), *refusals, "Bye.")
    talk = Talk(gateway, "chat")
    await talk.say()
    assert (await talk.say()).text == "Bye." and "opaque" not in json.dumps(model.requests[-1])


async def test_ids_that_repeat_between_rounds_are_made_distinct(over):
    gateway, model = await over("messages")
    turn = [
        {"role": "assistant", "tool_calls": [call("ping") | {"id": "a:0"}]},
        {"role": "tool", "tool_call_id": "a:0", "content": ""},
    ]
    model.says("Fine.")
    assert (await gateway.ask(user(), *turn, *turn)).text == "Fine."


async def test_a_refusal_has_openais_shape(over):
    gateway, model = await over("messages")
    body = json.dumps({"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}).encode()
    model.says(Sends([body], 529, {"Retry-After": "7", "request-id": "req_a"}))
    answer = await gateway.chat()
    assert (answer.status, answer.headers["Retry-After"], answer.headers["x-request-id"]) == (
        529,
        "7",
        "req_a",
    )
    assert answer.json == {
        "error": {"message": "Busy.", "type": "overloaded_error", "param": None, "code": None}
    }


async def test_what_anthropic_would_refuse_is_not_sent(over):
    gateway, model = await over("messages")
    made, strict = (
        call("pick_file"),
        {
            "type": "function",
            "function": PICK_FILE["function"] | {"strict": True, "parameters": shape(a="string")},
        },
    )
    history = [
        user(),
        {"role": "assistant", "tool_calls": [made]},
        {"role": "developer", "content": "Be brief."},
        {"role": "tool", "tool_call_id": made["id"], "content": "a.txt"},
    ]
    model.says("{}")
    options = {"user": "ann@example.com", "stop": ["\n", "END"], "response_format": {"type": "json_object"}}
    await gateway.ask(*history, tools=[strict], **options)
    (sent,) = model.requests
    assert [block["type"] for block in sent["messages"][-1]["content"]] == ["tool_result", "text"]
    assert "@" not in sent["metadata"]["user_id"] and sent["stop_sequences"] == ["END"]
    assert sent["tools"][0]["strict"] and "JSON" in sent["system"][-1]["text"]


async def test_a_blank_message_does_not_ask_the_model_to_go_on(over):
    gateway, model = await over("messages")
    model.says("Yes?")
    await gateway.ask(user(), {"role": "assistant", "content": "Hello."}, user(" "))
    assert [message["role"] for message in model.requests[0]["messages"]] == ["user", "assistant", "user"]


async def test_a_text_file_goes_as_text(over):
    gateway, model = await over("messages")
    model.says("Read.")
    await gateway.ask(user([{"type": "file", "file": {"file_data": "data:text/csv;base64,YSxi"}}]))
    source = model.requests[0]["messages"][0]["content"][0]["source"]
    assert source == {"type": "text", "media_type": "text/plain", "data": "a,b"}
