"""MCP clients' settings load as they are saved."""

import json

import pytest

from gateway.config import load
from gateway.core.errors import SetupError
from tests.support.gateways import cli

VS_CODE = """\ufeff{
\t// Ours, from https://example.com
\t"inputs": [{"id": "wiki-token", "type": "promptString"}, {"id": "level", "default": "debug"}],
\t"servers": {
\t\t"wiki": {"type": "http", "url": "https://wiki.example.com/mcp", /* the team's */
\t\t\t"headers": {"Authorization": "Bearer ${input:wiki-token}"}},
\t\t"files": {"command": "npx", "args": ["${workspaceFolder}", "${input:level}", 1.10,], "envFile": ".env"},
\t\t"old": {"disabled": true, "env": {"KEY": "${input:unset}"}},
\t},
}"""
CODEX = """
model = "gpt-5"

[mcp_servers.wiki]
url = "https://wiki.example.com/mcp"
bearer_token_env_var = "WIKI_TOKEN"
enabled_tools = ["read", "write"]
disabled_tools = ["write"]
tool_timeout_sec = 90

[mcp_servers.files]
command = "npx"
args = ["${LEVEL:=1}"]
env_vars = [{name = "WIKI_TOKEN"}]

[mcp_servers.old]
enabled = false
"""


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", "hush")

    def save(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
        return path

    return save


@pytest.mark.parametrize("is_listed", [False, True])
def test_vs_codes_file(saved, tmp_path, is_listed):
    saved(".env", "export A='b c'\n")
    path = saved(".vscode/mcp.json", VS_CODE)
    wiki, files = load(
        saved("g.yaml", "mcp_files: [.vscode/mcp.json]") if is_listed else path
    ).servers.values()
    assert wiki.headers == {"Authorization": "Bearer hush"}
    assert (files.args, files.env, files.cwd) == ((str(tmp_path), "debug", "1.10"), {"A": "b c"}, tmp_path)


def test_codexs_file(saved):
    wiki, files = load(saved("config.toml", CODEX)).servers.values()
    assert (wiki.headers, wiki.timeout) == ({"Authorization": "Bearer hush"}, 90)
    assert (wiki.include, wiki.exclude, files.env) == (("read", "write"), ("write",), {"WIKI_TOKEN": "hush"})


@pytest.mark.parametrize(
    ("lists", "include", "exclude"),
    [
        ({"autoApprove": ["a"], "trustedTools": ["a"]}, ("*",), ()),
        ({"tools": ["a"]}, ("a",), ()),
        ({"tools": []}, (), ()),
        ({"tools": True, "allowlist": [{"name": "a"}], "deny": ["b"]}, ("a",), ("b",)),
        ({"tools": "all", "filter": {"includeTools": ["a"]}}, ("a",), ()),
        ({"options": {"toolFilter": {"enabled": True, "denyList": "a, b"}}}, ("*",), ("a", "b")),
        ({"tools": "*", "allowedTools": ["a"]}, ("a",), ()),
        ({"tools": ["a", "b"], "includeTools": ["b", "c"]}, ("b",), ()),
        ({"tools": {"a": False, "b": {"enabled": False}, "c": True}}, ("*",), ("a", "b")),
        ({"excludeTools": ["a"], "disabledTools": ["b"]}, ("*",), ("a", "b")),
        ({"tool_configuration": {"allowed_tools": ["a"]}}, ("a",), ()),
        ({"toolFilter": {"allow": ["a"], "block": ["b"]}}, ("a",), ("b",)),
    ],
)
def test_every_list_of_tools_holds(saved, lists, include, exclude):
    server = load(
        saved("mcp.json", {"theme": "dark", "mcpServers": {"m": {"command": "x", **lists}}})
    ).servers["m"]
    assert (server.include, server.exclude) == (include, exclude)


def test_lists_for_the_whole_file_hold(saved):
    servers = {name: {"command": "x"} for name in "abc"}
    settings = {
        "mcpServers": servers,
        "mcp": {"allowed": ["a", "b"], "excluded": ["b"]},
        "excludeTools": ["erase", "a__wipe"],
        "permissions": {"deny": ["Read", "mcp__a__drop", "mcp__ab"]},
    }
    saved("s.json", settings)
    servers = load(saved("g.yaml", "mcp_files: [s.json]")).servers
    assert {name: one.exclude for name, one in servers.items()} == {"a": ("erase", "wipe", "drop")}


@pytest.mark.parametrize(
    ("settings", "exclude"),
    [
        ({"permissions": {"deny": ["mcp__*", "mcp__other*"]}}, ("*",)),
        ({"permissions": {"deny": ["mcp__*__drop", "mcp__my_db__wipe"]}}, ("drop", "wipe")),
        ({"disabledTools": ["drop"]}, ("drop",)),
        (
            {
                "agent": {
                    "default_profile": "p",
                    "profiles": {"p": {"context_servers": {"my.db": {"tools": {"drop": False}}}}},
                }
            },
            ("drop",),
        ),
        ({"disabledMcpjsonServers": ["my.db"]}, None),
        ({"allowMCPServers": []}, None),
        ({"mcpServers": {"my.db": {"command": "x", "isActive": False}}}, None),
    ],
)
def test_each_clients_way_to_switch_off_holds(saved, settings, exclude):
    saved("s.json", {"mcpServers": {"my.db": {"command": "x"}}} | settings)
    servers = load(saved("g.yaml", "mcp_files: [s.json]")).servers
    assert [server.exclude for server in servers.values()] == ([exclude] if exclude else [])


def zeds_profile(tools, **more):
    profile = {"context_servers": {"m": {"tools": tools}}} | more
    return {"agent": {"default_profile": "p", "profiles": {"p": profile}}}


@pytest.mark.parametrize(("tools", "include"), [({"read": True, "drop": False}, ("read",)), ({}, ())])
def test_a_profile_that_enables_nothing_by_default_is_an_allow_list(saved, tools, include):
    profile = zeds_profile(tools, enable_all_context_servers=False)
    saved("s.json", {"context_servers": {"m": {"command": "x"}}} | profile)
    assert load(saved("g.yaml", "mcp_files: [s.json]")).servers["m"].include == include


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"disabledMcpServers": True}, "`disabledMcpServers` must be a list"),
        ({"mcp": {"allowed": "memory"}}, "`mcp.allowed` must be a list"),
        (zeds_profile(["drop"]), "tools` must be a mapping"),
    ],
)
def test_a_switch_that_cannot_be_read_is_an_error(saved, settings, problem):
    saved("s.json", {"mcpServers": {"m": {"command": "x"}}} | settings)
    with pytest.raises(SetupError, match=problem):
        load(saved("g.yaml", "mcp_files: [s.json]"))


