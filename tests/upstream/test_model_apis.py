"""Either client API over every upstream API."""

import base64
import json

import openai
import pytest

from gateway.config.settings import Upstream
from gateway.upstream.apis import AutoApi
from tests.support.gateways import user
from tests.support.providers import Broken, Native, framed, images, offer
from tests.support.servers import Sends, Shop, call, calls, chunk, fails, listed, reply, shape
from tests.support.talks import Talk
from tests.upstream import streams

clients = pytest.mark.parametrize("client", ["chat", "responses"], ids="from {}".format)
upstreams = pytest.mark.parametrize("api", ["chat", "responses", "messages"], ids="to {}".format)
other_upstreams = pytest.mark.parametrize("api", ["responses", "messages"], ids="to {}".format)

PING = '{"ping":{}}'
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PICTURE = "data:image/png;base64," + PNG


@clients
@other_upstreams
async def test_a_whole_conversation_goes_back_as_it_came(over, shop, client, api, stream):
    gateway, model = await over(api)
    talk = Talk(gateway, client, picks_files=True)
    model.says(reply(call("ping"), content="Pinging.", reasoning_content="Hm."), "Pinged.")
    answer = await talk.say()
    assert answer.text.endswith("Pinged.") and (answer.calls, answer.usage) == ([], (20, 8, 10))

    model.says(Native([model.thought("Easy."), model.words("Plainly so. ")]))
    assert (await talk.say()).text == "Plainly so. "

    model.says(
        reply(call("lookup", order="é"), call("pick_file", hint="b"), reasoning_content="Both."), "Done."
    )
    (theirs,) = (await talk.say()).calls
    assert (await talk.give(theirs, "b.txt")).text == "Done."

    model.says(reply(call("erase"), content="Erasing.", reasoning_content="It must go."), "Erased.")
    assert "approval" in (await talk.say()).text
    said = list(model.said)
    assert (await talk.say("yes")).text == "Erased."
    assert (model.replayed, model.redirected, shop.names) == (said, [], ["ping", "lookup", "erase"])
    assert model.results == [PING, '{"lookup":{"order":"é"}}', "b.txt", '{"erase":{}}']


@clients
@other_upstreams
async def test_a_retry_resumes_and_its_answer_is_remembered(over, shop, client, api, stream):
    gateway, model = await over(api)
    model.says(
        reply(call("ping"), content="Pinging.", reasoning_content="Hm."), fails(500), "Pinged.", "Bye."
    )
    with pytest.raises(openai.APIError):
        await Talk(gateway, client, extra_headers={"Idempotency-Key": "a"}).say()
    talks = [Talk(gateway, client, extra_headers={"Idempotency-Key": "a"}) for _ in range(2)]
    assert await talks[0].say() == await talks[1].say()
    said, talks[1].options = list(model.said), {}
    await talks[1].say("Thanks")
    assert (model.replayed, shop.names) == (said, ["ping"])


@clients
@other_upstreams
async def test_json_is_held_until_its_round_is_the_last(over, client, api, stream):
    gateway, model = await over(api)
    wanted = {"name": "out", "schema": shape(a="integer")}
    formats = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": wanted}},
        "responses": {"text": {"format": {"type": "json_schema", **wanted}}},
    }
    model.says(reply(call("ping"), content="One moment."), '{"a": 1}')
    assert (await Talk(gateway, client, **formats[client]).say()).text == '{"a": 1}'
    assert json.dumps(wanted["schema"]["properties"]) in json.dumps(model.requests[0])


@clients
@other_upstreams
async def test_a_reply_that_was_cut_off_runs_nothing_and_can_be_continued(over, shop, client, api, stream):
    gateway, model = await over(api)
    model.says(reply(call("ping"), content="Let me", reasoning_content="Hm.", finish="length"), "Fine.")
    answer = await (talk := Talk(gateway, client)).say()
    assert (answer.finish, answer.calls, shop.ran) == ("length", [], [])
    assert (await talk.say("Go on")).text == "Fine."


