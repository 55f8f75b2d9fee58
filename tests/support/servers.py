"""Loopback servers for tests: a scripted model that is as strict as a provider, and a shop with tools."""

import asyncio
import contextlib
import functools
import itertools
import json
import re
import socket
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

USAGE = {
    "prompt_tokens": 7,
    "completion_tokens": 3,
    "total_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 2},
}
DONE = b"data: [DONE]\n\n"
_ids = itertools.count()


@functools.cache
def _own_ports():
    """A block below the range that the system hands out. Holding its first port keeps other runs out."""
    for first in range(11_000, 32_000, 500):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", first)), itertools.cycle(range(first + 1, first + 500))
    raise RuntimeError("every block of ports is taken")


def free_port():
    """One that stays free until the test uses it."""
    _, ports = _own_ports()
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := next(ports)))
            return port


async def eventually(check, seconds=20):
    async with asyncio.timeout(seconds):
        while True:
            value = check()
            if value := (await value if asyncio.iscoroutine(value) else value):
                return value
            await asyncio.sleep(0.02)


class Server:
    """Serves `routes()` on loopback, and can be stopped and started again on the same port."""

    port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self, **site):
        app = web.Application(client_max_size=1 << 27)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, **site).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def stop(self):
        await self._runner.cleanup()


