"""Serving until a signal says to stop."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import socket
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from gateway.app.admin_key import announce_spare_key
from gateway.app.gateway import Gateway, bind
from gateway.app.reloading import ConfigSource
from gateway.app.replica import Replica
from gateway.app.workers import SIGNALS, Workers
from gateway.config import Settings
from gateway.config.fields import Address
from gateway.telemetry.log import Log

log = logging.getLogger(__name__)


T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)


def serve_until_stopped(source: ConfigSource, workers: int) -> None:
    settings, run_log = source.read(), Log()
    run_log.install()
    # A stream takes two descriptors, and 1,024 is a common start.
    with contextlib.suppress(OSError, ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    replica = Replica(source)
    with bind(settings.listen) as listener:

        def work(settings: Settings, lifeline: int | None = None, first: bool = True) -> None:
            greet = partial(_greet, settings, listener, replica, run_log) if first else lambda: None
            run(serve_until_signalled(Gateway(settings, listener, run_log, replica), lifeline, greet))

        if workers > 1:
            Workers(source, settings, listener, work).serve(workers)
        else:
            work(settings)


async def serve_until_signalled(gateway: Gateway, lifeline: int | None, greet: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in SIGNALS:
        loop.add_signal_handler(number, signals.put_nowait, number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    def orphaned(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        signals.put_nowait(signal.SIGTERM)

    if lifeline is not None:
        loop.add_reader(lifeline, orphaned, lifeline)
    async with gateway:
        _tune_memory()
        greet()
        while await signals.get() == signal.SIGHUP:
            gateway.reload_soon()


def _tune_memory() -> None:
    gc.freeze()  # what start-up made lives for good, so the collector need not look at it again
    # glibc maps each large block afresh until it has seen a larger one freed: 7% of a long request.
    bytes(4 << 20)


def _greet(settings: Settings, listener: socket.socket, replica: Replica, run_log: Log) -> None:
    host = "127.0.0.1" if settings.listen.host in ("0.0.0.0", "::") else settings.listen.host
    url = f"http://{Address(host, listener.getsockname()[1])}"
    if settings.admin_key:
        log.info("The console is at %s/console", url)
    else:
        announce_spare_key(
            replica.spare_admin_key, f"{url}/console", settings, on_terminal=run_log.is_terminal
        )