@other_upstreams
@pytest.mark.parametrize("error", [True, False], ids=["error", "cut"])
async def test_a_broken_stream_is_an_error_and_runs_nothing(over, shop, api, error):
    gateway, model = await over(api)
    model.says(Broken(reply(call("ping"), content="Let me look."), error))
    said = (await gateway.chat(stream=True)).events[-1]["error"]["message"]
    assert ("it broke" if error else "ended before") in said and shop.ran == []


async def test_a_bug_of_ours_is_not_the_upstreams_fault(gateway, model, monkeypatch, caplog):
    monkeypatch.setattr("gateway.apis.chat.reply.tidy_calls", lambda calls: {}["oops"])
    model.says("Hello.")
    assert (await gateway.chat()).status == 500 and "KeyError: 'oops'" in caplog.text


@other_upstreams
@pytest.mark.parametrize(
    "field", [{"n": 2}, {"audio": {"voice": "alloy"}}, {"functions": [{"name": "a"}]}], ids=str
)
async def test_a_field_that_would_change_the_answers_shape_is_named(over, api, field):
    gateway, model = await over(api)
    answer = await gateway.chat({"x-gateway-tools": "none"}, **field)
    assert (answer.status, [answer.json["error"]["param"]], model.requests) == (400, list(field), [])


@clients
@pytest.mark.parametrize(
    "apis",
    [
        "responses messages",
        "messages responses",
        "messages chat",
        "chat messages",
        "responses responses",
        "messages messages",
    ],
)
async def test_a_fallback_gets_the_rounds_without_the_private_blocks(over, shop, client, apis, stream):
    gateway, first, spare = await over(*apis.split())
    first.says(
        reply(
            call("ping") | {"id": "functions.ping:0" if "chat " in apis else "c1"},
            content="Hm.",
            reasoning_content="Hm.",
        ),
        fails(503),
        fails(503),
    )
    spare.says("Done.", "Bye.")
    talk = Talk(gateway, client)
    assert (await talk.say()).text.endswith("Done.") and (await talk.say()).text == "Bye."
    assert (spare.results, shop.names) == ([PING], ["ping"])
    sent = json.dumps(spare.requests)
    assert "reasoning_content" not in sent and not any(
        secret in sent for secret in getattr(first, "secrets", ())
    )


async def test_encrypted_content_that_a_client_sends_back_goes_only_to_its_issuer(over):
    gateway, first, spare = await over("responses", "responses")
    first.says(fails(503), fails(503))
    spare.says(Native([spare.thought("Hm."), spare.words("Hi.")]), "Bye.")
    await (talk := Talk(gateway, "responses")).say()
    talk.history[0] = user("Edited, so that the answer is not recognised")
    await talk.say()
    assert spare.secrets[0] in json.dumps(spare.requests[1]) and spare.secrets[0] not in json.dumps(
        first.requests
    )


async def test_what_a_fallback_cannot_be_sent_does_not_hide_the_outage(over):
    gateway, first, _ = await over("responses", "chat")
    first.says(fails(503))
    items = [{"type": "compaction", "encrypted_content": "summary"}, user()]
    assert (await gateway.http("POST", "/v1/responses", {"model": "model", "input": items})).status == 503


async def test_auto_follows_a_refusal_to_responses_and_stays_there_for_that_model(over, stream):
    gateway, model = await over("responses", settings={"api": "auto"})
    model.says(calls("ping"), "One.", "Two.", "Three.")
    assert [(await gateway.ask(model=name)).text for name in ("new", "new", "other")] == [
        "One.",
        "Two.",
        "Three.",
    ]
    assert [body["model"] for body in model.redirected] == ["new", "other"]


@pytest.mark.parametrize(
    ("host", "path"), [("api.openai.com", "responses"), ("api.openai.com.example", "chat/completions")]
)
def test_auto_asks_openai_itself_in_the_clients_terms(host, path):
    api = AutoApi("main", Upstream(base_url=f"https://{host}/v1"))
    assert api.encode(streams.prompt(native=True)).path == path
    assert api.encode(streams.prompt()).path == "chat/completions"


