"""What is particular to PostgreSQL: starting together, mistakes in its URL, restarts and a failover."""

import asyncio
import re

import pytest

from gateway.app.wiring import make_store
from gateway.core.errors import SetupError
from tests.support.forwarder import Forwarder
from tests.support.gateways import rules
from tests.support.postgres import PASSWORD, Postgres
from tests.support.servers import eventually


async def test_replicas_that_start_together_make_the_tables_once(new_store):
    url = await new_store("postgres")
    stores = [make_store(url) for _ in range(6)]
    assert await asyncio.gather(*(store.open() for store in stores)) == [None] * 6
    await asyncio.gather(*(store.close() for store in stores))


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [(PASSWORD, "wrong-password", "authentication failed"), ("/test_", "/no_", "does not exist")],
)
async def test_a_mistake_in_the_url_stops_the_start_and_names_no_password(new_store, right, wrong, cause):
    store = make_store((await new_store("postgres")).replace(right, wrong))
    with pytest.raises(SetupError, match=cause) as raised:
        await store.open()
    assert not re.search(f"{PASSWORD}|wrong-password", str(raised.value))


async def test_a_newer_format_is_refused(postgres):
    store = make_store(postgres.url(database := postgres.new_database()))
    await store.open()
    await store.close()
    postgres.execute("UPDATE gateway_format SET number = 99", database)
    with pytest.raises(SetupError, match="format 99"):
        await make_store(postgres.url(database)).open()


async def test_a_level_of_isolation_that_would_grant_a_claim_twice_is_refused(postgres):
    store = make_store(postgres.url(database := postgres.new_database()))
    postgres.execute(f"ALTER DATABASE {database} SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(SetupError, match="read committed"):
        await store.open()


async def test_a_claim_outlasts_a_crash_and_a_failover_behind_one_name(serve, started, shop):
    once = rules(once=[{"tool": "refund", "per": "args.amount"}])
    with Postgres() as primary, Postgres(standby_of=primary) as standby:
        primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.execute("SELECT pg_reload_conf()")
        name = await started(Forwarder(primary.port))
        gateway = await serve(store=primary.url(port=name.port), permissions=once)
        assert (await gateway.tool("refund", amount=1)).status == 200

        primary.crash()
        assert (await gateway.tool("refund", amount=2)).status == 503
        await asyncio.to_thread(primary.start)
        await eventually(gateway.is_ready)
        assert [(await gateway.tool("refund", amount=n)).status for n in (1, 2)] == [403, 200]

        primary.crash()
        standby.execute("SELECT pg_promote()")
        name.target = standby.port
        await eventually(gateway.is_ready)
        assert [(await gateway.tool("refund", amount=n)).status for n in (2, 3)] == [403, 200]
        await gateway.stop()
    assert [arguments["amount"] for _, arguments in shop.ran] == [1, 2, 3]
