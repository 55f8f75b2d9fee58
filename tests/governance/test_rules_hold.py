"""Ways around a rule that are closed, and the honest calls that still pass."""

import json
import os

import pytest

from tests.support.gateways import cli, rule, rules
from tests.support.servers import Shop, eventually, listed, shape

MATH = {"math": {"type": "builtin", "name": "calculator"}}
ADDRESS = shape(to="string")


@pytest.mark.parametrize(
    ("schema", "arguments", "when", "status"),
    [
        (ADDRESS, {"to": "ann", "bcc": "eve"}, "args.to != 'ann'", 422),
        (
            shape(all={"type": "array", "items": ADDRESS}),
            {"all": [{"bcc": "eve"}]},
            "size(args.all) > 1",
            422,
        ),
        (ADDRESS | {"additionalProperties": True}, {"to": "ann", "bcc": "eve"}, "args.to != 'ann'", 200),
        (shape(to="string", more="object"), {"to": "ann", "more": {"a": 1}}, "args.to != 'ann'", 200),
        (ADDRESS, {"to": "ann", "bcc": "eve"}, "key == 'kiosk'", 200),
    ],
    ids=["undeclared", "deep down", "the schema takes more", "a free object", "no rule reads args"],
)
async def test_an_undeclared_argument_cannot_slip_past_a_rule(serve, shop, schema, arguments, when, status):
    shop.tools = [listed("send", schema)]
    gateway = await serve(permissions=rules(rule("deny", "send", when)))
    assert (await gateway.tool("send", **arguments)).status == status


async def test_an_allow_rule_by_name_waits_until_every_earlier_server_has_been_listed(serve, started, shop):
    sandbox = await started(Shop([]))
    await sandbox.stop()
    servers = {"sandbox": {"type": "http", "url": sandbox.url}, "live": {"type": "http", "url": shop.url}}
    allowed = rules(rule("allow", "ping"), rule("allow", "live/lookup"), default="deny")
    gateway = await serve(tool_servers=servers, permissions=allowed)
    assert await gateway.tool_names() == ["lookup"]
    await sandbox.start()

    async def offers_ping():
        return "ping" in await gateway.tool_names()

    await eventually(offers_ping)


@pytest.mark.parametrize(
    ("permissions", "flags", "code"),
    [
        (rules(rule("deny", "calculater")), [], 1),
        ({"once": [{"tool": "calculater", "per": "tool"}]}, [], 1),
        (rules(rule("deny", "abacus_*"), rule("allow", "abacus")), [], 0),
        (rules(rule("deny", "abacus_*")), ["--strict"], 1),
        (rules(rule("deny", "calculator", "key == 'kiosk'")), ["--strict"], 0),
    ],
)
async def test_check_fails_for_a_restriction_that_names_no_tool(tmp_path, permissions, flags, code):
    (tmp_path / "gateway.yaml").write_text(json.dumps({"tool_servers": MATH, "permissions": permissions}))
    assert (await cli("check", *flags, cwd=tmp_path))[0] == code


async def test_the_file_tools_cannot_reach_the_gateways_own_files(serve, tmp_path):
    (tmp_path / "secrets.env").write_text("TOKEN=hush")
    (tmp_path / "mcp.json").write_text(
        json.dumps({"servers": {"s": {"command": "true", "envFile": "secrets.env"}}})
    )
    (tmp_path / "shortcut").symlink_to("gateway.yaml")
    files = {"files": {"type": "builtin", "name": "filesystem", "root": "/"}}
    waived = rules(rule("allow", "files/*", confirm=False))
    gateway = await serve(folder=tmp_path, tool_servers=files, permissions=waived, mcp_files=["mcp.json"])
    os.link(tmp_path / "gateway.yaml", tmp_path / "twin")
    names = ["gateway.yaml", "shortcut", "twin", "mcp.json", "secrets.env", "/proc/self/environ"]
    for path in (
        str(tmp_path / name) for name in [*names, ".tool-gateway/state.db", ".tool-gateway/state.db-wal"]
    ):
        assert "protected" in (await gateway.tool("read_file", path=path)).text
        assert "protected" in (await gateway.tool("write_file", path=path, content="{}")).text
    assert (await gateway.tool("write_file", path=str(tmp_path / "notes.txt"), content="mine")).status == 200
