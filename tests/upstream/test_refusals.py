"""What providers refuse, and which of their refusals are worth another try."""

import json

import pytest

from tests.support.gateways import user
from tests.support.servers import Sends, calls, fails

JSON = {"Content-Type": "application/json"}


def error(code, message="No."):
    return json.dumps({"error": {"message": message, "type": "invalid_request_error", "code": code}}).encode()


@pytest.mark.parametrize(
    ("refusal", "asked"),
    [
        (Sends([b"data: %b\n\n" % error("invalid_prompt")]), (1, 0)),
        (Sends([error("content_policy_violation")], 500, JSON), (1, 0)),
        (Sends([error("bad_request")], 400, JSON), (1, 0)),
        (Sends([error(None, "Your credit balance is too low")], 400, JSON), (1, 1)),
        (fails(503, **{"x-should-retry": "false"}), (1, 1)),
        (fails(503, **{"Retry-After": "0"}), (2, 1)),
    ],
    ids=[
        "policy in a stream",
        "policy as a 500",
        "bad input",
        "a spent account",
        "told not to",
        "a passing fault",
    ],
)
async def test_how_often_each_upstream_is_asked(over, refusal, asked):
    gateway, first, second = await over("chat", "chat", settings={"retries": 1})
    first.says(refusal, refusal)
    second.says("Fine.")
    await gateway.chat(stream=True)
    assert (len(first.requests), len(second.requests)) == asked


async def test_after_a_declined_call_the_assistant_speaks_before_the_user(gateway, model):
    model.says(calls("erase"), "Left alone.")
    question = await gateway.ask()
    await gateway.ask(user(), question.message, user("Wait, what is that?"))
    assert model.roles == ["user", "assistant", "tool", "assistant", "user"]
