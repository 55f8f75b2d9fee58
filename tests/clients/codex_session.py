"""Conversations with the real Codex CLI. `test_codex` runs this in a network of its own.

Arguments: the `codex` command, a folder to be its home, the conversation, the upstream's API, and a model
if not its default.
"""

import asyncio
import signal
import sys
from pathlib import Path

from tests.clients.stage import launch, output_of, stage
from tests.support.gateways import rule, rules
from tests.support.openai_responses import Responses
from tests.support.servers import Model, Sends, call, calls, eventually, reply

SETTINGS = """
model_provider = "gateway"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.gateway]
name = "Tool Gateway"
base_url = "{url}/v1"
env_key = "GATEWAY_KEY"
"""
AS_AN_MCP_CLIENT = """
[mcp_servers.gateway]
url = "{url}/mcp"
bearer_token_env_var = "GATEWAY_KEY"
required = true
"""


class Codex:
    def __init__(self, command, home, settings, model):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(settings)
        self._command = [command, "exec", "--skip-git-repo-check", *(["--model", model] if model else [])]
        self._home, self._resume = home, []

    async def begin(self, text, *options):
        resume, self._resume = self._resume, ["resume", "--last"]
        return await launch(*self._command, *options, *resume, text, home=self._home, GATEWAY_KEY="dummy")

    async def say(self, text, *options):
        return await output_of(await self.begin(text, *options))


async def call_and_approve(codex, model, shop, own_call):
    model.says(reply(call("ping"), content="Pinging.", reasoning_content="Hm."), "Pinged.")
    assert (await codex.say("Ping it")).endswith("Pinged.")
    assert (shop.names, model.results) == (["ping"], ['{"ping":{}}'])

    model.says(reply(own_call("6 * 7")), "Counted.")
    assert await codex.say("Count") == "Counted."
    assert len(model.results) == 2 and "42" in model.results[1], model.results

    model.says(reply(call("lookup", order="7"), own_call("11 * 111"), reasoning_content="Both."), "Did both.")
    assert await codex.say("Do both") == "Did both."
    assert model.results[2] == '{"lookup":{"order":"7"}}' and "1221" in model.results[3], model.results

    model.says(reply(call("erase", id=1), content="Erasing.", reasoning_content="It must go."), "Erased.")
    assert "Your approval is needed" in await codex.say("Erase it") and "erase" not in shop.names
    assert await codex.say("yes") == "Erased."
    assert shop.names == ["ping", "lookup", "erase"] and len(model.results) == 5, model.results


async def interrupt_and_compact(codex, model, shop, _):
    model.says(calls("refund", amount=5), Sends([asyncio.Event()]))
    interrupted = await codex.begin("Refund it")
    await eventually(lambda: len(model.requests) == 2, 60)
    interrupted.send_signal(signal.SIGINT)
    await interrupted.communicate()
    model.says(calls("lookup", order="7"), "It was refunded.")
    assert await codex.say("Go on") == "It was refunded."
    assert [text.split('"')[1] for text in model.results] == ["refund", "lookup"], model.results

    model.says("A summary.", calls("ping"), "Not allowed.")
    assert await codex.say("Ping it", "--config", "model_auto_compact_token_limit=1") == "Not allowed."
    assert "It was refunded." not in str(model.requests[-1]), "Codex did not compact"
    assert "A rule forbids" in model.results[-1], model.results

    model.says(calls("erase", id=1), "Erased.")
    assert "Your approval is needed" in await codex.say("Erase it")
    assert await codex.say("yes") == "Erased."
    assert shop.names == ["refund", "lookup", "erase"] and "erase" in model.results[-1], model.results


async def call_over_mcp(codex, model, shop, _):
    model.says(calls("lookup", order="7"), calls("lookup"), "Looked.")
    assert await codex.say("Look it up") == "Looked."
    assert "order" in model.results[0] and "invalid_arguments" in model.results[1], model.results
    assert shop.ran == [("lookup", {"order": "7"})]


async def main(command, home, conversation, api, name=None):
    def own_call(sum_):
        """Codex's own models run JavaScript, and any other a shell."""
        return call("exec_command", cmd=f"echo $(({sum_}))") if name else call("exec", input=f"text({sum_})")

    model = {"chat": Model, "responses": Responses}[api]()
    converse = {"calls": call_and_approve, "history": interrupt_and_compact, "mcp": call_over_mcp}[
        conversation
    ]
    permissions = rules(rule("deny", "ping", "'lookup' in called"))
    async with (
        stage(model, Path(home), api, permissions=permissions) as (gateway, shop),
        asyncio.timeout(200),
    ):
        settings = SETTINGS.format(url=gateway.url)
        if conversation == "mcp":  # its model is not behind the gateway
            settings = SETTINGS.format(url=model.url) + AS_AN_MCP_CLIENT.format(url=gateway.url)
        await converse(Codex(command, Path(home), settings, name), model, shop, own_call)
    if (conversation, api) == ("calls", "responses"):
        assert model.replayed == model.said[:-1]


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
