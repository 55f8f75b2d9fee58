import asyncio
import json
import re
import signal
import sys
from pathlib import Path

from tests.support.gateways import GatewayProcess, rule, rules
from tests.support.processes import PROGRAMS, is_alive
from tests.support.servers import Shop, calls, eventually, listed

NO_PING = {"permissions": rules(rule("deny", "ping"))}


async def lacks_ping(gateway):
    return "ping" not in await gateway.tool_names()


async def test_a_swapped_link_reloads_as_kubernetes_does_it(gateway):
    folder = gateway.path.parent
    for name, more in (("old", {}), ("new", NO_PING)):
        (folder / name).mkdir()
        (folder / name / "gateway.yaml").write_text(json.dumps(json.loads(gateway.path.read_text()) | more))
    (folder / "..data").symlink_to("old")
    gateway.path.unlink()
    gateway.path.symlink_to("..data/gateway.yaml")
    (folder / "..next").symlink_to("new")
    (folder / "..next").replace(folder / "..data")
    await eventually(lambda: lacks_ping(gateway))


async def test_a_bad_or_emptied_file_changes_nothing(serve):
    gateway = await serve(**NO_PING)
    for text, cause in [
        ("permisions: {}", "`permissions`"),
        ("", "is empty"),
        ("# Soon.", "is empty"),
        ("store: ~nobody-at-all/x", "no user"),
        ("keys: [{key:hush}]", 'after `key:`"'),
        ("upstreams: {a: {base_url: 'https://a', ca_file: no}}", "PEM"),
    ]:
        gateway.path.write_text(text)
        refused = await gateway.admin("POST", "/admin/reload")
        assert refused.status == 400 and cause in refused.text and await lacks_ping(gateway)


async def test_only_changed_servers_are_restarted(serve):
    server = {"type": "mcp", "command": sys.executable, "args": [str(PROGRAMS / "unruly_mcp.py")]}
    gateway = await serve(tool_servers={"kept": server, "gone": server | {"prefix": "gone_"}})
    kept, gone = [(await gateway.tool(name)).json["pids"] for name in ("facts", "gone_facts")]
    gateway.write(gateway.config | {"tool_servers": {"kept": server}})
    await gateway.admin("POST", "/admin/reload")
    await eventually(lambda: not any(map(is_alive, gone)))
    assert (await gateway.tool("facts")).json["pids"] == kept
    assert 'server_up{server="gone"}' not in (await gateway.http("GET", "/metrics")).text


async def test_a_run_keeps_what_it_began_with(gateway, model, shop):
    model.says(calls("hold"), calls("ping"), "Done.")
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: shop.ran)
    gateway.write({"admin_key": "admin-secret", "upstreams": {"other": {"base_url": shop.url}}})
    await gateway.admin("POST", "/admin/reload")
    assert await gateway.tool_names() == []
    await asyncio.sleep(0.3)
    shop.release.set()
    assert (await asking).text == "Done." and model.outcomes == ["ok", "ok"]


async def test_but_an_approved_call_meets_the_newest_rules(serve, model, shop):
    gateway = await serve(permissions=rules(rule("ask", "ping", approver="operator")))
    model.says(calls("ping"), "Done.")
    asking = asyncio.create_task(gateway.ask())
    (waiting,) = await eventually(gateway.waiting)
    gateway.write(gateway.config | NO_PING)
    await gateway.admin("POST", "/admin/reload")
    await gateway.decide(waiting)
    await asking
    assert (shop.ran, model.outcomes) == ([], ["denied"])


async def test_a_server_that_is_down_at_start_up_keeps_its_tools_and_names(serve, started, shop):
    first = await started(Shop([listed("ping")]))
    gateway = await serve(
        tool_servers={name: {"type": "http", "url": one.url} for name, one in (("a", first), ("b", shop))}
    )
    await gateway.stop()
    await first.stop()
    await gateway.start()
    assert (await gateway.tool("ping")).json["error"]["type"] == "unavailable" and shop.ran == []


async def test_signals_and_the_made_up_admin_key(serve, model, shop):
    gateway = await serve(GatewayProcess, admin_key=None)
    made_up = await eventually(lambda: re.search(r'its admin key is in ([^"]+)', gateway.log))
    gateway.process.send_signal(signal.SIGHUP)
    await eventually(lambda: "was reloaded" in gateway.log)
    assert (
        await gateway.admin("GET", "/admin/servers", key=Path(made_up[1]).read_text().strip())
    ).status == 200

    model.says(calls("hold"), "Done.")
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: shop.ran)
    gateway.process.terminate()
    await asyncio.sleep(0.3)
    shop.release.set()
    assert (await asking).text == "Done." and await gateway.process.wait() == 0


async def test_above_the_limit_of_runs_the_answer_is_503_at_once(serve, shop):
    gateway = await serve(limits={"max_runs_in_flight": 1})
    holding = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: shop.ran)
    refused = await gateway.chat()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    shop.release.set()
    assert [(await holding).status, (await gateway.tool("ping")).status] == [200, 200]


async def test_an_edit_that_is_undone_right_after_a_reload_is_undone_in_the_gateway(serve):
    gateway = await serve(permissions={"default": "deny"})
    as_it_was = gateway.config
    await gateway.reload(permissions={"default": "allow"})
    gateway.write(as_it_was)

    async def denies():
        return (await gateway.tool("ping")).status in (403, 404)

    await eventually(denies)
