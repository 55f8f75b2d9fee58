"""One gateway process, from its settings to a listening socket and back."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import socket
import time
from dataclasses import dataclass, field
from functools import partial
from mmap import mmap
from typing import Self

from aiohttp import web

from gateway.app import probes
from gateway.app.admin_key import announce_spare_key
from gateway.app.reloading import ConfigSource
from gateway.app.snapshots import SnapshotBuilder
from gateway.app.upgrades import TRY_EVERY, Upgrades
from gateway.app.wiring import make_store, watching
from gateway.config import Settings
from gateway.config.credentials import credentials_in
from gateway.config.differences import differences
from gateway.config.fields import Address
from gateway.core.audit.changes import record_reload
from gateway.core.audit.pins import KEEP_UP_EVERY, Pins
from gateway.core.calls.deferred import SWEEP_EVERY, DeferredCalls
from gateway.core.errors import SetupError
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import StoreDown
from gateway.core.run.agents import REFRESH_EVERY, Agents
from gateway.core.tasks import Tasks
from gateway.core.usage.ledger import FLUSH_EVERY, Ledger
from gateway.server.admin import routes as admin
from gateway.server.files import routes as files
from gateway.server.mcp import routes as mcp
from gateway.server.runs import routes as api
from gateway.server.runs import stored_histories as histories
from gateway.server.shared.connection import ClientConnection
from gateway.server.shared.gate import guarded, make_app
from gateway.server.shared.rates import RateLimiter
from gateway.server.shared.service import Service
from gateway.server.shared.worker_signals import WorkerSignals, new_shared_memory
from gateway.server.sign_in import routes as sign_in
from gateway.telemetry.lag import measure_lag
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

GRACE = 30.0


@dataclass(frozen=True)
class Replica:
    """What the workers of one `serve` share."""

    source: ConfigSource = field(default_factory=ConfigSource)
    via: str = field(default_factory=lambda: f"1.1 tool-gateway-{secrets.token_hex(6)}")
    spare_admin_key: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    is_for_one_command: bool = False  # it will soon be gone, so it starts no deferred call
    demo_questions: tuple[str, ...] = ()
    signal_memory: mmap = field(default_factory=new_shared_memory)


def bind(address: Address) -> socket.socket:
    """Bound but not yet listening, so that a port in use is found before any tool server starts."""
    try:
        family, kind, _, _, where = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(where)
    except OSError as error:
        raise SetupError(
            f"Can't listen on {address}: {error.strerror}. Choose another with --listen."
        ) from None
    return listener


class Gateway:
    """Serves within `async with`. Leaving the block lets the runs under way finish."""

    def __init__(self, settings: Settings, listener: socket.socket, run_log: Log, replica: Replica) -> None:
        self._settings = settings
        self._listener = listener
        self._replica = replica
        self._stack = contextlib.AsyncExitStack()
        run_log.redactor.learn(credentials_in(settings))  # before the store is opened, which may log
        self._log = run_log
        self._metrics = Metrics()
        self._journals = Journals(make_store(settings.store), settings.limits.retention)
        self._agents = Agents(self._journals)
        self._ledger = Ledger(self._journals)
        self._pins = Pins(self._journals)
        self._snapshots = SnapshotBuilder(
            self._journals, self._agents, self._pins, run_log.redactor, self._metrics.attempted
        )
        self._upgrades = Upgrades(self._journals, self._snapshots.in_force)
        self._reloading = asyncio.Lock()
        self._changes_made = itertools.count()
        self._chores = Tasks()

    async def __aenter__(self) -> Self:
        replica = self._replica
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._journals.close)
            await self._journals.start()
            stack.push_async_callback(self._ledger.flush)
            stack.push_async_callback(self._snapshots.close)
            watch = stack.enter_context(watching(self._metrics, self._log, self._ledger))
            signals = WorkerSignals(
                replica.signal_memory, {"file": self._reload_if_good, "agents": self._refresh_agents}
            )
            deferred = DeferredCalls(self._journals, self._snapshots.in_force, partial(watch, "deferred", {}))
            self.service = Service(
                self._snapshots.in_force,
                self._journals,
                self._agents,
                self._ledger,
                self._pins,
                RateLimiter(self._journals.store),
                signals,
                watch,
                self._reload_all,
                replica.via,
                None if replica.is_for_one_command else deferred,
                replica.demo_questions,
            )
            await self._refresh_agents()
            await self._adopt(self._settings)
            await self._upgrades.before_serving()
            await self._listen(stack)
            stack.push_async_callback(self._chores.close)
            self._chores.spawn(measure_lag(self._metrics.loop_lag.observe))
            self._chores.repeat(self._refresh_agents, REFRESH_EVERY)
            self._chores.repeat(self._snapshots.keep_up, KEEP_UP_EVERY)
            self._chores.repeat(lambda: asyncio.shield(self._ledger.flush()), FLUSH_EVERY)
            if not replica.is_for_one_command:
                self._chores.repeat(deferred.sweep, SWEEP_EVERY)
                self._chores.repeat(self._upgrades.the_rest, TRY_EVERY, at_once=True)
                self._chores.repeat(self._sweep_deleted_responses, histories.SWEEP_EVERY, at_once=True)
            self._chores.spawn(replica.source.watch(self.reload_soon))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def reload_soon(self) -> None:
        self._chores.spawn(self._reload_if_good())

    async def _listen(self, stack: contextlib.AsyncExitStack) -> None:
        service, loop = self.service, asyncio.get_running_loop()
        others = guarded(service, [*admin.routes(service), *sign_in.routes(service), *files.routes(service)])
        others += guarded(service, probes.routes(service, self._metrics), waits_for_a_reload=False)
        self.app = make_app(service, [*api.routes(service), *mcp.routes(service), *others])
        runner = web.AppRunner(self.app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        assert runner.server is not None
        stack.push_async_callback(runner.cleanup)
        options = {"access_log": None, "max_field_size": 32 * 1024}  # a token may list hundreds of groups
        connect = partial(ClientConnection, runner.server, loop=loop, **options)  # type: ignore[arg-type]
        server = await loop.create_server(connect, sock=self._listener, backlog=4096)
        stack.push_async_callback(self._drain, server)

    async def _reload_if_good(self) -> None:
        with contextlib.suppress(SetupError):
            await self._reload()

    async def _refresh_agents(self) -> None:
        with contextlib.suppress(StoreDown):
            await self._agents.refresh()

    async def _sweep_deleted_responses(self) -> None:
        """A value that only a deleted response seems to hold may be held by one that is not yet listed."""
        if await self._upgrades.list_old_runs():
            await histories.Histories(self._journals).sweep()

    async def _reload_all(self) -> None:
        await self._reload()
        self.service.signals.post("file")

    async def _reload(self) -> None:
        async with self._reloading:
            before = self._settings
            try:
                await self._adopt(await asyncio.to_thread(self._replica.source.read_again, before))
            except SetupError as error:
                log.error("The configuration was not reloaded: %s", error)
                self._metrics.reload_failures.inc()
                raise
            if change := differences(before, self._settings, self._log.redactor):
                await record_reload(self._journals, change, self._replica.via, next(self._changes_made))
        log.info("The configuration was reloaded")

    async def _adopt(self, settings: Settings) -> None:
        admin_key = settings.admin_key or self._replica.spare_admin_key
        await self._snapshots.adopt(settings, admin_key)
        if self._settings.admin_key and not settings.admin_key:
            announce_spare_key(admin_key, "/console", settings, on_terminal=self._log.is_terminal)
        self._settings, self._log.patterns = settings, [rule.pattern for rule in settings.redact]

    async def _drain(self, server: asyncio.Server) -> None:
        """aiohttp's own shutdown would stop reading from clients, and so miss a body or a hang-up."""
        server.close()
        traffic = self.service.traffic
        traffic.is_draining = True
        deadline = time.monotonic() + GRACE
        while (traffic.in_flight or self._journals.work.is_busy) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
