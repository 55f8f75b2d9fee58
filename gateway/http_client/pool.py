"""Connections to one server, each kept with its parser from one request to the next.

aiohttp's connector opens them. Its own pool would make a new parser for every request, and look the server
up twice. This leans on aiohttp's `ResponseHandler`, which is why pyproject.toml holds aiohttp to one minor
version.
"""

import asyncio
from collections import deque

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from gateway.http_client.client import KEEPALIVE, MAX_HEADER_BYTES


class Pool:
    """Opens connections to one server, and keeps the idle ones for `KEEPALIVE` seconds."""

    def __init__(self, session: aiohttp.ClientSession, origin: URL) -> None:
        assert session.connector is not None
        self._loop = asyncio.get_running_loop()
        self._connector = session.connector

        self._timeout = session.timeout
        self._destination = aiohttp.ClientRequest("GET", origin, loop=self._loop)
        self._idle: deque[tuple[float, Connection]] = deque()  # with when each expires, soonest first
        self._timer: asyncio.TimerHandle | None = None

    def reuse(self) -> Connection | None:
        """An idle connection that is still good, if there is one."""
        while self._idle:
            expires, connection = self._idle.pop()
            if expires > self._loop.time() and _can_be_reused(connection):
                return connection
            connection.close()
        return None

    async def connect(self) -> Connection:
        try:
            connection = await self._connector.connect(self._destination, [], self._timeout)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None
        if connection.protocol is not None:
            connection.protocol.set_response_params(read_until_eof=True, max_field_size=MAX_HEADER_BYTES)
        return connection

    def keep(self, connection: Connection) -> None:
        """Take a connection back for reuse. If it can't be reused, as with bytes still to come, close it."""
        if not _can_be_reused(connection):
            connection.close()
            return
        self._idle.append((self._loop.time() + KEEPALIVE, connection))
        if self._timer is None:
            self._timer = self._loop.call_later(KEEPALIVE, self._close_expired)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        while self._idle:
            self._idle.pop()[1].close()

    def _close_expired(self) -> None:
        while self._idle and self._idle[0][0] <= self._loop.time():
            self._idle.popleft()[1].close()
        self._timer = self._loop.call_later(KEEPALIVE, self._close_expired) if self._idle else None


class Loan:
    """One request's use of a connection from the pool.

    Only the first `release` has an effect, since another request may have the connection by the second.
    """

    __slots__ = ("_connection", "_pool")

    def __init__(self, pool: Pool, connection: Connection) -> None:
        self._pool = pool
        self._connection: Connection | None = connection

    def release(self) -> None:
        if (connection := self._connection) is not None:
            self._connection = None
            self._pool.keep(connection)


def _can_be_reused(connection: Connection) -> bool:
    protocol = connection.protocol
    return protocol is not None and protocol.is_connected() and not protocol.should_close
