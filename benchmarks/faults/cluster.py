"""Two replicas behind a balancer that loses connections, and two Redis servers behind one name."""

import asyncio
import contextlib
import random
import shutil
import tempfile

from redis.asyncio import Redis

from benchmarks.harness import free_port, gateway, running
from tests.support.forwarder import Forwarder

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


class Cluster:
    """Its programs end with `stack`."""

    def __init__(self, stack, backend_url, **sections):
        self.ports = {name: free_port() for name in ("primary", "standby", "a", "b")}
        self.balancer = Balancer([self.ports["a"], self.ports["b"]])
        self._store_name = Forwarder(self.ports["primary"])
        self._folder = stack.enter_context(tempfile.TemporaryDirectory())
        self._lives = {name: stack.enter_context(contextlib.ExitStack()) for name in self.ports}
        self._backend_url, self._sections = backend_url, sections

    async def start(self):
        await self.balancer.start()
        await self._store_name.start()
        for name in self.ports:
            await self.kill_and_start(name)

    async def kill_and_start(self, name):
        self._lives[name].close()  # with SIGKILL
        program = self._replica(name) if name in ("a", "b") else self._redis(name)
        await asyncio.to_thread(self._lives[name].enter_context, program)

    async def fail_over(self):
        """As a managed service does: the old primary keeps its connections, and refuses their writes."""
        async with Redis(host="127.0.0.1", port=self.ports["primary"]) as primary:
            while (await primary.info("replication")).get("slave0", {}).get("state") != "online":  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await primary.execute_command("FAILOVER")
        self._store_name.target = self.ports["standby"]

    def _replica(self, name):
        store = f"redis://127.0.0.1:{self._store_name.port}"
        return gateway(self._backend_url, port=self.ports[name], store=store, **self._sections)

    def _redis(self, name):
        flags = ["--bind", "127.0.0.1", "--port", "{port}", "--dir", self._folder, "--save", ""]
        flags += ["--dbfilename", f"{name}.rdb", "--appendonly", "yes", "--appendfilename", f"{name}.aof"]
        if name == "standby":
            flags += ["--replicaof", "127.0.0.1", self.ports["primary"]]
        server = shutil.which("valkey-server") or "redis-server"
        return running(server, *flags, core=1, port=self.ports[name])
