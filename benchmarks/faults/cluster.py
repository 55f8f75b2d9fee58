"""Two replicas behind a balancer that loses connections, and two database servers behind one name."""

import asyncio
import contextlib
import random
import shutil
import tempfile

from redis.asyncio import Redis

from benchmarks.harness import free_port, gateway, running
from tests.support.forwarder import Forwarder
from tests.support.postgres import Postgres

LOSING = 0.1  # of connections, each within half a second
dice = random.Random(3)


class Balancer(Forwarder):
    def __init__(self, ports):
        self._ports = ports

    @property
    def target(self):
        return dice.choice(self._ports)

    async def connect(self, reader, writer):
        if dice.random() < LOSING:
            asyncio.get_running_loop().call_later(dice.random() / 2, writer.transport.abort)
        await super().connect(reader, writer)


class PostgresPair:
    """A primary, and a standby that has each commit before it counts."""

    def __init__(self, stack):
        self._primary = stack.enter_context(Postgres())
        self._standby = stack.enter_context(Postgres(standby_of=self._primary))
        self._primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self._primary.execute("SELECT pg_reload_conf()")
        self.name = Forwarder(self._primary.port)

    @property
    def url(self):
        return self._primary.url(port=self.name.port)

    async def restart(self):
        await asyncio.to_thread(self._primary.crash)
        await asyncio.to_thread(self._primary.start)

    async def fail_over(self):
        await asyncio.to_thread(self._primary.crash)
        await asyncio.to_thread(self._standby.execute, "SELECT pg_promote()")
        self.name.target = self._standby.port


class RedisPair:
    def __init__(self, stack):
        self._ports = {name: free_port() for name in ("primary", "standby")}
        self._folder = stack.enter_context(tempfile.TemporaryDirectory())
        self._primary = stack.enter_context(contextlib.ExitStack())
        self._primary.enter_context(self._server("primary"))
        stack.enter_context(self._server("standby", "--replicaof", "127.0.0.1", self._ports["primary"]))
        self.name = Forwarder(self._ports["primary"])

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.name.port}"

    async def restart(self):
        self._primary.close()  # with SIGKILL
        await asyncio.to_thread(self._primary.enter_context, self._server("primary"))

    async def fail_over(self):
        """As a managed service does: the old primary keeps its connections, and refuses their writes."""
        async with Redis(host="127.0.0.1", port=self._ports["primary"]) as primary:
            while (await primary.info("replication")).get("slave0", {}).get("state") != "online":  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await primary.execute_command("FAILOVER")
        self.name.target = self._ports["standby"]

    def _server(self, name, *more):
        flags = ["--bind", "127.0.0.1", "--port", "{port}", "--dir", self._folder, "--save", ""]
        flags += ["--dbfilename", f"{name}.rdb", "--appendonly", "yes", "--appendfilename", f"{name}.aof"]
        return running(
            shutil.which("valkey-server") or "redis-server", *flags, *more, core=1, port=self._ports[name]
        )


STORES = {"postgres": PostgresPair, "redis": RedisPair}


class Cluster:
    """Its programs end with `stack`."""

    def __init__(self, stack, kind, backend_url, **sections):
        self.ports = {name: free_port() for name in "ab"}
        self.balancer = Balancer(list(self.ports.values()))
        self.database = STORES[kind](stack)
        self._lives = {name: stack.enter_context(contextlib.ExitStack()) for name in self.ports}
        self._backend_url, self._sections = backend_url, sections

    async def start(self):
        await self.balancer.start()
        await self.database.name.start()
        for name in self.ports:
            await self.kill_and_start(name)

    async def kill_and_start(self, name):
        self._lives[name].close()  # with SIGKILL
        replica = gateway(self._backend_url, port=self.ports[name], store=self.database.url, **self._sections)
        await asyncio.to_thread(self._lives[name].enter_context, replica)