def test_what_else_an_editor_has_saved_is_no_obstacle(saved):
    text = r"""{"editor.fontSize": 12, "editor.fontSize": 14, "history": ["\ud83d", "RAW"],
        "[python]": {}, "[python]": {}, "EMOJI": 1, "mcp": {
        "inputs": [{"id": "level", "default": "\ud83d\ude00\\ud83d"}],
        "servers": {"m": {"command": "x", "args": ["${input:level}"], "env": {"UNSET": null}}}}}"""
    text = text.replace("RAW", "\x7f\x92").replace("EMOJI", r"\ud83d\ude00" * 110)
    server = load(saved("settings.json", text)).servers["m"]
    assert (server.args, server.env) == (("😀\\ud83d",), {})


def test_zeds_file(saved):
    entry = {"command": {"path": "npx", "args": ["a"]}}
    server = load(saved("s.json", {"agent": {}, "context_servers": {"m": entry}})).servers["m"]
    assert (server.command, server.args) == ("npx", ("a",))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "m.json",
            '{"servers": {"m":\n{"command": "x", "safeTools": ["a"]}}}',
            "m.json:2: `servers.m.safeTools` looks",
        ),
        ("m.json", '{"servers": {"m": {"command": "${input:my-key}"}}}', "reads the variable MY_KEY"),
        ("m.json", '{"mcpServers": {}, "permisions": {"default": "deny"}}', "`permisions` is an unknown key"),
        ("m.json", '{/* a\nb */ "servers": {"m":\n{}}}', "m.json:2: `servers.m` needs either"),
        ("m.json", '{\n// Ours.\n"servers": {},\n"a": 1\n"b": 2}', "m.json:5: this is not valid JSON"),
        ("m.json", "servers:\n  m: {}\n\tn: {}", "m.json:3: this is not valid YAML"),
        pytest.param(
            "m.json", '{"a": ' + "9" * 5000 + '\n"b": 2}', "m.json:2: this is not valid JSON", id="long"
        ),
        ("m.json", '{"mcpServers": {}, "rules": []}', "`rules` is an unknown key"),
        ("m.json", '{"servers": {}, "api_keys": []}', "list it under `mcp_files`"),
        ("m.json", '{"mcp": {"m": {"command": ["x"]}}}', "`mcp` is an unknown key"),
        ("g.yaml", "servers: {m: {command: x}}", "`servers` is an unknown key"),
        ("g.yaml", "mcp_files: [g.yaml]", "names a file that has no section of MCP servers"),
        ("g.yaml", "mcp_files: [g.yaml]\nmcpServers: {m: {command: x}}", "that name is taken"),
        ("c.toml", "[mcp_servers.m]\nurl = 7", "c.toml: `mcp_servers.m.url` must be a URL"),
        ("c.toml", "[mcp_servers", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(saved, name, text, message):
    with pytest.raises(SetupError) as caught:
        load(saved(name, text))
    assert message in str(caught.value)


async def test_a_shells_spellings_are_filled_in_or_warned_of(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    entry = {"command": "true --to ~/notes", "env": {"A": "$WIKI_TOKEN", "B": "$NOT_SET", "C": "pa$$word"}}
    server = load(path := saved("mcp.json", {"mcpServers": {"m": entry}})).servers["m"]
    assert (server.command, server.args) == ("true", ("--to", "/home/ann/notes"))
    assert server.env == {"A": "hush", "B": "$NOT_SET", "C": "pa$$word"}
    _, output = await cli("check", "--config", str(path), cwd=tmp_path)
    assert output.count("`$NAME`") == 1 and "`B` has" in output
