import contextlib
import sqlite3
import time

import openai
import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.gateways import user
from tests.support.servers import Says, Sends, call, calls, chunk, fails, reply

PICK = {"type": "function", "name": "pick_file", "parameters": {"type": "object"}}
WHOLE = ["user", "assistant", "tool", "assistant", "user"]


@pytest.fixture
def respond(gateway, stream):
    async def ask(said="Hello", **options):
        if not stream:
            return await gateway.client.responses.create(model="model", input=said, **options)
        async with gateway.client.responses.stream(model="model", input=said, **options) as events:
            return [event async for event in events][-1].response

    return ask


async def test_the_stream_is_what_the_sdks_types_describe(gateway, model):
    last = reply(call("pick_file", a=1), content="Pick.", reasoning_content="Now pick.")
    model.says(reply(call("ping"), content="Ping.", reasoning_content="Hm."), last)
    body = {"model": "model", "input": "Hello", "stream": True, "tools": [PICK]}
    *events, end = (await gateway.http("POST", "/v1/responses", body, {"x-gateway-trace": "1"})).events
    assert end == "[DONE]"
    parsed = [TypeAdapter(ResponseStreamEvent).validate_python(event) for event in events]
    assert [event.sequence_number for event in parsed] == list(range(len(events)))
    assert (parsed[0].type, parsed[-1].type) == ("response.created", "response.completed")
    final = parsed[-1].response
    assert [item.type for item in final.output] == ["reasoning", "message", "reasoning", "function_call"]
    assert (
        "".join(event.delta for event in parsed if event.type == "response.output_text.delta")
        == final.output_text
    )
    done = sorted(
        (event.output_index, event.item) for event in parsed if event.type == "response.output_item.done"
    )
    assert [item for _, item in done] == final.output and final.output_text == "Ping.\n\nPick."
    assert (final.usage.total_tokens, final.usage.input_tokens_details.cached_tokens) == (20, 4)
    assert [event["gateway"]["calls"][0]["status"] for event in events if "gateway" in event] == [
        "running",
        "done",
    ]


async def test_options_are_translated(respond, model):
    model.says("{}")
    parts = [
        {"type": "input_text", "text": "See"},
        {"type": "input_image", "image_url": "data:,", "detail": "low"},
    ]
    wanted = {"name": "out", "schema": {"type": "object"}, "strict": True}
    await respond(
        [{"role": "developer", "content": "Be kind."}, user(parts)],
        text={"format": {"type": "json_schema", **wanted}},
        reasoning={"effort": "low"},
        max_output_tokens=99,
        tool_choice={"type": "function", "name": "ping"},
        metadata={"a": "b"},
        extra_body={"vendor": 1},
    )
    sent = model.requests[0]
    assert (
        sent["response_format"] == {"type": "json_schema", "json_schema": wanted} and "metadata" not in sent
    )
    assert (sent["reasoning_effort"], sent["max_completion_tokens"], sent["vendor"]) == ("low", 99, 1)
    assert sent["tool_choice"]["function"] == {"name": "ping"} and model.roles == ["system", "user"]
    assert model.messages[1]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": "data:,", "detail": "low"},
    }


async def test_a_previous_response_brings_its_own_rounds_and_not_its_instructions(gateway, respond, model):
    model.says(
        reply(call("lookup", order="1"), content="Looking."),
        "Found.",
        calls("lookup", order="2"),
        "Found.",
        "More.",
        "Bye.",
    )
    first, _ = [await respond(instructions="Old.") for _ in range(2)]
    second = await respond("And?", previous_response_id=first.id)
    assert model.roles == WHOLE and model.messages[3]["content"] == "Found."
    await gateway.client.responses.delete(first.id)
    await respond("Thanks", previous_response_id=second.id, instructions="New.")
    assert model.messages[0]["content"] == "New." and model.results == ['{"lookup":{"order":"1"}}']


@pytest.mark.parametrize("by_reference", [False, True])
async def test_replayed_items_bring_back_a_mixed_reply(respond, model, shop, by_reference):
    model.says(
        said := reply(call("ping"), call("pick_file"), content="Both.", reasoning_content="Hm."), "Done."
    )
    output = (await respond(tools=[PICK])).output
    items = [{"type": "item_reference", "id": one.id} if by_reference else one.to_dict() for one in output]
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "a.txt"}
    await respond([user(), *items, result], tools=[PICK])
    assert model.messages[1] == {"role": "assistant", **said.message} and model.results == [
        '{"ping":{}}',
        "a.txt",
    ]


async def test_reasoning_goes_back_under_the_name_that_it_came_by(respond, model):
    model.says(Says({"reasoning": "Hm.", "content": "Hi."}), "Bye.")
    await respond([user(), *(item.to_dict() for item in (await respond(store=False)).output), user()])
    assert model.messages[1] == {"role": "assistant", "content": "Hi.", "reasoning": "Hm."}


async def test_approval_and_retry(respond, model, shop):
    model.says(calls("erase"), calls("ping"), fails(500), "Done.")
    question = await respond()
    with pytest.raises(openai.APIError):
        await respond("yes", previous_response_id=question.id)
    assert (await respond("yes", previous_response_id=question.id)).output_text == "Done."
    assert shop.names == ["erase", "ping"] and model.roles == ["user", *["assistant", "tool"] * 2]


