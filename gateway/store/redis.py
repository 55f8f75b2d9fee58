"""The store that replicas share: one Redis or Valkey server, which must persist and must not evict.

    tg:format     the format's number
    tg:runs       every run's id, in a sorted set
    tg:run:ID     a list of its batches
    tg:mark:KEY   a hash; each value is its expiry in milliseconds, a colon, and the text
    tg:count:KEY  a counter
    tg:piece:KEY  a piece. These take memory, so none is kept for more than a day.

Earlier formats have the same keys, and their journals' entries are upgraded as they are read, so the
migration only raises the number. Expiry goes by the server's clock, so replicas need not agree on the time.
"""

import asyncio
import contextlib
import itertools
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, OutOfMemoryError, RedisError, ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError

from gateway.core.errors import SetupError
from gateway.core.journal import marks
from gateway.core.journal.store import (
    Change,
    ClaimHeld,
    Conflict,
    Count,
    Found,
    LimitReached,
    Mark,
    Piece,
    StoreDown,
    newer_format,
    patience_for,
)
from gateway.store import redis_scripts as scripts

log = logging.getLogger(__name__)

FORMAT = 3
TIMEOUT = 2.0
_CONNECTIONS = 64
_PRUNE_STEP = 500
_KEYS_A_SCAN, _MARKS_A_PAGE = 1000, 200
_LONGEST_FOR_A_PIECE = 86400.0


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            pool = BlockingConnectionPool.from_url(
                "redis" + url.removeprefix("valkey") if url.startswith("valkey") else url,
                max_connections=_CONNECTIONS,
                timeout=TIMEOUT,
                socket_timeout=None,  # each operation has a limit of its own
                socket_connect_timeout=TIMEOUT,
                retry=Retry(NoBackoff(), 0),  # a write that may have been made is the journal's to sort out
            )
            pool.connection_class(**pool.connection_kwargs)  # which checks the URL's options
        except (TypeError, ValueError, RedisError):
            raise SetupError(
                "`store` is not a Redis URL that can be used; check its port and options."
            ) from None
        self._pool, self._redis = pool, Redis.from_pool(pool)
        self._commit, self._lookup = (
            self._redis.register_script(scripts.PRELUDE + script)
            for script in (scripts.COMMIT, scripts.LOOKUP)
        )
        self._read, self._count, self._prune, self._piece, self._pick = map(
            self._redis.register_script,
            (scripts.READ, scripts.COUNT, scripts.PRUNE, scripts.PIECE, scripts.PICK),
        )
        self._knows_the_server = False
        self._warnings: list[str] = []
        self._silent_until = 0.0

    async def open(self) -> None:
        async with _while_starting():
            await self._meet_the_server()

    async def freeze(self) -> None:
        await self.inspect()
        self._knows_the_server = True  # so that a backup before an upgrade leaves the format's number alone
        async for leases in self.scan(marks.lease_key("")):
            if any(lease.field == marks.BEAT_FIELD for lease in leases):
                raise SetupError(
                    "Redis gives no consistent copy while it is in use. Stop the gateways first."
                )

    async def inspect(self) -> list[str]:
        async with _while_starting():
            _check_format(int(await self._redis.get("tg:format") or 0))
            return await self._unsafe_settings()

    async def close(self) -> None:
        await self._redis.aclose()

    async def commit(self, change: Change) -> None:
        kinds = change.claims, change.marks, change.counts, change.expected
        keys: list[str] = []
        values: list[Any] = [change.run or "", change.version, change.batch]
        values += itertools.accumulate(map(len, kinds))
        for item in itertools.chain[Mark | Count](*kinds):
            keys.append(f"tg:mark:{item.key}")
            if isinstance(item, Count):
                values += _for_the_script(item.field, item.amount, item.seconds, item.limit)
            else:
                values += _for_the_script(item.field, item.value, item.seconds)
        for piece in change.pieces:
            keys.append(f"tg:piece:{piece.key}")
            values += _for_the_script("", piece.content, min(piece.seconds, _LONGEST_FOR_A_PIECE))
        keys += (f"tg:run:{run}" for run in change.removed_runs)
        refusal = await self._ask(self._commit, keys, values, seconds=TIMEOUT + patience_for(change))
        if isinstance(refusal, int):
            raise LimitReached(refusal)
        if refusal:
            raise ClaimHeld if refusal == b"taken" else Conflict

    async def lookup(self, keys: Sequence[str]) -> Found:
        found = await self._ask(self._lookup, [f"tg:mark:{key}" for key in keys])
        return {
            key: {field.decode(): value.decode() for field, value in zip(flat[::2], flat[1::2], strict=True)}
            for key, flat in zip(keys, found, strict=True)
            if flat
        }

    async def pick(self, places: Sequence[tuple[str, str]]) -> list[Mark]:
        keys, fields = [f"tg:mark:{key}" for key, _ in places], [field for _, field in places]
        stored = zip(places, await self._ask(self._pick, keys, fields), strict=True)
        return await self._live((*place, text) for place, text in stored if text is not None)

    def scan(self, prefix: str, *, exactly: bool = False) -> AsyncIterator[list[Mark]]:
        return self._scan_hash(f"tg:mark:{prefix}".encode()) if exactly else self._scan_keys(prefix)

    async def _scan_keys(self, prefix: str) -> AsyncIterator[list[Mark]]:
        pattern, cursor = "tg:mark:" + re.sub(r"[*?\[\]\\]", r"\\\g<0>", prefix) + "*", 0
        while True:
            cursor, names = await self._ask(self._redis.scan, cursor, pattern, _KEYS_A_SCAN)
            for name in names:
                async for page in self._scan_hash(name):
                    yield page
            if not cursor:
                return

    async def _scan_hash(self, name: bytes) -> AsyncIterator[list[Mark]]:
        key, cursor = name.decode().removeprefix("tg:mark:"), 0
        while True:
            cursor, stored = await self._ask(self._redis.hscan, name, cursor, None, _MARKS_A_PAGE)
            yield await self._live((key, field.decode(), text) for field, text in stored.items())
            if not cursor:
                return

    async def _live(self, stored: Iterable[tuple[str, str, bytes]]) -> list[Mark]:
        """The marks that have not expired, from each one's key, field and stored text."""
        seconds, microseconds = await self._ask(self._redis.time)
        live = []
        for key, field, text in stored:
            expiry, _, value = text.decode().partition(":")
            if (left := int(expiry) / 1000 - seconds - microseconds / 1e6) > 0:
                live.append(Mark(key, field, value, left))
        return live

    async def piece(self, key: str) -> Piece | None:
        content, left = await self._ask(self._piece, [f"tg:piece:{key}"])
        return None if content is None else Piece(key, content, left / 1000)

    async def piece_keys(self) -> AsyncIterator[list[str]]:
        cursor = None
        while cursor != 0:
            cursor, names = await self._ask(self._redis.scan, cursor or 0, "tg:piece:*", _KEYS_A_SCAN)
            yield [name.decode().removeprefix("tg:piece:") for name in names]

    async def read(self, since: Mapping[str, int]) -> Mapping[str, Sequence[bytes]]:
        journals = await self._ask(self._read, [f"tg:run:{run}" for run in since], list(since.values()))
        return {run: batches for run, batches in zip(since, journals, strict=True) if batches}

    async def runs(self, before: str, limit: int) -> list[str]:
        return [
            run.decode()
            for run in await self._ask(self._redis.zrevrangebylex, "tg:runs", f"({before}", "-", 0, limit)
        ]

    async def runs_after(self, after: str, limit: int) -> list[str]:
        ids = await self._ask(self._redis.zrangebylex, "tg:runs", f"({after}", "+", 0, limit)
        return [run.decode() for run in ids]

    async def count(self, key: str, seconds: float) -> tuple[int, float]:
        count, left = await self._ask(self._count, [f"tg:count:{key}"], [int(seconds * 1000)])
        return count, left / 1000

    async def prune(self, before: str) -> None:
        while await self._ask(self._prune, [], [before, _PRUNE_STEP]) == _PRUNE_STEP:
            pass

    async def _ask(
        self, command: Callable[..., Awaitable[Any]], *arguments: Any, seconds: float = TIMEOUT
    ) -> Any:
        """After a time-out, others fail at once for a while, so that plain chat is not held up."""
        if time.monotonic() < self._silent_until:
            raise StoreDown("it gave no answer in time")
        task = asyncio.current_task()
        assert task is not None
        cancels = task.cancelling()
        try:
            async with asyncio.timeout(seconds):
                if not self._knows_the_server:
                    await self._meet_the_server()
                return await command(*arguments)
        except (RedisError, OSError, SetupError) as error:
            if isinstance(error, RedisTimeoutError | TimeoutError):
                self._silent_until = time.monotonic() + TIMEOUT
            if not isinstance(error, OutOfMemoryError):
                await self._start_afresh()
            raise StoreDown(str(error) or "it gave no answer in time") from None
        finally:
            # redis-py uses `wait_for`, which on Python 3.11 can swallow a client's hang-up.
            if task.cancelling() > cancels:
                raise asyncio.CancelledError

    async def _start_afresh(self) -> None:
        """After a failover the name leads to another server, and open connections still to the old one."""
        self._knows_the_server = False
        with contextlib.suppress(RedisError, OSError):
            await self._pool.disconnect(inuse_connections=False)

    async def _meet_the_server(self) -> None:
        _check_format(await self._redis.register_script(scripts.RAISE_FORMAT)(["tg:format"], [FORMAT]))
        if (warnings := await self._unsafe_settings()) != self._warnings:
            self._warnings = warnings
            for warning in warnings:
                log.warning("%s", warning)
        self._knows_the_server = True

    async def _unsafe_settings(self) -> list[str]:
        return [*await self._about_eviction(), *await self._about_syncing()]

    async def _about_syncing(self) -> list[str]:
        try:
            settings = await self._redis.config_get("append*")
        except ResponseError:  # hosted servers and ACLs often leave CONFIG out
            return []
        if (settings.get("appendonly"), settings.get("appendfsync")) == ("yes", "always"):
            return []
        return [
            "The store doesn't sync each write to its disk, so after a power cut a call could run twice. "
            "Set `appendonly yes` and `appendfsync always`."
        ]

    async def _about_eviction(self) -> list[str]:
        try:
            memory = await self._redis.info("memory")
        except ResponseError:  # an ACL may leave INFO out
            return []
        if (policy := memory.get("maxmemory_policy")) == "noeviction" or not memory.get("maxmemory"):
            return []
        return [
            f"The store evicts keys when it is full (`maxmemory-policy {policy}`), "
            "so a call could run twice. Set it to `noeviction`."
        ]


def _for_the_script(field: str, value: object, seconds: float, limit: int | None = None) -> list[object]:
    """The four arguments that `scripts.COMMIT` takes for each key."""
    if value is None:
        return [field, "", -1, ""]
    return [field, value, max(1, int(seconds * 1000)), "" if limit is None else limit]


def _check_format(stored: int) -> None:
    if stored > FORMAT:
        raise newer_format("The store", stored, FORMAT)


@contextlib.asynccontextmanager
async def _while_starting() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT):
            yield
    except AuthenticationError:
        raise SetupError("The store refused its user name or password.") from None
    except (RedisError, OSError) as error:
        raise StoreDown(str(error) or "it gave no answer in time") from None