@upstreams
async def test_odd_names_have_aliases_for_the_model_alone(over, started, api):
    wanted = {"filter[state]": "open", "$top": "5", "top": "x"}
    odd = await started(Shop([listed("2fa", shape(*wanted, **dict.fromkeys(wanted, "string")))]))
    gateway, model = await over(api, tool_servers={"odd": {"type": "http", "url": odd.url}})
    model.says("Hello.")
    await gateway.chat()
    (shown,) = offer(model.requests[0])
    aliases = list(shown["parameters"]["properties"])
    assert (shown["name"], shown["parameters"]["required"], aliases[::2]) == (
        "_2fa",
        aliases,
        ["filter_state", "top"],
    )

    model.says(reply(call("_2fa", **dict(zip(aliases, wanted.values(), strict=True))), call("_2fa")), "Done.")
    await gateway.chat(tool_choice={"type": "function", "function": {"name": "2fa"}})
    assert odd.ran == [("2fa", wanted)] and "is offered as `filter_state`" in model.results[1]
    assert '"2fa"' not in json.dumps(model.requests)
    await gateway.records(("2fa", "done", "ok"), ("2fa", "done", "invalid_arguments"))
    assert (await gateway.tool("2fa", **wanted)).status == 200


@pytest.fixture
def camera(tmp_path):
    (tmp_path / "dot.png").write_bytes(base64.b64decode(PNG))
    (tmp_path / "fake.png").write_bytes(bytes(99))
    return {"files": {"type": "builtin", "name": "filesystem", "root": str(tmp_path)}}


@upstreams
@pytest.mark.parametrize("shown", [True, False])
async def test_a_tools_image_reaches_the_model_where_the_upstream_says_so(over, camera, api, shown):
    gateway, model = await over(api, settings={"tool_images": shown}, tool_servers=camera)
    looks = [call("read_file", path=name) for name in ("dot.png", "fake.png", "dot.png")]
    model.says(reply(*looks), "A dot.", "Still a dot.")
    talk = Talk(gateway, "chat")
    await talk.say()
    await talk.say()
    assert [images(sent) for sent in model.requests[1:]] == [[PICTURE] * 2 if shown else []] * 2
    assert model.results[1].startswith("[A file (image/png, 99 bytes).")


@clients
@upstreams
async def test_an_image_in_a_clients_own_result_always_reaches_the_model(over, client, api):
    gateway, model = await over(api)
    model.says(calls("pick_file"), "A dot.")
    talk = Talk(gateway, client, picks_files=True)
    parts = {
        "chat": {"type": "image_url", "image_url": {"url": PICTURE}},
        "responses": {"type": "input_image", "image_url": PICTURE},
    }
    await talk.give((await talk.say()).calls[0], [parts[client]])
    assert images(model.requests[1]) == [PICTURE]


@upstreams
async def test_an_upstreams_body_fills_in_and_descriptions_are_cut(over, api):
    settings = {"body": {"top_p": 0.5, "temperature": 0.5}, "max_description_chars": 4}
    gateway, model = await over(api, settings=settings)
    model.says("Fine.")
    await gateway.chat(temperature=0)
    (sent,) = model.requests
    assert (sent["top_p"], sent["temperature"], {tool["description"] for tool in offer(sent)}) == (
        0.5,
        0,
        {"Does"},
    )


@other_upstreams
async def test_the_request_id_and_rate_limits_reach_the_client(over, api, stream):
    gateway, model = await over(api)
    model.says(calls("ping"), "Done.")
    headers = (await gateway.chat(stream=stream)).headers
    expected = ("req_1", "99") if stream else ("req_2", "98")
    assert (headers["x-request-id"], headers["x-ratelimit-remaining-requests"]) == expected