def call(name, arguments=None, /, **values):
    text = json.dumps(values) if arguments is None else arguments
    return {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": text}}


@dataclass
class Says:
    message: dict
    finish: str = "stop"


def reply(*made, finish="tool_calls", **message):
    return Says({"content": None, **message, "tool_calls": list(made)}, finish)


def calls(name, arguments=None, /, **values):
    return reply(call(name, arguments, **values))


@dataclass
class Sends:
    """An answer as raw pieces: bytes go out, a number is a pause, an Event is waited for."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def fails(status, message="no", **headers):
    body = json.dumps({"error": {"message": message, "type": "upstream"}}).encode()
    return Sends([body], status, {"Content-Type": "application/json", **headers})


def chunk(delta=None, finish=None, **top):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    body = {"id": "up", "model": "model", "choices": choices, **top}
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode()


def frames(says):
    yield chunk({"role": "assistant", "content": ""})
    for key, value in sorted(says.message.items(), reverse=True):  # reasoning comes before content
        for piece in re.findall(".{1,4}", value, re.DOTALL) if isinstance(value, str) else ():
            yield chunk({key: piece})
    for index, made in enumerate(says.message.get("tool_calls", ())):
        kind, text = ("function", "arguments") if "function" in made else ("custom", "input")
        whole = made[kind][text]
        yield chunk({"tool_calls": [made | {"index": index, kind: made[kind] | {text: whole[:3]}}]})
        yield chunk({"tool_calls": [{"index": index, kind: {text: whole[3:]}}]})
    yield chunk({}, says.finish) + chunk(usage=USAGE) + DONE


def objection(body):
    """What a strict provider would refuse."""
    names = [tool[tool["type"]]["name"] for tool in body.get("tools", ())]
    if body.get("tools") == [] or len(names) != len(set(names)) or len(names) > 128:
        return "bad list of tools"
    if not all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names):
        return "bad tool name"
    if not names and body.keys() & {"tool_choice", "parallel_tool_calls"}:
        return "tool options without tools"
    unanswered = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a result without a call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered or message.get("tool_calls") == []:
            return "a call without a result, or an empty list of calls"
        for made in message.get("tool_calls") or ():
            if not made["id"] or made["id"] in unanswered:
                return "a missing or repeated call id"
            unanswered.append(made["id"])
            if "function" in made and not isinstance(json.loads(made["function"]["arguments"]), dict):
                return "arguments that are not an object"
    return "a call without a result" if unanswered else None


class Model(Server):
    def __init__(self):
        self.script = deque()
        self.improvise = None  # a function from the request's body, for when the script has run out
        self.requests, self.headers, self.objections, self.relayed = [], [], [], []
        self.hang_ups = 0

    def routes(self):
        return [
            web.post("/v1/chat/completions", self._complete),
            web.get("/v1/models", self._models),
            web.route("*", "/v1/{rest:.+}", self._other),
        ]

    def says(self, *replies):
        self.script.extend(replies)

    @property
    def messages(self):
        return self.requests[-1]["messages"]

    @property
    def roles(self):
        return [message["role"] for message in self.messages]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def outcomes(self):
        return [
            json.loads(text)["error"]["type"] if text.startswith('{"error"') else "ok"
            for text in self.results
        ]

    def offered(self, index=-1):
        return [tool[tool["type"]]["name"] for tool in self.requests[index].get("tools", ())]

    async def _models(self, _):
        return web.json_response(
            {"data": [{"id": "model", "object": "model", "created": 1, "owned_by": "tests"}]}
        )

    async def _other(self, request):
        self.relayed.append((request.path_qs, request.headers, await request.read()))
        if self.script:
            return await self._send(request, self.script.popleft())
        return web.json_response({"path": request.path})

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append({**request.headers, "query": request.query_string})
        if problem := objection(body) or (None if self.script or self.improvise else "an unscripted round"):
            self.objections.append(problem)
            return await self._send(request, fails(400, problem))
        said = self.script.popleft() if self.script else self.improvise(body)
        said = Says({"content": said}) if isinstance(said, str) else said
        if isinstance(said, Sends):
            return await self._send(request, said)
        if body.get("stream"):
            return await self._send(request, Sends(list(frames(said))))
        choice = {"index": 0, "message": {"role": "assistant", **said.message}, "finish_reason": said.finish}
        head = {"id": f"up-{next(_ids)}", "object": "chat.completion", "created": 1, "model": "model"}
        return web.json_response(head | {"choices": [choice], "usage": USAGE, "vendor": "kept"})

    async def _send(self, request, sends):
        response = web.StreamResponse(status=sends.status, headers=sends.headers)
        try:
            await response.prepare(request)
            for piece in sends.pieces:
                if isinstance(piece, asyncio.Event):
                    await piece.wait()
                else:
                    await (response.write(piece) if isinstance(piece, bytes) else asyncio.sleep(piece))
        except (asyncio.CancelledError, ConnectionError):
            self.hang_ups += 1
            raise
        return response


def shape(*required, **properties):
    properties = {
        name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()
    }
    return {"type": "object", "properties": properties, "required": list(required)}


def listed(name, parameters=None, **more):
    return {"name": name, "description": f"Does {name}", "parameters": parameters or shape(), **more}


TOOLS = [
    listed("lookup", shape("order", order="string"), read_only=True),
    listed(
        "refund",
        shape("amount", amount="integer", order="string", currency={"type": "string", "default": "EUR"}),
    ),
    listed("ping"),
    listed("hold"),
    listed("erase", shape(id="integer"), requires_confirmation=True),
    listed("answer", shape(status="integer", body="string", type="string")),
    listed("measure", output_schema=shape("metres", metres="number")),
    listed("vanish"),
]


class Shop(Server):
    """`hold` waits for `release`; `answer` answers as it is told; `vanish` drops the connection."""

    def __init__(self, tools=TOOLS):
        self.tools = list(tools)
        self.ran, self.headers, self.other = [], [], []
        self.release = asyncio.Event()

    def routes(self):
        return [
            web.get("/tools", self._list),
            web.post("/tools/{name:.+}", self._run),
            web.route("*", "/{rest:.*}", self._other),
        ]

    @property
    def names(self):
        return [name for name, _ in self.ran]

    async def _list(self, _):
        return web.json_response({"tools": self.tools})

    async def _other(self, request):
        self.other.append((request.method, request.raw_path, await request.text()))
        self.headers.append(request.headers)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        if request.path == "/vanish":
            request.transport.abort()
        return web.json_response({"path": request.path})

    async def _run(self, request):
        name, arguments = request.match_info["name"], await request.json()
        self.ran.append((name, arguments))
        self.headers.append(request.headers)
        if name == "hold":
            await self.release.wait()
        elif name == "vanish":
            request.transport.abort()
        elif name == "answer":
            headers = {"Content-Type": arguments.get("type", "text/plain")}
            body = arguments["body"].replace("{token}", request.headers.get("Authorization", ""))
            return web.Response(status=arguments.get("status", 200), body=body.encode(), headers=headers)
        return web.json_response({name: arguments})
