"""One gateway process, from its settings to a listening socket and back."""

import asyncio
import contextlib
import logging
import socket
import time
from functools import partial
from typing import Self

from aiohttp import web

from gateway.app import probes
from gateway.app.configuration import REFRESH_EVERY, Configurator
from gateway.app.copying import refuse_half_restored
from gateway.app.erasure import Eraser
from gateway.app.replica import Replica
from gateway.app.snapshots import SnapshotBuilder
from gateway.app.upgrades import TRY_EVERY, Upgrades
from gateway.app.wiring import make_store, watching
from gateway.config import Settings
from gateway.config.credentials import credentials_in
from gateway.config.fields import Address
from gateway.core.audit.pins import KEEP_UP_EVERY, Pins
from gateway.core.calls.deferred import SWEEP_EVERY, DeferredCalls
from gateway.core.calls.loose_ends import LooseEnds
from gateway.core.errors import SetupError
from gateway.core.journal.journals import Journals
from gateway.core.tasks import Tasks
from gateway.core.usage.ledger import FLUSH_EVERY, Ledger
from gateway.core.usage.reports import Reports
from gateway.core.usage.sums import ADD_UP_EVERY
from gateway.server.admin import routes as admin
from gateway.server.files import routes as files
from gateway.server.mcp import routes as mcp
from gateway.server.runs import routes as api
from gateway.server.runs import stored_histories as histories
from gateway.server.shared.connection import ClientConnection
from gateway.server.shared.gate import guarded, make_app
from gateway.server.shared.rates import RateLimiter
from gateway.server.shared.service import Service
from gateway.server.shared.worker_signals import WorkerSignals
from gateway.server.sign_in import routes as sign_in
from gateway.telemetry.lag import measure_lag
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

GRACE = 30.0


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
        run_log.lines.on_drop = self._metrics.log_lines_dropped.inc
        self._journals = Journals(make_store(settings.store), settings.limits.retention)
        self._ledger = Ledger(self._journals)
        self._pins = Pins(self._journals)
        self._snapshots = SnapshotBuilder(
            self._journals, self._pins, run_log.redactor, self._metrics.attempted
        )
        self._upgrades = Upgrades(self._journals, self._snapshots.in_force)
        self._configuration = Configurator(replica, self._snapshots, self._journals, run_log, self._metrics)
        self._chores = Tasks()

    async def __aenter__(self) -> Self:
        replica, configuration = self._replica, self._configuration
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._journals.close)
            await self._journals.start()
            await refuse_half_restored(self._journals)
            stack.push_async_callback(self._ledger.close)
            stack.push_async_callback(self._snapshots.close)
            watch = stack.enter_context(watching(self._metrics, self._log, self._ledger))
            signals = WorkerSignals(
                replica.signal_memory,
                {"file": configuration.reload_if_good, "stored": configuration.refresh_if_up},
            )
            unattended = partial(watch, "deferred", {})
            deferred = DeferredCalls(
                self._journals, self._snapshots.in_force, unattended, configuration.refresh
            )
            self.service = Service(
                snapshot=self._snapshots.in_force,
                journals=self._journals,
                ledger=self._ledger,
                reports=Reports(self._ledger),
                pins=self._pins,
                rates=RateLimiter(self._journals.store),
                signals=signals,
                watch=watch,
                configuration=configuration,
                erase=Eraser(self._journals, self._ledger, self._upgrades, self._snapshots.in_force).erase,
                via=replica.via,
                deferred_calls=None if replica.is_for_one_command else deferred,
                demo_questions=replica.demo_questions,
            )
            await configuration.adopt(self._settings)
            await self._upgrades.before_serving()
            await self._listen(stack)
            stack.push_async_callback(self._chores.close)
            self._start_chores()
            if not replica.is_for_one_command:
                self._start_looking_after_the_store(deferred, LooseEnds(self._journals, unattended))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def reload_soon(self) -> None:
        self._chores.spawn(self._configuration.reload_if_good())

    def _start_chores(self) -> None:
        self._chores.spawn(measure_lag(self._metrics.loop_lag.observe))
        self._chores.spawn(self._replica.source.watch(self.reload_soon))
        self._chores.repeat(self._configuration.refresh_if_up, REFRESH_EVERY)
        self._chores.repeat(self._snapshots.keep_up, KEEP_UP_EVERY)
        self._chores.repeat(lambda: asyncio.shield(self._ledger.flush()), FLUSH_EVERY)

    def _start_looking_after_the_store(self, deferred: DeferredCalls, loose_ends: LooseEnds) -> None:
        self._journals.keep_pruning()
        self._chores.repeat(deferred.sweep, SWEEP_EVERY)
        self._chores.repeat(loose_ends.sweep, SWEEP_EVERY)
        self._chores.repeat(self._upgrades.the_rest, TRY_EVERY, at_once=True)
        self._chores.repeat(self._sweep_deleted_responses, histories.SWEEP_EVERY, at_once=True)
        self._chores.repeat(self._ledger.sums.add_up_past_days, ADD_UP_EVERY)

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

    async def _sweep_deleted_responses(self) -> None:
        """A value that only a deleted response seems to hold may be held by one that is not yet listed."""
        if await self._upgrades.list_old_runs():
            await histories.Histories(self._journals).sweep()

    async def _drain(self, server: asyncio.Server) -> None:
        """aiohttp's own shutdown would stop reading from clients, and so miss a body or a hang-up."""
        server.close()
        traffic = self.service.traffic
        self._journals.begin_shutdown()
        deadline = time.monotonic() + GRACE
        while (traffic.in_flight or self._journals.work.is_busy) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
