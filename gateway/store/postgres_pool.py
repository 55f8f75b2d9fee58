"""The connections to PostgreSQL, and what becomes of them when the server fails.

No statement is prepared by name and no setting outlasts its transaction, so PgBouncer may stand in between.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool

from gateway.core.errors import SetupError
from gateway.core.journal.store import StoreDown, newer_format
from gateway.core.tasks import Tasks
from gateway.store import postgres_format as tables

TIMEOUT = 3.0
_CONNECTIONS = 10
_DEFAULTS = {"connect_timeout": 2, "application_name": "tool-gateway", "tcp_user_timeout": 10_000}
_MISTAKES = ("authentication failed", "does not exist", "no pg_hba.conf entry", "permission denied")

Rows = list[tuple[Any, ...]]


class Connections:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its words may quote the password
            raise SetupError("`store` is not a PostgreSQL URL that can be used; check its options.") from None
        self._options: dict[str, Any] = {**_DEFAULTS, **given, "autocommit": True, "prepare_threshold": None}
        self._pool: AsyncConnectionPool | None = None
        self._frozen: AsyncConnection | None = None
        self._opening = asyncio.Lock()
        self._silent_until = 0.0
        self._work = Tasks()

    async def inspect(self, query: str) -> Rows:
        """Ask on a connection of its own, which makes no tables. Raises SetupError or StoreDown."""
        with _while_starting():
            async with await AsyncConnection.connect(**self._options) as connection:
                await _check_isolation(connection)
                await _has_tables(connection)
                return await _rows(connection, query)

    async def open(self) -> AsyncConnectionPool:
        """Raises SetupError if this server can never be used, and StoreDown if it may be later."""
        async with self._opening:
            if self._pool is None:
                self._raise_if_silent()
                with _while_starting():
                    await self._make_tables()
                pool = AsyncConnectionPool(
                    kwargs=self._options, min_size=1, max_size=_CONNECTIONS, timeout=TIMEOUT, open=False
                )
                await pool.open()
                self._pool = pool
            return self._pool

    async def freeze(self) -> None:
        """From now on every query is part of one transaction, which sees no later change."""
        with _while_starting():
            self._frozen = await AsyncConnection.connect(**self._options)
            await self._frozen.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if not await _has_tables(self._frozen):
                raise SetupError("No gateway has used this store yet.")

    async def ask(self, query: str, values: Sequence[object] = (), seconds: float = TIMEOUT) -> Rows:
        """One round trip. It goes on if the caller is cancelled, which would otherwise cost a connection."""
        self._raise_if_silent()
        asking = self._work.spawn(self._ask(query, values))
        if not (await asyncio.wait([asking], timeout=None if self._frozen else seconds))[0]:
            asking.cancel()
            self._silent_until = time.monotonic() + TIMEOUT
            self._start_afresh(self._pool)
            raise StoreDown("it gave no answer in time")
        if isinstance(answer := asking.result(), StoreDown):
            raise answer
        return answer

    async def close(self) -> None:
        self._start_afresh(self._pool)
        await self._work.close(grace=1)
        if self._frozen is not None:
            await self._frozen.close()

    async def _ask(self, query: str, values: Sequence[object]) -> Rows | StoreDown:
        pool = self._pool
        try:
            if self._frozen is not None:
                return await _rows(self._frozen, query, values)
            pool = pool or await self.open()
            async with pool.connection() as connection:
                return await _rows(connection, query, values)
        except StoreDown as down:
            return down
        except (psycopg.Error, SetupError) as error:
            if not isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                self._start_afresh(pool)
            return StoreDown(_cause(error))

    def _raise_if_silent(self) -> None:
        """After a time-out, others fail at once for a while, so that plain chat is not held up."""
        if time.monotonic() < self._silent_until:
            raise StoreDown("it gave no answer in time")

    def _start_afresh(self, failed: AsyncConnectionPool | None) -> None:
        """After a failover the name leads to another server, and open connections still to the old one."""
        if failed is not None and failed is self._pool:
            self._pool = None
            self._work.spawn(failed.close(timeout=0.5))

    async def _make_tables(self) -> None:
        async with await AsyncConnection.connect(**self._options) as connection, connection.transaction():
            if await _rows(connection, "SELECT 1 WHERE pg_is_in_recovery()"):
                raise StoreDown("it is a standby, which takes no writes")
            await _check_isolation(connection)
            await connection.execute(tables.TAKE_TURNS)
            if not await _has_tables(connection):
                await connection.execute(tables.TABLES + tables.COMMIT_FUNCTION)


async def _check_isolation(connection: AsyncConnection) -> None:
    if await _rows(connection, f"SELECT 1 WHERE {tables.SEES_THE_PAST}"):
        remedy = "ALTER ROLE name SET default_transaction_isolation = 'read committed'"
        raise SetupError(f"At the store's level of isolation a call could run twice. Run: {remedy}")


async def _has_tables(connection: AsyncConnection) -> bool:
    """Raises SetupError if a newer release has made them."""
    listed = "SELECT 1 FROM pg_tables WHERE tablename = 'gateway_format' AND schemaname = current_schema()"
    if not await _rows(connection, listed):
        return False
    ((stored,),) = await _rows(connection, "SELECT number FROM gateway_format")
    if stored > tables.FORMAT:
        raise newer_format("The store", stored, tables.FORMAT)
    return True


async def _rows(connection: AsyncConnection, query: str, values: Sequence[object] = ()) -> Rows:
    return await (await connection.execute(query.encode(), values, binary=True)).fetchall()


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextlib.contextmanager
def _while_starting() -> Iterator[None]:
    """A refused connection comes with no code, so only the driver's words tell a mistake from an outage."""
    try:
        yield
    except psycopg.Error as error:
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            remedy = "Make the gateway's user the owner of its database."
            raise SetupError(f"The store can't be used: {_cause(error)}. {remedy}") from None
        if any(words in _cause(error) for words in _MISTAKES):
            raise SetupError(f"The store can't be used: {_cause(error)}") from None
        raise StoreDown(_cause(error)) from None
