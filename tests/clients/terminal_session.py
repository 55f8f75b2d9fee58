"""A conversation with the real Qwen Code or aider, typed into its terminal. Neither is installed for CI.

python -m tests.clients.terminal_session qwen|aider PATH_OF_THE_COMMAND
"""

import asyncio
import json
import os
import pty
import signal
import termios

from tests.clients.stage import converse_in_confinement, stage
from tests.support.servers import Model, calls, eventually

TURNS = {"Please ping it": ("ping", "Pinged."), "Please erase it": ("erase", "Erased.")}


def qwen(command, home, url):
    settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    (home / ".qwen").mkdir()
    (home / ".qwen/settings.json").write_text(json.dumps(settings))
    variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "model"}
    return [command, "--auth-type", "openai"], variables, b"Type your message"


def aider(command, home, url):
    quiet = [
        "--no-analytics",
        "--no-check-update",
        "--no-show-release-notes",
        "--no-show-model-warnings",
        "--no-git",
    ]
    variables = {"OPENAI_API_BASE": url, "OPENAI_API_KEY": "dummy", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return [command, "--model", "openai/gpt-4o", *quiet], variables, b"> "


class Terminal:
    async def start(self, command, home, variables):
        self._keys, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 160))
        env = {"HOME": str(home), "PATH": os.environ["PATH"], "TERM": "xterm", **variables}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        (work := home / "work").mkdir()
        self.process = await asyncio.create_subprocess_exec(
            *command, cwd=work, env=env, start_new_session=True, **streams
        )
        self.screen = b""
        asyncio.get_running_loop().add_reader(self._keys, self._read)
        return self

    async def shows(self, text):
        try:
            await eventually(lambda: text in self.screen, 90)
        except TimeoutError:
            raise AssertionError(f"{text} is not in {self.screen[-3000:]}") from None
        await asyncio.sleep(3)  # for the client's own requests in the background

    async def enter(self, text):
        os.write(self._keys, text.encode())
        await asyncio.sleep(0.5)
        os.write(self._keys, b"\r")

    def _read(self):
        self.screen += os.read(self._keys, 65536)


def answer(body):
    """Calls a tool for a turn's words, and says so once it has a result. The rest is the client's own."""
    last = next(message for message in reversed(body["messages"]) if message["role"] != "system")
    for words, (tool, done) in TURNS.items():
        if last["role"] == "tool" and last["content"].startswith(f'{{"{tool}"'):
            return done
        if last["role"] == "user" and words in str(last["content"])[-200:]:
            return calls(tool)
    return "Noted."


async def converse(name, command, home):
    model = Model()
    model.improvise = answer
    async with stage(model, home) as (gateway, shop):
        words, variables, prompt = {"qwen": qwen, "aider": aider}[name](command, home, gateway.url + "/v1")
        terminal = await Terminal().start(words, home, variables)
        try:
            await terminal.shows(prompt)
            for typed, shown in [
                ("Please ping it", b"Pinged."),
                ("Please erase it", b"apr-"),
                ("yes", b"Erased."),
            ]:
                assert "erase" not in shop.names
                await terminal.enter(typed)
                await terminal.shows(shown)
        finally:
            os.killpg(terminal.process.pid, signal.SIGKILL)
        results = [
            [message["content"] for message in body["messages"] if message["role"] == "tool"]
            for body in model.requests
        ]
        assert shop.names == ["ping", "erase"] and ['{"ping":{}}', '{"erase":{}}'] in results, results
        assert await gateway.metric("gateway_earlier_answers_total", match="history")
        print(f"{name} kept its memory, and its user's yes ran the call.")


if __name__ == "__main__":
    converse_in_confinement(__spec__.name, converse)
