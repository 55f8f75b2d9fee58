import asyncio
import json

import openai
import pytest

from tests.support.gateways import PICK_FILE, user
from tests.support.servers import DONE, Sends, call, calls, chunk, eventually, fails, free_port, reply


async def test_a_stream_is_one_clean_answer(gateway, model):
    model.says(
        reply(call("ping"), content="Looking."),
        reply(call("ping"), call("pick_file"), content="Pick\u2028one."),
    )
    answer = await gateway.chat(stream=True, tools=[PICK_FILE])
    *chunks, last = answer.events
    choices = [choice for one in chunks for choice in one["choices"]]
    made = [one for choice in choices for one in choice["delta"].get("tool_calls", ())]
    assert last == "[DONE]" and len({one["id"] for one in chunks}) == 1
    assert "".join(choice["delta"].get("content") or "" for choice in choices) == "Looking.\n\nPick\u2028one."
    assert [choice["finish_reason"] for choice in choices if choice["finish_reason"]] == ["tool_calls"]
    assert [(one["index"], one["function"]["name"]) for one in made] == [(0, "pick_file")]
    assert not any(one.get("usage") for one in chunks) and "\u2028" not in answer.text


async def test_a_silent_stream_gets_comments(serve, model, shop):
    gateway = await serve(limits={"keepalive": 0.05})
    model.says(calls("hold"), "Done.")
    create = gateway.client.chat.completions.with_streaming_response.create
    async with create(model="model", messages=[user()], stream=True) as response:
        lines = response.iter_lines()
        assert await anext(lines) == ": keep-alive"
        shop.release.set()
        assert "data: [DONE]" in [line async for line in lines]


async def test_the_trace_is_opt_in(gateway, model):
    model.says(*[calls("lookup", order="7"), "Done."] * 3)
    assert (await gateway.chat()).json.keys() == {
        "id",
        "object",
        "created",
        "model",
        "choices",
        "usage",
        "vendor",
    }
    (traced,) = (await gateway.chat({"x-gateway-trace": "1"})).json["gateway"]["calls"]
    assert (traced["name"], traced["arguments"], traced["outcome"]) == ("lookup", {"order": "7"}, "ok")
    chunks = (await gateway.chat({"x-gateway-trace": "1"}, stream=True)).events[:-1]
    assert [one["gateway"]["calls"][0]["status"] for one in chunks if "gateway" in one] == ["running", "done"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": None}, "model"),
        ({"messages": []}, "messages"),
        ({"messages": [user(), 3]}, "messages[1]"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": 3}]}, "messages[0].content"),
        ({"tools": [{"type": "function"}]}, "tools[0].function.name"),
        ({"stream": "yes"}, "stream"),
        ({"tool_choice": {"type": "function", "function": {"name": "levitate"}}}, "tool_choice"),
        ({"n": 2}, "n"),
        ({"user": "a" * 4097}, "user"),
        ({"messages": [{"role": "user", "content": "Hi"}] * 20_001}, "messages"),
    ],
)
async def test_a_bad_request_names_the_field_and_goes_no_further(gateway, model, fields, param):
    answer = await gateway.chat(**fields)
    assert (answer.status, answer.json["error"]["param"], model.requests) == (400, param, [])
    assert answer.headers["x-gateway-run-id"]


@pytest.mark.parametrize("body", [b"", b"{nope", b"[]", b"\xff\xfe\xfd", b'{"a":' * 5000])
async def test_a_body_that_is_no_json_object_is_400(gateway, body):
    assert (await gateway.http("POST", "/v1/chat/completions", body)).status == 400


async def test_a_number_that_would_reach_the_model_as_null_is_refused(gateway, model):
    body = json.dumps({"model": "model", "messages": [user()], "seed": 7}).replace(
        '"seed": 7', '"seed": 1e999'
    )
    answer = await gateway.http("POST", "/v1/chat/completions", body.encode())
    assert answer.status == 400 and "too large" in answer.json["error"]["message"] and not model.requests


@pytest.mark.parametrize(("route", "field"), [("chat/completions", "messages"), ("responses", "input")])
@pytest.mark.parametrize(
    ("count", "length", "status"), [(20_000, 1, 200), (20_001, 1, 400), (20_001, 200, 200)]
)
async def test_only_a_flood_of_short_messages_is_too_many(
    gateway, model, route, field, count, length, status
):
    model.says("Fine.")
    body = {"model": "model", "store": False, field: [{"role": "user", "content": "a" * length}] * count}
    assert (await gateway.http("POST", f"/v1/{route}", body)).status == status
    assert [len(request["messages"]) for request in model.requests] == ([count] if status == 200 else [])


async def test_half_an_emoji_reaches_the_model(gateway, model):
    model.says("Fine.")
    assert (await gateway.chat(messages=[user("cut \ud83d")])).status == 200
    assert model.messages == [user("cut \ud83d")]


async def test_a_refusal_is_kept_but_for_our_key(gateway, model, stream):
    model.says(fails(429, "upstream-secret is over quota", **{"Retry-After": "9"}))
    with pytest.raises(openai.RateLimitError, match=r"\[redacted\] is over quota") as caught:
        await gateway.ask()
    assert caught.value.response.headers["Retry-After"] == "9"
    assert "upstream-secret" not in gateway.log


async def test_an_upstream_that_is_gone_or_slow_is_named(serve, model):
    gone = {"base_url": f"http://127.0.0.1:{free_port()}/v1", "retries": 0, "models": ["a"]}
    gateway = await serve(
        upstreams={"gone": gone, "slow": {"base_url": model.url + "/v1", "timeout": 0.1, "models": ["b"]}}
    )
    model.says(Sends([asyncio.Event()]))
    answers = [await gateway.chat(model=name, stream=True) for name in "abc"]
    assert [answer.status for answer in answers] == [502, 504, 404]
    assert "gone" in answers[0].text and "slow" in answers[1].text
    await eventually(lambda: model.hang_ups)


async def test_an_error_after_the_stream_began_is_its_last_event(gateway, model):
    model.says(Sends([chunk({"content": "Let me"}), chunk(error={"message": "busy"}), DONE]))
    first, last = (await gateway.chat(stream=True)).events
    assert first["choices"][0]["finish_reason"] is None and "busy" in last["error"]["message"]


async def test_without_a_key_of_its_own_the_upstream_gets_the_clients(serve, model):
    gateway = await serve(upstreams={"main": {"base_url": model.url + "/v1"}})
    model.says("Hi.")
    await gateway.ask()
    assert model.headers[0]["Authorization"] == "Bearer client-secret"


async def test_a_gateway_pointed_at_itself_says_so(serve):
    port = free_port()
    gateway = await serve(
        listen=f"127.0.0.1:{port}", upstreams={"me": {"base_url": f"http://127.0.0.1:{port}/v1"}}
    )
    gateway.url = f"http://127.0.0.1:{port}"
    assert "pointed at itself" in (await gateway.chat()).text


async def test_models_are_listed(gateway):
    assert [one.id async for one in gateway.client.models.list()] == ["model"]
    assert (await gateway.client.models.retrieve("model")).owned_by == "tests"


async def test_a_stream_reaches_an_http_1_0_client(gateway, model):
    model.says("A longer answer, in pieces.")
    body = b'{"model": "model", "stream": true, "messages": [{"role": "user", "content": "Hi"}]}'
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
    lines = (await reader.read()).partition(b"\r\n\r\n")[2].split(b"\n\n")
    writer.close()
    assert len(lines) > 7 and all(line.startswith(b"data: ") for line in lines[:-1])
