"""A conversation with the real Codex CLI. `test_codex` runs this in a network of its own.

Arguments: the `codex` command, a folder to be its home, the upstream's API, and a model if not its default.
"""

import asyncio
import os
import sys
from pathlib import Path

from tests.support.gateways import Gateway
from tests.support.openai_responses import Responses
from tests.support.servers import Model, Shop, call, reply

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


class Codex:
    def __init__(self, command, home, url, model):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(SETTINGS.format(url=url))
        self._command = [command, "exec", "--skip-git-repo-check", *(["--model", model] if model else [])]
        self._home, self._resume = home, []

    async def say(self, text):
        env = {"HOME": str(self._home), "PATH": os.environ["PATH"], "GATEWAY_KEY": "dummy"}
        pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(
            *self._command, *self._resume, text, cwd=self._home, env=env, **pipes
        )
        self._resume = ["resume", "--last"]
        answer, _ = await process.communicate()
        assert process.returncode == 0
        return answer.decode().strip()


async def converse(codex, model, shop, own_call):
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


async def main(command, home, api, name=None):
    def own_call(sum_):
        """Codex's own models run JavaScript, and any other a shell."""
        return call("exec_command", cmd=f"echo $(({sum_}))") if name else call("exec", input=f"text({sum_})")

    model, shop = await {"chat": Model, "responses": Responses}[api]().start(), await Shop().start()
    config = {"upstreams": {"main": {"base_url": model.url + "/v1", "api": api, "retries": 0}}}
    gateway = await Gateway(
        Path(home), config | {"tool_servers": {"shop": {"type": "http", "url": shop.url}}}
    ).start()
    try:
        async with asyncio.timeout(200):
            await converse(Codex(command, Path(home), gateway.url, name), model, shop, own_call)
        if api == "responses":
            assert model.replayed == model.said[:-1]
    finally:
        assert model.objections == [], model.objections
        for server in (gateway, model, shop):
            await server.stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
