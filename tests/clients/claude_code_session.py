"""Conversations with the real Claude Code. `test_claude_code` runs this in a network of its own.

Arguments: the `claude` binary, a folder to be its home, and the upstream's API.
"""

import asyncio
import sys
from pathlib import Path

from tests.clients.stage import launch, output_of, stage
from tests.support.anthropic_messages import Messages
from tests.support.providers import Broken
from tests.support.servers import Model, Sends, call, calls, chunk, reply

QUIET = dict.fromkeys(
    ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"], "1"
)


class TolerantMessages(Messages):
    """Claude Code sends the fields of many betas, of which the strict stand-in knows nothing."""

    def _check(self, body, headers):
        assert headers["anthropic-beta"].count(",") > 1


class ClaudeCode:
    def __init__(self, binary, home, url):
        self._binary, self._home, self._resume = binary, home, []
        self._variables = QUIET | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}

    async def say(self, text):
        resume, self._resume = self._resume, ["--continue"]
        process = await launch(self._binary, *resume, "-p", text, home=self._home, **self._variables)
        return await output_of(process)


async def converse(claude, model, shop, note):
    own_call = call("Read", file_path=str(note))
    model.says(reply(call("lookup", order="7"), own_call, reasoning_content="Both."), "Did both.")
    assert await claude.say("Do both") == "Did both."
    assert model.results[0] == '{"lookup":{"order":"7"}}', model.results
    assert "a note of its own" in model.results[1], model.results

    model.says(calls("erase", id=1), "Erased.")
    assert "Your approval is needed" in await claude.say("Erase it")
    assert model.results[0] == '{"lookup":{"order":"7"}}', "the earlier result was forgotten"

    await claude.say("/cost")
    assert shop.names == ["lookup"]
    assert await claude.say("yes") == "Erased."
    assert "<command-name>/" in "".join(path.read_text() for path in note.parent.rglob("*.jsonl"))

    cut = Broken(reply(content="Refu", finish="stop")) if isinstance(model, Messages) else None
    model.says(calls("refund", amount=5), cut or Sends([chunk({"content": "Refu"})]), "Refunded.")
    assert (await claude.say("Refund it")).endswith("Refunded.")
    assert shop.names == ["lookup", "erase", "refund"]
    assert len(model.results) == 4, model.results


async def main(binary, folder, api):
    home, model = Path(folder), {"chat": Model, "messages": TolerantMessages}[api]()
    (note := home / "note.txt").write_text("a note of its own")
    async with stage(model, home, api) as (gateway, shop), asyncio.timeout(200):
        await converse(ClaudeCode(binary, home, gateway.url), model, shop, note)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
