"""A stream of server-sent events that begins as late as it can, so that an early error keeps its status."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from gateway.core.tasks import watched
from gateway.server.shared.client_request import ClientRequest

_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class EventStream:
    def __init__(self, client: ClientRequest, keep_alive: Callable[[], bytes]) -> None:
        """`keep_alive` gives what to send when the stream has been silent for too long."""
        self._keep_alive = keep_alive
        self.response = web.StreamResponse(headers=_HEADERS)
        self.begun = False
        self._client = client
        self._writer: AbstractStreamWriter | None = None
        self._longest_silence = client.snapshot.limits.keepalive
        self._loop = asyncio.get_running_loop()
        self._last_write = self._loop.time()
        self._timer = self._loop.call_later(self._longest_silence, self._check_silence)
        self._breaking: asyncio.Task[None] | None = None

    def write(self, data: bytes) -> Awaitable[None]:
        """Waits while the client is slow to read, which holds back that client's upstream alone."""
        self._last_write = self._loop.time()
        return self._writer.write(data) if self._writer else self._begin(data)

    async def end(self, data: bytes) -> None:
        self.close()
        if not self.begun:
            await self._begin(b"")
        await self.response.write_eof(data)

    def close(self) -> None:
        self._timer.cancel()
        if self._breaking is not None:
            self._breaking.cancel()

    async def _begin(self, data: bytes) -> None:
        self.begun = True
        self.response.headers.update(self._client.answer_headers())
        self._writer = await self.response.prepare(self._client.http)
        await self.response.write(data)

    def _check_silence(self) -> None:
        wait = self._last_write + self._longest_silence - self._loop.time()
        if wait <= 0.001:
            wait = self._longest_silence
            if self._breaking is None or self._breaking.done():
                self._breaking = watched(self._break_silence())
        self._timer = self._loop.call_later(wait, self._check_silence)

    async def _break_silence(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self.write(self._keep_alive())
