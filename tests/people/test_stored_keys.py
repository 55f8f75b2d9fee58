"""Keys that are made, changed, rotated and revoked through the admin API."""

import sys
import time

import pytest

from tests.support.gateways import cli, rule, rules, user
from tests.support.people import as_user, key
from tests.support.processes import PROGRAMS, redis
from tests.support.servers import calls, eventually


@pytest.fixture
async def gateway(serve):
    return await serve(keys=[key()])


async def new_key(gateway, name="payroll", **settings):
    answer = await gateway.admin("POST", "/admin/keys", {"name": name, **settings})
    assert answer.status == 201, answer.text
    return answer.json["key"]


async def status(gateway, secret):
    return (await gateway.http("GET", "/v1/tools", headers=as_user(secret=secret))).status


async def test_a_key_reaches_other_replicas_and_its_secret_is_nowhere_else(serve, store):
    first, second = [await serve(require_keys=True, store=store) for _ in range(2)]
    secret = await new_key(first, allowed_tools=["ping"])

    async def has_status(expected):
        return await status(second, secret) == expected

    await eventually(lambda: has_status(200))
    assert await second.tool_names(as_user(secret=secret)) == ["ping"]
    (listed,) = (await second.admin("GET", "/admin/keys")).json["data"]
    assert (listed["name"], listed["source"]) == ("payroll", "store")
    assert listed["last_used"] == pytest.approx(time.time(), abs=60)
    await second.admin("PUT", "/admin/keys/payroll", listed | {"allowed_tools": ["hold"]})
    assert await second.tool_names(as_user(secret=secret)) == ["hold"]
    assert secret not in str([page async for page in first.service.journals.store.scan("")])

    await first.admin("DELETE", "/admin/keys/payroll")
    await eventually(lambda: has_status(401))
    assert (await second.http("GET", "/v1/tools")).status == 401
    trail = await first.admin("GET", "/admin/runs")
    assert [run["change"]["action"] for run in trail.json["data"]] == ["revoked", "changed", "created"]
    assert secret not in trail.text


async def test_a_rotation_keeps_conversations_and_the_old_secret_for_its_grace(gateway, model, skip_ahead):
    old = await new_key(gateway)
    model.says(calls("lookup", order="A7"), "Found.", "Still here.")
    history = [user(), (await gateway.ask(client=gateway.client.with_options(api_key=old))).message, user()]
    new = (await gateway.admin("POST", "/admin/keys/payroll/rotate")).json["key"]
    assert [await status(gateway, secret) for secret in (old, new)] == [200, 200]
    skip_ahead(3601)
    assert [await status(gateway, secret) for secret in (old, new)] == [401, 200]
    await gateway.ask(*history, client=gateway.client.with_options(api_key=new))
    assert model.outcomes == ["ok"]


async def test_a_key_expires(gateway, skip_ahead):
    secret = await new_key(gateway, expires=time.time() + 100)
    assert await status(gateway, secret) == 200
    skip_ahead(101)
    assert await status(gateway, secret) == 401


async def test_a_new_key_inherits_no_memory_quota_or_approval_from_its_namesake(serve, model, shop):
    gateway = await serve(
        require_keys=True, permissions=rules(rule("ask", "ping", approver="operator", wait=False))
    )
    settings = {"quotas": [{"per": "key", "every": "month", "requests": 1}]}
    old = gateway.client.with_options(api_key=await new_key(gateway, **settings))
    model.says(calls("ping"), "It waits.", "What call?")
    history = [user(), (await gateway.ask(client=old)).message, user()]
    await gateway.admin("DELETE", "/admin/keys/payroll")
    new = gateway.client.with_options(api_key=await new_key(gateway, **settings))
    await gateway.ask(*history, client=new)
    assert model.results == []
    await gateway.decide((await gateway.waiting())[0])
    await gateway.records(("ping", "done", "denied"))
    assert shop.ran == []


async def test_a_stored_key_never_shares_the_only_file_keys_mcp_session(serve):
    child = {"type": "mcp", "command": sys.executable, "args": [str(PROGRAMS / "own_child.py"), "child"]}
    gateway = await serve(keys=[key(user_header=None)], tool_servers={"child": child})
    (tool, *_) = await gateway.tool_names(as_user())

    async def session_of(secret):
        return (await gateway.http("POST", f"/v1/tools/{tool}", {}, as_user(secret=secret))).text

    sessions = {await session_of("client-secret")}
    for _ in range(2):
        sessions.add(await session_of(await new_key(gateway)))
        await gateway.admin("DELETE", "/admin/keys/payroll")
    assert len(sessions) == 3


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"name": "app"}, 409),
        ({"name": "admin"}, 409),
        ({"name": "mine", "key": "my-own-secret"}, 400),
        ({"name": "a/b"}, 400),
        ({"name": "x", "alowed_tools": []}, 400),
        ({"name": "x", "expires": "soon"}, 400),
    ],
)
async def test_a_key_that_would_be_unsafe_or_is_misspelt_is_refused(gateway, body, expected):
    assert (await gateway.admin("POST", "/admin/keys", body)).status == expected


async def test_an_open_gateway_stores_no_key(serve):
    assert (await (await serve()).admin("POST", "/admin/keys", {"name": "payroll"})).status == 409


async def test_a_file_that_takes_a_stored_keys_name_is_bad(gateway):
    secret = await new_key(gateway)
    gateway.write(gateway.config | {"keys": [key(name="payroll")]})
    assert "a stored key's name" in (await gateway.admin("POST", "/admin/reload")).text
    assert "a stored key's name" in (await cli("check", cwd=gateway.path.parent))[1]
    assert await status(gateway, secret) == 200


async def test_a_stored_key_works_through_a_short_outage_and_not_a_long_one(
    serve, started, tmp_path, monkeypatch
):
    server = await started(redis(tmp_path))
    gateway = await serve(require_keys=True, store=f"redis://127.0.0.1:{server.port}")
    secret = await new_key(gateway)
    await server.stop()
    await gateway.service.configuration.refresh_if_up()
    assert await status(gateway, secret) == 200
    monkeypatch.setattr("gateway.app.snapshots._KEYS_TRUSTED_FOR", 0)
    await gateway.service.configuration.refresh_if_up()
    assert await status(gateway, secret) == 503


async def test_a_secret_is_read_from_its_file_at_each_reload(serve, tmp_path):
    (file := tmp_path / "secret").write_bytes(b"\xef\xbb\xbffirst-secret\r\n")
    gateway = await serve(folder=tmp_path, keys=[key(key="${file:secret}")])
    assert await status(gateway, "first-secret") == 200
    file.write_text("second-secret")
    await gateway.reload()
    assert [await status(gateway, secret) for secret in ("first-secret", "second-secret")] == [401, 200]
    file.write_text("")
    assert "is empty" in (await gateway.admin("POST", "/admin/reload")).text
