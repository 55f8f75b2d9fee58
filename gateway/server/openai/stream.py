"""A stream of server-sent events that begins as late as it can, so that an early error keeps its status."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Any

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from gateway.core.jsontext import dumps
from gateway.core.tasks import watched
from gateway.server.openai.client_request import RUN_ID, ClientRequest

_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_LINE_SEPARATORS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def frame(value: Any) -> bytes:
    return b"data: %b\n\n" % escaped(value)


def escaped(value: Any) -> bytes:
    data = dumps(value)
    if not data.isascii():
        for separator, escape in _LINE_SEPARATORS:  # some clients' line readers would cut the JSON there
            data = data.replace(separator, escape)
    return data


class EventStream:
    def __init__(self, client: ClientRequest) -> None:
        self.response = web.StreamResponse(headers=_HEADERS)
        self.begun = False
        self._client = client
        self._writer: AbstractStreamWriter | None = None
        self._keepalive = client.snapshot.limits.keepalive
        self._loop = asyncio.get_running_loop()
        self._last_write = self._loop.time()
        self._timer = self._loop.call_later(self._keepalive, self._check_silence)
        self._comment: asyncio.Task[None] | None = None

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
        if self._comment is not None:
            self._comment.cancel()

    async def _begin(self, data: bytes) -> None:
        self.begun = True
        self.response.headers[RUN_ID] = self._client.run_id
        self._writer = await self.response.prepare(self._client.http)
        await self.response.write(data)

    def _check_silence(self) -> None:
        wait = self._last_write + self._keepalive - self._loop.time()
        if wait <= 0.001:
            wait = self._keepalive
            if self._comment is None or self._comment.done():
                self._comment = watched(self._send_comment())
        self._timer = self._loop.call_later(wait, self._check_silence)

    async def _send_comment(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self.write(b": keep-alive\n\n")
