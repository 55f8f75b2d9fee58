"""What holds for every kind of tool server."""

import sys

import pytest

from tests.support.processes import PROGRAMS, Program
from tests.support.servers import call, eventually, listed, reply, shape

KIT, SDK, REST = (str(PROGRAMS / name) for name in ("kit_tools.py", "sdk_server.py", "rest_app.py"))
DECLARED = [
    {"name": "add", "description": "Add two numbers.", "method": "GET", "path": "/add/{a}"}
    | {"parameters": shape("a", a="integer", b="integer")},
    *(listed(name, path=f"/{name}") for name in ("refuse", "nap")),
    *(listed(name, path=f"/{name}", method="GET") for name in ("flood", "picture", "whoami")),
]
# The program to start, if any, and the server's settings given that program's URL.
KINDS = {
    "python": (None, lambda _: {"type": "python", "module": KIT}),
    "mcp-stdio": (None, lambda _: {"type": "mcp", "command": sys.executable, "args": [SDK, "stdio"]}),
    "http": (["-m", "tool_servers", KIT, "--listen", ":{port}"], lambda url: {"type": "http", "url": url}),
    "declared": ([REST, "{port}"], lambda url: {"type": "http", "url": url, "tools": DECLARED}),
    "openapi": ([REST, "{port}"], lambda url: {"type": "openapi", "spec": url + "/openapi.json"}),
    "mcp-http": ([SDK, "streamable-http", "{port}"], lambda url: {"type": "mcp", "url": url + "/mcp"}),
    "mcp-sse": ([SDK, "sse", "{port}"], lambda url: {"type": "mcp", "url": url + "/sse"}),
}


@pytest.fixture
def connect(started, serve):
    async def start(kind):
        arguments, settings = KINDS[kind]
        program = arguments and await started(Program(sys.executable, *arguments))
        return program, await serve(tool_servers={"it": settings(program and program.url) | {"timeout": 2}})

    return start


@pytest.mark.parametrize("kind", KINDS)
async def test_results_and_failures_read_alike(connect, model, kind):
    _, gateway = await connect(kind)
    others = map(call, ("refuse", "nap", "flood", "picture", "whoami"))
    model.says(reply(call("add", a=2**53, b=1), call("add", a="two"), *others), "Done.")
    run_id = (await gateway.chat(user="Zoë\n")).headers["x-gateway-run-id"]

    assert model.outcomes == ["ok", "invalid_arguments", "execution_failed", "timeout", "ok", "ok", "ok"]
    total, _, refusal, _, flood, picture, caller = model.results
    assert total == "9007199254740993" and "out of stock" in refusal
    assert len(flood) <= 4000 and "only a part" in flood
    assert "A file" in picture and "500 bytes" in picture
    assert caller.startswith(f"Zoë\n {run_id} {run_id}")
    (add,) = (tool["function"] for tool in model.requests[0]["tools"] if tool["function"]["name"] == "add")
    assert (add["description"], add["parameters"]["required"]) == ("Add two numbers.", ["a"])


@pytest.mark.parametrize("kind", [kind for kind, (program, _) in KINDS.items() if program])
async def test_a_server_keeps_its_tools_while_it_restarts(connect, kind):
    program, gateway = await connect(kind)

    async def answers(text):
        return text in (await gateway.tool("add", a=41)).text

    assert await answers("42")
    await program.stop()
    await eventually(lambda: answers("unavailable"))
    assert "add" in await gateway.tool_names()
    await program.start()
    await eventually(lambda: answers("42"))
    await eventually(lambda: gateway.metric("gateway_tool_server_up", server="it"))
