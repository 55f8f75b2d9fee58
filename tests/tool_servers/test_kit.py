import asyncio
import sys
import threading
from typing import Literal

import aiohttp
import pytest
from pydantic import BaseModel

from tests.support.gateways import cli
from tests.support.processes import PROGRAMS, Program
from tests.support.servers import call, reply
from tool_servers import ToolContext, tool
from tool_servers.kit import ToolCrashed

KIT = str(PROGRAMS / "kit_tools.py")


class Parcel(BaseModel):
    grams: int


async def test_schemas_come_from_hints_and_docstrings():
    @tool(read_only=True)
    def ship(parcel: Parcel, context: ToolContext, speed: Literal["slow", "fast"] = "slow") -> Parcel:
        """Ship a parcel.

        Args:
            speed: How fast.
        """
        return Parcel(grams=parcel.grams + 1)

    entry = ship.describe()
    assert (entry["description"], entry["parameters"]["required"]) == ("Ship a parcel.", ["parcel"])
    assert list(entry["parameters"]["properties"]) == ["parcel", "speed"]
    assert entry["parameters"]["properties"]["speed"]["description"] == "How fast."
    assert entry["output_schema"]["required"] == ["grams"]
    assert await ship.run({"parcel": {"grams": 1}}, ToolContext()) == {"grams": 2}


async def test_sync_functions_run_off_the_event_loop():
    meeting = threading.Barrier(2, timeout=10)

    @tool
    def meet() -> int:
        return meeting.wait()

    assert set(await asyncio.gather(meet.run({}, ToolContext()), meet.run({}, ToolContext()))) == {0, 1}


async def test_an_exit_is_only_a_failed_call():
    @tool
    def leave() -> None:
        sys.exit(3)

    with pytest.raises(ToolCrashed, match="SystemExit"):
        await leave.run({}, ToolContext())


@pytest.mark.parametrize("alone", [False, True], ids=["inside", "alone"])
async def test_state_passes_from_call_to_call_unless_one_fails(serve, started, model, alone):
    server = {"type": "python", "module": KIT}
    if alone:
        host = await started(Program(sys.executable, "-m", "tool_servers", KIT, "--listen", ":{port}"))
        server = {"type": "http", "url": host.url}
    model.says(reply(call("count"), call("count", fail=True), call("count")), "Done.")
    await (await serve(tool_servers={"kit": server})).ask()
    assert model.results[::2] == ["1", "2"]


async def test_the_host_wants_its_token_and_no_browser(started):
    command = ["-m", "tool_servers", "calculator", "--listen", ":{port}", "--token", "sesame"]
    host = await started(Program(sys.executable, *command))
    token = {"Authorization": "Bearer sesame"}
    for headers, status in [({}, 401), (token, 200), (token | {"Origin": "https://example.com"}, 403)]:
        async with aiohttp.request("GET", host.url + "/tools", headers=headers) as response:
            assert response.status == status


async def test_check_names_the_line_of_a_broken_module(tmp_path):
    (tmp_path / "ours.py").write_text("import json\nundefined\n")
    (tmp_path / "gateway.yaml").write_text("tool_servers: {ours: {type: python, module: ./ours.py}}")
    code, output = await cli("check", cwd=tmp_path)
    assert code == 1 and "ours.py:2" in output and "NameError" in output


async def test_a_tool_whose_own_task_is_cancelled_has_failed():
    @tool
    async def fetch():
        helper = asyncio.create_task(asyncio.sleep(9))
        helper.cancel()
        await helper

    with pytest.raises(ToolCrashed, match="CancelledError"):
        await fetch.run({}, ToolContext())


async def test_a_call_that_gets_no_thread_is_known_not_to_have_run(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("tool_servers.kit.MAX_THREADS", 1)
    source = "import time\nfrom tool_servers import tool\n\n@tool\ndef stick() -> None:\n    time.sleep(30)\n"
    (tmp_path / "sticky.py").write_text(source)
    gateway = await serve(
        tool_servers={"it": {"type": "python", "module": str(tmp_path / "sticky.py"), "timeout": 0.4}}
    )
    assert [(await gateway.tool("stick")).json["error"]["type"] for _ in range(2)] == [
        "timeout",
        "unavailable",
    ]