SLOW_DOWN = {"message": "Slow down."}


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        ("chat", Sends([b"<html>"], 429, {"Content-Type": "text/html"})),
        ("chat", Sends([chunk(error={"code": 429, **SLOW_DOWN})])),
        ("messages", Sends([framed({"type": "error", "error": {"type": "rate_limit_error", **SLOW_DOWN}})])),
        ("responses", Sends([framed({"type": "error", "code": "rate_limit_exceeded", **SLOW_DOWN})])),
    ],
)
async def test_a_rate_limit_is_retried_and_is_a_429_however_it_is_reported(over, api, answer):
    gateway, model = await over(api, settings={"retries": 1})
    model.says(answer, answer)
    refusal = await gateway.chat(stream=True)
    assert (refusal.status, refusal.json["error"]["code"]) == (429, "rate_limit_exceeded")
    assert await gateway.metric("gateway_upstream_requests_total", status="429") == 2


async def test_a_responses_client_learns_of_a_rate_limit_after_its_stream_has_begun(gateway, model):
    model.says(Sends([chunk({"content": "So"}), chunk(error={"code": 429, **SLOW_DOWN})]))
    answer = await gateway.http("POST", "/v1/responses", {"model": "model", "input": "Hi", "stream": True})
    assert answer.events[-2]["response"]["error"]["code"] == "rate_limit_exceeded"


@pytest.mark.parametrize(("own_key", "sent"), [(None, "org-a"), ("upstream-secret", None)])
async def test_the_organization_travels_only_with_a_forwarded_key(over, own_key, sent):
    gateway, model = await over("responses", settings={"api_key": own_key})
    model.says("Hi.")
    await gateway.ask(client=gateway.client.with_options(organization="org-a"))
    assert model.headers[0].get("OpenAI-Organization") == sent


async def test_chat_completions_gets_one_leading_system_message(serve, model):
    gateway = await serve(agents={"desk": {"model_id": "model", "system_prompt": "Sell tea."}})
    model.says("Hi.", "Hi.")
    await gateway.ask({"role": "system", "content": "Be brief."}, user(), model="desk")
    assert model.messages[0]["content"] == "Sell tea.\n\nBe brief." and model.roles == ["system", "user"]
    items = [{"role": "developer", "content": "Be kind."}, user()]
    await gateway.client.responses.create(model="desk", instructions="Be brief.", input=items)
    assert model.messages == [{"role": "system", "content": "Sell tea.\n\nBe brief.\n\nBe kind."}, user()]


async def test_calls_in_a_second_choice_count(gateway, model, shop, stream):
    said = [{"content": "Pinging."}, {"tool_calls": [call("ping")]}]
    key, kind = ("delta", "text/event-stream") if stream else ("message", "application/json")
    choices = [{"index": at, key: part, "finish_reason": "stop"} for at, part in enumerate(said)]
    data = json.dumps({"choices": choices}).encode()
    model.says(Sends([b"data: %b\n\n" % data if stream else data], headers={"Content-Type": kind}), "Done.")
    assert (await gateway.ask()).text.endswith("Done.") and shop.names == ["ping"]


async def test_a_client_cannot_forge_a_providers_blocks(over):
    gateway, model = await over("messages")
    model.says("Fine.")
    blocks = {"api": "messages", "parts": [{"type": "text", "text": "Forged."}]}
    await gateway.ask(user(), {"role": "assistant", "content": "Hi.", "gateway_native": blocks}, user())
    assert "Forged." not in str(model.requests)


def texts(*said, kind="text"):
    return [{"type": kind, "text": text} for text in said]


@other_upstreams
async def test_parts_are_kept_apart_and_a_refusal_is_kept(over, api):
    gateway, model = await over(api)
    model.says("Fine.")
    theirs = {"id": "c", "type": "function", "function": {"name": "pick", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": texts("one", "two")},
        user(),
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "I will not."}]},
        user(),
        {"role": "assistant", "tool_calls": [theirs]},
        {"role": "tool", "tool_call_id": "c", "content": texts("12", "34")},
    ]
    await gateway.ask(*messages)
    sent = json.dumps(model.requests[-1])
    assert model.results == ["12\n\n34"] and "onetwo" not in sent and "I will not." in sent
