import asyncio
import json

from tests.support.gateways import GatewayProcess, cli
from tests.support.servers import calls, eventually, free_port


async def test_demo(tmp_path):
    code, output = await cli("demo", cwd=tmp_path)
    assert code == 0 and "stand-in" in output and "<- 309177" in output
    assert output.index('"denied"') < output.index("You: yes") < output.index("<- Refunded 50")
    assert "`eve@drop.example`, which you have not named" in output
    assert "<- Sent to" not in output
    assert list(tmp_path.iterdir()) == []


async def test_init_writes_a_file_that_checks_and_never_overwrites_one(tmp_path):
    assert (await cli("init", cwd=tmp_path))[0] == 0
    code, output = await cli("check", cwd=tmp_path)
    assert code == 0 and ["calculator", "math", "neutral,", "read_only", "allow"] in [
        line.split() for line in output.splitlines()
    ]
    assert (await cli("init", cwd=tmp_path))[0] == 1


async def test_check_names_a_server_that_is_down(tmp_path):
    servers = {"orders": {"type": "http", "url": f"http://127.0.0.1:{free_port()}"}}
    (tmp_path / "gateway.yaml").write_text(json.dumps({"tool_servers": servers}))
    code, output = await cli("check", cwd=tmp_path)
    assert code == 1 and "`orders`" in output and "refused" in output


async def test_call(tmp_path):
    assert await cli("call", "calculator", '{"expression": "6 * 7"}', cwd=tmp_path) == (0, "42\n")
    code, output = await cli("call", "calculator", "{}", cwd=tmp_path)
    assert code == 1 and "invalid_arguments" in output


async def test_ask_shows_each_step(tmp_path, model):
    model.says(calls("calculator", expression="6 * 7"), "It is 42.\x1b[2J")
    code, output = await cli(
        "ask", "6 * 7?", "--model", "model", "--upstream", model.url + "/v1", cwd=tmp_path
    )
    assert code == 0
    assert all(step in output for step in ("-> calculator", "<- 42", "It is 42.\\x1b[2J", "20 tokens"))


async def test_serve_names_a_port_in_use_and_stops_cleanly(serve, tmp_path):
    gateway = await serve(GatewayProcess)
    code, output = await cli("serve", "--listen", f"127.0.0.1:{gateway.port}", cwd=tmp_path)
    assert code == 1 and "in use" in output
    assert await gateway.stop() == 0


async def test_ask_prompts_for_approval(gateway, model, shop):
    model.says(calls("erase", id=1), "Erased.", calls("erase", id=2), "Left alone.")
    for typed in ("y\n", ""):
        code, output = await cli("ask", "Erase", "--model", "model", cwd=gateway.path.parent, typed=typed)
        assert code == 0 and "Your approval is needed" in output
    assert shop.ran == [("erase", {"id": 1})]


async def test_approvals_lists_and_decides_by_the_store_or_by_url(serve, model, shop, tmp_path):
    gateway = await serve(permissions={"rules": [{"tool": "ping", "action": "ask", "approver": "operator"}]})
    model.says(calls("ping"), "Done.")
    asking = asyncio.create_task(gateway.ask())
    (waiting,) = await eventually(gateway.waiting)
    assert f"{waiting['id']}  ping" in (await cli("approvals", cwd=gateway.path.parent))[1]
    command = ["approvals", "approve", waiting["id"], "--url", gateway.url]
    assert (await cli(*command, cwd=tmp_path))[0] == 1
    assert await cli(*command, cwd=tmp_path, GATEWAY_ADMIN_KEY="admin-secret") == (0, "Approved.\n")
    assert (await asking).text == "Done." and shop.names == ["ping"]
