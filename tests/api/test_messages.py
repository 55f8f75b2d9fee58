"""Anthropic's Messages API as a way in, over every upstream API."""

import anthropic
import pytest

from tests.support.gateways import user
from tests.support.providers import Broken
from tests.support.servers import call, calls, fails, reply
from tests.support.talks import Talk, claude

upstreams = pytest.mark.parametrize("api", ["chat", "responses", "messages"], ids="to {}".format)
ASK = {"model": "model", "max_tokens": 100, "messages": [user()]}
CLAUDE_CODE = {"User-Agent": "claude-cli/2.1.358 (external, cli)"}


@upstreams
async def test_gateway_calls_stay_out_of_sight_and_are_remembered(over, shop, api, stream):
    gateway, model = await over(api)
    talk = Talk(gateway, "messages", picks_files=True)
    model.says(
        reply(call("lookup", order="é"), call("pick_file"), reasoning_content="Both."), "Done.", "Yes."
    )
    (theirs,) = (await talk.say()).calls
    assert theirs["function"]["name"] == "pick_file"
    assert (await talk.give(theirs, "b.txt")).text == "Done."
    await talk.say("Remember?")
    assert model.results == ['{"lookup":{"order":"é"}}', "b.txt"]
    assert shop.names == ["lookup"]
    assert (await gateway.admin("GET", "/admin/runs")).json["data"][0]["api"] == "messages"


@upstreams
@pytest.mark.parametrize(("word", "ran"), [("yes", ["erase"]), ("no", [])])
async def test_the_user_decides_a_call(over, shop, api, stream, word, ran):
    gateway, model = await over(api)
    talk = Talk(gateway, "messages")
    model.says(calls("erase", id=1), "Fine.")
    assert "Your approval is needed" in (await talk.say()).text
    assert (await talk.say(word)).text == "Fine."
    assert shop.names == ran


@pytest.mark.parametrize(("setting", "rounds"), [({}, 1), ({"usage": "sum"}, 2)])
async def test_usage_is_the_last_rounds_unless_the_key_says_sum(serve, model, stream, setting, rounds):
    gateway = await serve(keys=[{"name": "app", "key": "client-secret", **setting}])
    model.says(calls("ping"), "Done.")
    assert (await Talk(gateway, "messages").say()).usage == (7 * rounds, 2 * rounds, 3 * rounds)


async def test_errors_have_anthropics_shape(serve, model):
    gateway = await serve(keys=[{"name": "app", "key": "client-secret"}])
    with pytest.raises(anthropic.AuthenticationError) as refused:
        await claude(gateway, "wrong").messages.create(**ASK)
    assert refused.value.body["error"]["type"] == "authentication_error"

    model.says(fails(400, "This model's maximum context length is 8 tokens."))
    with pytest.raises(anthropic.BadRequestError) as refused:
        await claude(gateway).messages.create(**ASK)
    assert refused.value.body["error"]["message"].startswith("prompt is too long")


async def test_a_stream_that_is_resent_whole_with_other_options_repeats_no_call(over, shop):
    gateway, model = await over("messages")
    session = {"X-Claude-Code-Session-Id": "0123456789abcdef-0", **CLAUDE_CODE}
    ask = ASK | {"tools": [{"name": "Read", "input_schema": {"type": "object"}}]}
    model.says(calls("refund", amount=5), Broken(reply(content="Refu", finish="stop")), "Refunded.")
    broken = await gateway.http("POST", "/v1/messages", ask | {"stream": True}, session)
    assert broken.events[-1]["type"] == "error"
    whole = await gateway.http("POST", "/v1/messages", ask | {"max_tokens": 50}, session)
    assert whole.json["content"][-1]["text"].endswith("Refunded.")
    assert shop.names == ["refund"]


async def test_what_another_api_cannot_take_is_left_out_and_named(gateway, model):
    model.says("Fine.")
    more = {"safeguards": [{"type": "x"}], "tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    answer = await gateway.http("POST", "/v1/messages", ASK | more | {"stop_sequences": ["END"]})
    assert "safeguards" in answer.headers["x-gateway-dropped"]
    assert "web_search" in answer.headers["x-gateway-dropped"]
    assert model.requests[0]["stop"] == ["END"]
    assert "safeguards" not in model.requests[0]


async def test_the_count_of_tokens_includes_hidden_rounds_and_runs_nothing(gateway, model, shop):
    talk = Talk(gateway, "messages")
    model.says(calls("answer", body="word " * 2000), "Done.")
    await talk.say()
    count = claude(gateway).messages.count_tokens
    first = await count(model="model", messages=talk.history[:1])
    later = await count(model="model", messages=[*talk.history, user()])
    assert later.input_tokens > first.input_tokens + 2000
    assert (len(model.requests), shop.names) == (2, ["answer"])


async def test_models_are_listed_in_anthropics_shape_for_its_sdk(gateway):
    (listed,) = (await claude(gateway).models.list()).data
    assert (listed.id, listed.type) == ("model", "model")