async def test_a_stored_response_serves_its_caller_alone(gateway, model):
    responses, other = gateway.client.responses, gateway.client.with_options(api_key="other").responses
    model.says("Kept.", "Not kept.")
    kept, unkept = [
        await responses.create(model="model", input="Hi", store=store, user="ada") for store in (True, False)
    ]
    assert await responses.retrieve(kept.id) == kept
    for refused in (
        other.retrieve(kept.id),
        other.delete(kept.id),
        responses.retrieve(unkept.id),
        responses.create(model="model", input="Hi", previous_response_id=kept.id, user="bob"),
        responses.create(model="model", input=[{"id": kept.output[0].id}], user="bob"),
    ):
        with pytest.raises(openai.NotFoundError):
            await refused


async def test_a_cut_off_answer_is_incomplete(respond, model):
    model.says(Says({"content": "Hal"}, "length"))
    response = await respond()
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


async def test_a_broken_stream_is_an_error(respond, model):
    model.says(Sends([chunk({"content": "Hal"})]))
    with pytest.raises(openai.APIError, match="ended before"):
        await respond()


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [{"type": "file_search"}]}, "tools[0].type"),
        ({"input": None}, "input"),
        ({"input": [{"type": "computer_call"}]}, "input[0].type"),
        ({"input": [user([{"type": "input_image", "file_id": "f"}])]}, "input[0].content[0].image_url"),
        ({"input": [{"type": "function_call_output", "output": ""}]}, "input[0].call_id"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}] * 2}, "input"),
        (
            {
                "tools": [
                    {"type": "namespace", "name": "a", "description": "." * 50_000, "tools": [PICK] * 99}
                ]
            },
            "tools[0].description",
        ),
        (
            {"tools": [{"type": "namespace", "name": "a", "tools": [PICK]}, PICK | {"name": "a__pick_file"}]},
            "tools[1].name",
        ),
        ({"background": True}, "background"),
        ({"text": "plain"}, "text"),
    ],
)
async def test_a_bad_request_names_its_field(gateway, fields, param):
    answer = await gateway.http("POST", "/v1/responses", {"model": "model", "input": "Hi", **fields})
    assert (answer.status, answer.json["error"]["param"]) == (400, param)


async def test_the_same_words_after_another_response_are_no_retry(respond, model):
    model.says(
        calls("lookup", order="1"),
        "Found.",
        calls("lookup", order="2"),
        "Found.",
        calls("ping"),
        fails(500),
        "Hm.",
    )
    first, second = [await respond() for _ in range(2)]
    with pytest.raises(openai.APIError):
        await respond("Ping it", previous_response_id=first.id)
    await respond("Ping it", previous_response_id=second.id)
    assert model.results == ['{"lookup":{"order":"2"}}']


async def test_rounds_known_from_replayed_items_stay_with_the_stored_response(respond, model):
    model.says(calls("ping"), Says({"refusal": "I won't say."}), "Fine.", "Bye.")
    items = [item.to_dict() for item in (await respond(instructions="Old.")).output]
    second = await respond([user(), *items, user("Fine?")], instructions="Old.")
    await respond("Bye", previous_response_id=second.id)
    assert model.results == ['{"ping":{}}']


def picture_message():
    picture = {"type": "input_image", "image_url": "data:image/png;base64," + "0123" * 50_000}
    return {"role": "user", "content": [picture]}


def stored_bytes(gateway):
    with contextlib.closing(sqlite3.connect(gateway.service.snapshot().settings.store)) as database:
        return database.execute("SELECT sum(length(value)) FROM large_marks").fetchone()[0]


@pytest.mark.parametrize("chains", [True, False], ids=["chained", "sent-again"])
async def test_responses_share_their_messages_and_outlive_each_other(gateway, model, chains):
    model.says(calls("ping"), *(f"Answer {turn}." for turn in range(41)))
    create, history = gateway.client.responses.create, [picture_message()]
    made = [await create(model="model", input=history)]
    for turn in range(39):
        history += [{"role": "assistant", "content": made[-1].output_text}, user(f"And {turn}?")]
        given = {"input": history[-1:], "previous_response_id": made[-1].id} if chains else {"input": history}
        made.append(await create(model="model", **given))
    assert stored_bytes(gateway) < 2 * len(str(picture_message()))

    for response in made[:-1]:
        await gateway.client.responses.delete(response.id)
    await create(model="model", input="Last.", previous_response_id=made[-1].id)
    assert "0123" in str(model.messages[0]) and len(model.messages) == 83 and model.outcomes == ["ok"]
    assert [message["content"] for message in model.messages[-3:]] == ["And 38?", "Answer 39.", "Last."]


async def test_a_chain_outlasts_the_retention_of_its_first_response(gateway, model, monkeypatch):
    model.improvise = lambda _: "A cat."
    create, now = gateway.client.responses.create, time.time
    response = await create(model="model", input=[picture_message()])
    for days in (5, 10, 15):
        monkeypatch.setattr("gateway.store.sqlite.time.time", lambda days=days: now() + days * 86400)
        response = await create(model="model", input="And?", previous_response_id=response.id)
    assert "0123" in str(model.messages[0]) and len(model.messages) == 7
