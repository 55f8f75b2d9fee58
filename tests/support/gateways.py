"""A real gateway on a loopback port, and the official SDK pointed at it."""

import asyncio
import contextlib
import io
import json
import os
import sys
from dataclasses import dataclass

import aiohttp
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState
from prometheus_client.parser import text_string_to_metric_families

from gateway.app import gateway as app
from gateway.app.reloading import ConfigSource
from gateway.telemetry.log import Log
from tests.support.servers import eventually, free_port

COMMAND = [sys.executable, "-m", "gateway"]
PICK_FILE = {"type": "function", "function": {"name": "pick_file", "parameters": {"type": "object"}}}


def user(text="Hello"):
    return {"role": "user", "content": text}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def system(text):
    return {"role": "system", "content": text}


def result(made, content):
    return {"role": "tool", "tool_call_id": made["id"], "content": content}


def in_thread(name="one"):
    return {"extra_headers": {"x-gateway-thread": name}}


def rule(action, tool, when=None, **more):
    return {"tool": tool, "action": action, "when": when, **more}


def rules(*listed, **more):
    return {"rules": list(listed), **more}


@dataclass
class Answer:
    text: str
    finish: str
    calls: list
    usage: object

    @property
    def message(self):
        return {"role": "assistant", "content": self.text or None} | (
            {"tool_calls": self.calls} if self.calls else {}
        )


@dataclass
class Raw:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        data = [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data:")]
        return [one if one == "[DONE]" else json.loads(one) for one in data]


class Gateway:
    """Runs in the test's own event loop."""

    def __init__(self, folder, config, stream=False):
        self.port, self.stream, self.path = free_port(), stream, folder / "gateway.yaml"
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = openai.AsyncOpenAI(
            base_url=self.url + "/v1", api_key="client-secret", max_retries=0, timeout=30
        )
        self._stack = contextlib.AsyncExitStack()
        self._log = None
        self.write(config)

    def write(self, config):
        self.config = config
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"listen": f"127.0.0.1:{self.port}", **config}, indent=1))
        draft.replace(self.path)

    async def start(self):
        settings = (source := ConfigSource(self.path)).read()
        listener = self._stack.enter_context(app.bind(settings.listen))
        self._log = Log(self._stack.enter_context(self.path.with_suffix(".log").open("a")))
        self._stack.callback(self._log.flush)
        running = app.Gateway(settings, listener, self._log, app.Replica(source))
        await self._stack.enter_async_context(running)
        self.service = running.service
        self.routes = [route for route in running.app.router.routes() if route.method != "*"]
        return self

    async def stop(self):
        await self._stack.aclose()

    @property
    def log(self):
        if self._log is not None:
            self._log.flush()
        return self.path.with_suffix(".log").read_text()

    async def ask(self, *messages, client=None, **options):
        create = (client or self.client).chat.completions.create
        options = {"model": "model", "messages": list(messages) or [user()], **options}
        if self.stream:
            state = ChatCompletionStreamState()
            async for piece in await create(stream=True, stream_options={"include_usage": True}, **options):
                state.handle_chunk(piece)
            completion = state.current_completion_snapshot
        else:
            completion = await create(**options)
        (choice,) = completion.choices
        made = [
            {
                "id": one.id,
                "type": one.type,
                "function": {"name": one.function.name, "arguments": one.function.arguments},
            }
            for one in choice.message.tool_calls or ()
        ]
        return Answer(choice.message.content or "", choice.finish_reason, made, completion.usage)

    async def http(self, method, path, body=None, headers=None):
        data = json.dumps(body) if isinstance(body, dict | list) else body
        data = io.BytesIO(data) if isinstance(data, bytes) else data
        async with aiohttp.request(method, self.url + path, data=data, headers=headers) as response:
            return Raw(response.status, response.headers, await response.text())

    async def chat(self, headers=None, **body):
        return await self.http(
            "POST", "/v1/chat/completions", {"model": "model", "messages": [user()], **body}, headers
        )

    async def tool(self, name, /, **arguments):
        return await self.http("POST", f"/v1/tools/{name}", arguments)

    async def tool_names(self, headers=None):
        return [tool["name"] for tool in (await self.http("GET", "/v1/tools", headers=headers)).json["tools"]]

    async def admin(self, method, path, body=None, key="admin-secret"):
        return await self.http(method, path, body, {"Authorization": f"Bearer {key}"})

    async def is_ready(self):
        return (await self.http("GET", "/readyz")).status == 200

    async def waiting(self):
        return (await self.admin("GET", "/admin/approvals")).json["data"]

    async def calls_on_record(self):
        """Each call's name, state and outcome, in the newest run that made any."""
        runs = (await self.admin("GET", "/admin/runs")).json["data"]
        made = next((run["calls"] for run in runs if run["calls"]), ())
        return [(call["name"], call["state"], call["outcome"]) for call in made]

    async def records(self, *expected):
        """Waits until the audit trail says this of the newest calls."""

        async def says_so():
            return await self.calls_on_record() == list(expected)

        with contextlib.suppress(TimeoutError):
            await eventually(says_so, 10)
        assert await self.calls_on_record() == list(expected)

    async def reload(self, **sections):
        self.write(self.config | sections)
        assert (await self.admin("POST", "/admin/reload")).status == 200

    async def decide(self, approval, approve=True, **key):
        return await self.admin("POST", f"/admin/approvals/{approval['id']}", {"approve": approve}, **key)

    async def hang_up(self, asking):
        """Ends a request, and waits until the gateway has noticed."""
        before = await self.metric("gateway_requests_total", status="499")
        asking.cancel()

        async def noticed():
            return await self.metric("gateway_requests_total", status="499") > before

        await eventually(noticed)

    async def metric(self, name, **labels):
        families = text_string_to_metric_families((await self.http("GET", "/metrics")).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class GatewayProcess(Gateway):
    """The same, as `tool-gateway serve` in a process of its own."""

    flags = ()

    async def start(self):
        with self.path.with_suffix(".log").open("a") as log:
            arguments = ["serve", "--config", str(self.path), *self.flags]
            self.process = await asyncio.create_subprocess_exec(*COMMAND, *arguments, stdout=log, stderr=log)
        await eventually(self._is_listening, 60)
        return self

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
        return await self.process.wait()

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def _is_listening(self):
        assert self.process.returncode is None, self.log
        with contextlib.suppress(aiohttp.ClientError):
            return await self.http("GET", "/healthz")


async def cli(*arguments, cwd, typed="", **variables):
    """Runs the command; returns its exit code and all that it printed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")} | variables
    pipes = {
        "stdin": asyncio.subprocess.PIPE,
        "stdout": asyncio.subprocess.PIPE,
        "stderr": asyncio.subprocess.STDOUT,
    }
    process = await asyncio.create_subprocess_exec(*COMMAND, *arguments, cwd=cwd, env=env, **pipes)
    output, _ = await process.communicate(typed.encode())
    assert b"Traceback" not in output, output.decode()
    return process.returncode, output.decode()
