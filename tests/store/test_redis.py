import asyncio
import re
import shutil

import pytest
import trustme
from redis.asyncio import Redis

from gateway.core.errors import SetupError
from gateway.core.journal.store import Change, Mark, StoreDown
from gateway.store.redis import RedisStore
from tests.support.forwarder import Forwarder
from tests.support.gateways import cli, user
from tests.support.processes import ROOT, redis
from tests.support.servers import call, calls, eventually, free_port, reply


async def test_tls_and_a_password(serve, started, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        "own.pem",
        "--tls-key-file",
        "own.pem",
        "--tls-auth-clients",
        "no",
    ]
    await started(redis(tmp_path, *tls, "--requirepass", "p@ss-secret"))
    url, trust = f"rediss://:p%40ss-secret@127.0.0.1:{port}/0", f"?ssl_ca_certs={tmp_path}/ca.pem"
    assert (await (await serve(store=url + trust)).tool("ping")).status == 200
    assert not await (await serve(store=url)).is_ready()
    with pytest.raises(SetupError, match="password"):
        await serve(store=url.replace("p%40ss", "wrong") + trust)


async def test_a_newer_format_and_a_missing_admin_key_are_refused(serve, started, tmp_path):
    url = f"redis://127.0.0.1:{(await started(redis(tmp_path))).port}"
    async with Redis.from_url(url) as client:
        await client.set("tg:format", 99)
    for sections, message in [({}, "format 99"), ({"admin_key": None}, "admin_key")]:
        with pytest.raises(SetupError, match=message):
            await serve(store=url, **sections)


async def test_a_result_outlasts_an_outage_and_reaches_another_replica(serve, started, model, shop, tmp_path):
    server = await started(redis(tmp_path))
    first, second = [await serve(store=f"redis://127.0.0.1:{server.port}") for _ in range(2)]
    model.says(calls("hold"), reply(call("ping"), call("lookup", order="7")), "Partly.", "Bye.")
    asking = asyncio.create_task(first.ask())
    await eventually(lambda: shop.ran)
    await server.stop()
    shop.release.set()
    answer = await asking
    assert model.outcomes == ["ok", "unavailable", "ok"] and not await first.is_ready()

    await server.start()
    for replica in (first, second):
        await eventually(replica.is_ready)
    await second.ask(user(), answer.message, user())
    assert model.outcomes == ["ok", "unavailable", "ok"]


async def test_a_store_that_comes_back_empty_is_usable_again(serve, started, model, shop, tmp_path):
    server = await started(redis(tmp_path))
    gateway = await serve(store=f"redis://127.0.0.1:{server.port}")
    model.says(calls("hold"), calls("ping"), "Partly.")
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: shop.ran)
    await server.stop()
    shutil.rmtree(tmp_path / "appendonlydir")
    await server.start()
    shop.release.set()
    await asking
    await eventually(gateway.is_ready)
    assert model.outcomes == ["ok", "unavailable"] and (await gateway.tool("ping")).status == 200


async def test_a_failover_behind_one_name_is_followed(serve, started, tmp_path_factory):
    old, new = [await started(redis(tmp_path_factory.mktemp("redis"))) for _ in range(2)]
    name = await started(Forwarder(old.port))
    gateway = await serve(store=f"redis://127.0.0.1:{name.port}")
    await asyncio.gather(*(gateway.tool("ping") for _ in range(20)))
    name.target = new.port
    async with Redis(port=old.port) as client:
        await client.execute_command("REPLICAOF", "127.0.0.1", new.port)
    await eventually(gateway.is_ready)
    assert {answer.status for answer in await asyncio.gather(*(gateway.tool("ping") for _ in range(20)))} == {
        200
    }


async def test_a_full_server_is_pruned(started, tmp_path):
    port = (await started(redis(tmp_path, "--maxmemory", "3mb"))).port
    filling, later = (RedisStore(f"redis://127.0.0.1:{port}") for _ in range(2))
    for run in range(20):
        await filling.commit(Change(f"run_{run}", 0, bytes(50_000)))
    async with Redis(port=port) as client:
        await client.config_set("maxmemory", (await client.info())["used_memory"] - 400_000)
    with pytest.raises(StoreDown):
        await later.commit(Change("run_new", 0, b"[]"))
    await later.prune("run_a")
    await later.commit(Change("run_new", 0, b"[]"))
    assert await later.runs("z", 10) == ["run_new"]
    await asyncio.gather(filling.close(), later.close())


async def test_serve_and_check_warn_of_eviction_and_check_needs_the_server(serve, started, tmp_path, caplog):
    server = await started(redis(tmp_path, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"))
    gateway = await serve(store=f"redis://127.0.0.1:{server.port}")
    assert caplog.text.count("evicts") == 1
    code, said = await cli("check", cwd=gateway.path.parent)
    assert code == 0 and "evicts" in said
    await server.stop()
    code, said = await cli("check", cwd=gateway.path.parent)
    assert code == 1 and "the store can't be reached" in said


async def test_the_documented_acl_is_enough(serve, started, model, tmp_path):
    (acl,) = re.findall(r"ACL SETUSER (.*?)\n```", (ROOT / "docs/reference/store.md").read_text(), re.DOTALL)
    server = await started(redis(tmp_path))
    async with Redis(port=server.port) as client:
        await client.execute_command("ACL", "SETUSER", *acl.split())
        gateway = await serve(
            store=f"redis://gateway:PASSWORD@127.0.0.1:{server.port}/1",
            keys=[{"name": "app", "key": "client-secret", "requests_per_minute": 99}],
        )
        model.says(calls("ping"), "Done.")
        assert (await gateway.ask()).text == "Done." and await gateway.calls_on_record()
        store = gateway.service.journals.store
        await store.commit(Change(marks=[Mark("many", str(field), "", 0.001) for field in range(200)]))
        await asyncio.gather(
            store.lookup(["many"]), store.runs_after("", 1), store.prune("z"), store.inspect()
        )
        assert await client.acl_log() == []
