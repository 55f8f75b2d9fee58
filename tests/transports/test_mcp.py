import asyncio
import sys

import pytest

from tests.support.gateways import GatewayProcess
from tests.support.processes import PROGRAMS, Program, installed, is_alive
from tests.support.servers import calls, eventually

SDK = str(PROGRAMS / "sdk_server.py")


def stdio(command, *args, **more):
    return {"it": {"type": "mcp", "command": str(command), "args": list(map(str, args)), **more}}


@pytest.fixture
async def unruly(serve, monkeypatch):
    monkeypatch.setenv("GATEWAY_SECRET", "hush")
    return await serve(tool_servers=stdio(sys.executable, PROGRAMS / "unruly_mcp.py", env={"GIVEN": "yes"}))


async def test_the_time_server_from_a_pasted_block(serve):
    pasted = {"time": {"command": installed("mcp-server-time"), "autoApprove": [], "type": "stdio"}}
    gateway = await serve(mcpServers=pasted)
    answer = await gateway.tool(
        "convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )
    assert "T21:00:00+09:00" in answer.text


async def test_the_git_server(serve, tmp_path):
    await (await asyncio.create_subprocess_exec(installed("git"), "init", "--quiet", tmp_path)).wait()
    (tmp_path / "new.txt").touch()
    gateway = await serve(tool_servers=stdio(installed("mcp-server-git")))
    assert "new.txt" in (await gateway.tool("git_status", repo_path=str(tmp_path))).text


async def test_the_filesystem_server_from_npm(serve, tmp_path):
    (tmp_path / "note.txt").write_text("héllo")
    gateway = await serve(tool_servers=stdio(installed("mcp-server-filesystem"), tmp_path))
    assert (await gateway.tool("read_text_file", path=str(tmp_path / "note.txt"))).text == "héllo"
    assert (await gateway.tool("read_text_file", path=str(tmp_path / "none"))).status == 502


async def test_pages_are_followed_and_changes_noticed(unruly):
    assert await unruly.tool_names() == ["reply", "facts", "grow", "burst", "hang"]
    await unruly.tool("grow")

    async def has_grown():
        return "grown" in await unruly.tool_names()

    await eventually(has_grown)


async def test_a_malformed_tool_costs_only_itself(serve):
    gateway = await serve(tool_servers=stdio(sys.executable, PROGRAMS / "unruly_mcp.py", "--malformed"))
    assert await gateway.tool_names() == ["reply", "facts", "grow", "burst", "hang", "bare"]


async def test_a_child_gets_no_secret_and_leaves_no_process(unruly):
    facts = (await unruly.tool("facts")).json
    assert facts["env"]["GIVEN"] == "yes" and "GATEWAY_SECRET" not in facts["env"]
    await unruly.stop()
    await eventually(lambda: not any(map(is_alive, facts["pids"])))


async def test_every_kind_of_content_becomes_useful_text(unruly):
    blocks = [
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inline"}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "QUJD", "mimeType": "application/pdf"}},
        {"type": "resource_link", "uri": "https://example.com/c", "name": "c"},
        {"type": "audio", "data": "QUJD", "mimeType": "audio/wav"},
    ]
    text = (await unruly.tool("reply", content=blocks)).text
    assert (
        all(part in text for part in ("inline", "application/pdf, 3 bytes", "example.com/c"))
        and "QUJD" not in text
    )
    assert (await unruly.tool("reply", content=[], structuredContent={"n": 1})).json == {"n": 1}
    failed = await unruly.tool("reply", content=[], structuredContent={"why": "sold out"}, isError=True)
    assert "execution_failed" in failed.text and "sold out" in failed.text


async def test_an_oversized_message_costs_its_own_call(unruly):
    before = (await unruly.tool("facts")).json["pids"]
    burst, other = await asyncio.gather(unruly.tool("burst"), unruly.tool("facts"))
    assert "16 MiB" in burst.text and other.json["pids"] == before


async def test_a_crash_is_an_unknown_outcome_and_the_child_comes_back(serve):
    gateway = await serve(tool_servers=stdio(sys.executable, SDK, "stdio"))
    assert (await gateway.tool("crash")).json["error"]["type"] == "outcome_unknown"

    async def works():
        return (await gateway.tool("add", a=1)).text == "2"

    await eventually(works)


async def test_progress_is_passed_on(serve, started, model):
    server = await started(Program(sys.executable, SDK, "streamable-http", "{port}"))
    gateway = await serve(tool_servers={"it": {"type": "mcp", "url": server.url + "/mcp"}})
    model.says(calls("climb"), "Done.")
    assert '"message":"halfway"' in (await gateway.chat({"x-gateway-trace": "1"}, stream=True)).text


@pytest.mark.parametrize(
    "arguments",
    [["stdio"], ["sse", "{port}"], ["streamable-http", "{port}"], ["streamable-http", "{port}", "stateless"]],
    ids=" ".join,
)
async def test_a_server_on_the_sdk_1_9_works_and_is_not_harmed(serve, started, arguments):
    command = [installed(f"{sys.prefix}/old-mcp/bin/python"), PROGRAMS / "old_mcp_server.py", *arguments]
    servers = stdio(*command)
    if arguments[1:]:
        url = (await started(Program(*command))).url + ("/sse" if "sse" in arguments else "/mcp")
        servers = {"it": {"type": "mcp", "url": url}}
    gateways = [await serve(tool_servers=servers) for _ in range(2)]
    assert [(await gateway.tool("add", a=40, b=2)).text for gateway in gateways * 2] == ["42"] * 4


async def test_a_hung_child_is_replaced_while_calls_keep_coming(serve):
    gateway = await serve(tool_servers=stdio(sys.executable, PROGRAMS / "unruly_mcp.py", timeout=1))
    hung = (await gateway.tool("facts")).json["pids"]
    sent = [asyncio.create_task(gateway.tool("hang"))]

    async def one_has_worked():
        await asyncio.sleep(0.3)
        sent.append(asyncio.create_task(gateway.tool("facts")))
        return any(call.done() and call.result().status == 200 for call in sent)

    await eventually(one_has_worked)
    await asyncio.gather(*sent)
    await eventually(lambda: not any(map(is_alive, hung)))


async def test_a_child_that_is_only_slow_is_kept(serve):
    gateway = await serve(tool_servers=stdio(sys.executable, SDK, "stdio", timeout=1))
    before = (await gateway.tool("pid")).text
    assert [(await gateway.tool("nap")).status for _ in range(3)] == [504] * 3
    assert (await gateway.tool("pid")).text == before


async def test_children_end_with_a_killed_gateway(serve):
    gateway = await serve(GatewayProcess, tool_servers=stdio(sys.executable, PROGRAMS / "unruly_mcp.py"))
    pids = (await gateway.tool("facts")).json["pids"]
    await gateway.kill()
    await eventually(lambda: not any(map(is_alive, pids)))


async def test_a_child_gets_the_proxy_and_the_certificates(serve, monkeypatch):
    variables = {
        "https_proxy": "http://127.0.0.1:9",
        "NO_PROXY": "127.0.0.0/8",
        "NODE_EXTRA_CA_CERTS": "ca.pem",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    gateway = await serve(tool_servers=stdio(sys.executable, PROGRAMS / "unruly_mcp.py"))
    assert variables.items() <= (await gateway.tool("facts")).json["env"].items()


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (["2 orders"], {"orders": ["K7"]}, '\n{"orders":["K7"]}'),
        (['{\n "n": 1\n}'], {"n": 1}, ""),
        (["7"], {"result": 7}, ""),
        (["a", "b"], {"result": ["a", "b"]}, ""),
    ],
)
async def test_the_model_gets_structured_content_that_the_text_lacks(unruly, model, texts, structured, added):
    answer = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": structured}
    model.says(calls("reply", **answer), "Done.")
    await unruly.ask()
    assert model.results == ["\n".join(texts) + added]
    assert (await unruly.tool("reply", **answer)).text == "\n".join(texts)
