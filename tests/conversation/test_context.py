"""Keeping the prompt within the model's context, and its beginning in the provider's cache."""

import itertools

import pytest

from tests.support.gateways import PICK_FILE, result, user
from tests.support.providers import framed
from tests.support.servers import Sends, call, calls, fails, reply

LONG = "x" * 40_000


async def test_most_turns_past_the_limit_keep_the_prompts_beginning(serve, model):
    gateway, history = await serve(limits={"max_restored_chars": 10_000}), [user()]
    for turn in range(30):
        model.says(calls("answer", body=f"{turn:500}"), f"Answer {turn}.")
        history += [(await gateway.ask(*history)).message, user()]
    prompts = [request["messages"] for request in model.requests[20::2]]
    assert sum(after[: len(before)] != before for before, after in itertools.pairwise(prompts)) <= 4
    kept = [text for text in model.results if len(text) == 500]
    assert 5 <= len(kept) <= 11


@pytest.mark.parametrize(
    "refusal",
    [
        fails(400, "This model's maximum context length is 8192 tokens."),
        fails(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        fails(400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        fails(400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        fails(400, "Range of input length should be [1, 30720]"),
        fails(413, "Too large."),
    ],
)
async def test_a_round_that_is_too_long_is_asked_again_with_shorter_results(
    gateway, model, shop, stream, refusal
):
    model.says(
        calls("answer", body=LONG), "Read.", reply(call("answer", body=LONG), call("ping")), refusal, "Fine."
    )
    assert (await gateway.ask(user(), (await gateway.ask()).message, user())).text == "Fine."
    assert [len(text) // 1000 for text in model.results] == [10, 10, 0] and len(shop.ran) == 3


async def test_it_is_tried_a_few_times_at_most(gateway, model, shop):
    model.says(calls("answer", body=LONG), *[fails(400, "prompt is too long")] * 4)
    assert (await gateway.chat()).status == 400 and len(model.requests) == 5 and len(shop.ran) == 1


async def test_what_the_client_sent_is_its_own_to_shorten(gateway, model):
    model.says(reply(theirs := call("pick_file")), fails(400, "prompt is too long"))
    answer = await gateway.ask(tools=[PICK_FILE])
    assert (await gateway.chat(messages=[user(), answer.message, result(theirs, LONG)])).status == 400


async def test_a_refusal_within_a_responses_stream_counts_too(over):
    gateway, model = await over("responses")
    error = {"code": "context_length_exceeded", "message": "Too much."}
    model.says(
        calls("answer", body=LONG),
        Sends([framed({"type": "response.failed", "response": {"error": error}})]),
        "Fine.",
    )
    assert (await gateway.chat(stream=True)).events[-1] == "[DONE]" and len(model.results[0]) < 11_000


@pytest.mark.parametrize("api", ["responses", "messages"])
async def test_long_arguments_are_forgotten_over_every_api(over, api):
    gateway, model = await over(api, limits={"max_restored_chars": 1000})
    model.says(calls("answer", body=LONG), "Read.", "Bye.")
    await gateway.ask(user(), (await gateway.ask()).message, user())
    assert "xxx" not in str(model.requests[-1])
