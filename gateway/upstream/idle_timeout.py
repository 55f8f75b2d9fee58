"""Time-outs that suit long streams: only silence counts, and only while we are the ones waiting."""

import asyncio
from collections.abc import Awaitable, Coroutine
from inspect import CORO_SUSPENDED, getcoroutinestate
from typing import Any

from aiohttp import StreamReader

# Comments show that the upstream is alive, not that it is getting anywhere.
_COMMENTS_BUY = 5


class IdleTimeout:
    """One lazy timer for a whole stream: a timer for each read would cost as much as the read."""

    def __init__(self, reader: StreamReader, timeout: float) -> None:
        self._reader = reader
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._waiting_since = self._stalled_since = self._loop.time()
        self._reading: Coroutine[Any, Any, bytes] | None = None
        self._timer = self._loop.call_later(timeout, self._check)

    def read(self, *, progressed: bool) -> Awaitable[bytes]:
        """The next piece, or TimeoutError. `progressed`: the last piece held an event."""
        self._waiting_since = now = self._loop.time()
        if progressed:
            self._stalled_since = now
        elif now - self._stalled_since > self._timeout * _COMMENTS_BUY:
            raise TimeoutError
        self._reading = self._reader.readany()
        return self._reading

    def close(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        is_waiting = self._reading is not None and getcoroutinestate(self._reading) == CORO_SUSPENDED
        waited = self._loop.time() - self._waiting_since if is_waiting else 0.0
        if waited >= self._timeout:
            self._reader.set_exception(TimeoutError())
        else:
            self._timer = self._loop.call_later(self._timeout - waited + 0.001, self._check)
