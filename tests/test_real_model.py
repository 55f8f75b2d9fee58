"""Opt-in: set REAL_MODEL_URL and REAL_MODEL, and REAL_MODEL_KEY if the upstream needs one.

REAL_MODEL_APIS lists the APIs that the upstream speaks; by default all three, as llama.cpp does.
"""

import os

import pytest

from tests.support.talks import Talk

QUESTION = "What is 347 * 891?"


@pytest.mark.skipif("REAL_MODEL_URL" not in os.environ, reason="set REAL_MODEL_URL and REAL_MODEL")
@pytest.mark.parametrize("client", ["chat", "responses", "messages"], ids="from {}".format)
@pytest.mark.parametrize(
    "api", os.environ.get("REAL_MODEL_APIS", "chat,responses,messages").split(","), ids="to {}".format
)
async def test_a_real_model_uses_the_real_calculator(serve, api, client, stream):
    upstream = {
        "base_url": os.environ["REAL_MODEL_URL"],
        "api_key": os.environ.get("REAL_MODEL_KEY"),
        "api": api,
    }
    gateway = await serve(
        upstreams={"real": upstream}, tool_servers={"math": {"type": "builtin", "name": "calculator"}}
    )
    talk = Talk(gateway, client, model=os.environ["REAL_MODEL"], temperature=0, timeout=300)
    assert "309177" in (await talk.say(QUESTION)).text.replace(",", "")
    assert await gateway.metric("gateway_tool_calls_total", tool="calculator", outcome="ok") >= 1
