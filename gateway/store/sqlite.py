"""The default store: one SQLite file, which the processes of one machine can share.

Statements run on the event loop, since a hop to a thread costs more than they do. So nothing here may
wait: the writes of one turn of the loop share a transaction, a locked file is tried again by timer, and
whatever syncs or scans is left to `Upkeep`.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gateway.core.errors import SetupError
from gateway.core.journal.store import (
    PAGE_BYTES,
    Change,
    ClaimHeld,
    Conflict,
    Found,
    LimitReached,
    Mark,
    Piece,
    StoreDown,
    size_of,
)
from gateway.core.jsontext import to_text
from gateway.store.sqlite_format import LARGE_BATCH_BYTES, LARGE_MARK_CHARS, connect, connect_to_read
from gateway.store.sqlite_sync import Syncer
from gateway.store.sqlite_upkeep import Upkeep

LOCK_PATIENCE = 2.0
_LOCK_PAUSE = 0.002
_GATHER = 0.002  # under load, a write waits this long for others to share its transaction
_BULKY_BYTES = 1 << 16

_MARK = """marks.key, field, coalesce(marks.value,
    (SELECT value FROM large_marks AS large WHERE large.key = marks.key AND large.field = marks.field))"""
_LOOK_UP_ONE = f"SELECT {_MARK} FROM marks WHERE key = ? AND expires > ?"
_LOOK_UP_FIELD = f"{_LOOK_UP_ONE} AND field = ?"
_ADD = """INSERT INTO marks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key, field)
    DO UPDATE SET expires = ?3, value = ?4 + CASE WHEN expires > ?5 THEN value ELSE 0 END"""
_LOOK_UP_MANY = f"""SELECT {_MARK} FROM json_each(?) AS wanted
    CROSS JOIN marks ON marks.key = wanted.value WHERE expires > ?"""
_SCAN = f"""SELECT {_MARK}, expires FROM marks
    WHERE (key, field) >= (?, ?) AND (key, field) != (?, ?) AND key <= ?
    ORDER BY key, field LIMIT 500"""
_PICK = f"""SELECT {_MARK}, expires FROM json_each(?) AS wanted CROSS JOIN marks
    ON marks.key = json_extract(wanted.value, '$[0]') AND field = json_extract(wanted.value, '$[1]')"""
_APPEND = """INSERT OR IGNORE INTO batches SELECT ?1, ?2, ?3
    WHERE ?2 = 0 OR EXISTS (SELECT 1 FROM batches WHERE run = ?1 AND version = ?2 - 1)"""
_READ = """SELECT run, version, coalesce(body,
    (SELECT body FROM large_batches WHERE run = batches.run AND version = batches.version))
    FROM json_each(?) AS wanted CROSS JOIN batches ON run = wanted.key AND version >= wanted.value"""

Write = Callable[[sqlite3.Connection, float, Any], Any]
Queued = tuple[Write, Any, asyncio.Future[Any]]  # a write, its argument, and where its result goes


class _OpenFile(NamedTuple):
    database: sqlite3.Connection
    upkeep: Upkeep
    syncer: Syncer


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened: _OpenFile | None = None
        self._frozen: sqlite3.Connection | None = None
        self._queue: list[Queued] = []
        self._crowded = False
        self._locked_since: float | None = None

    async def open(self) -> None:
        deadline = time.monotonic() + LOCK_PATIENCE
        while True:
            try:
                self._file()
                return
            except (sqlite3.Error, OSError) as error:
                if not _is_busy(error) and getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_FULL:
                    remedy = "Mend it, move it aside, or set `store` to another file."
                    raise SetupError(f"The store {self._down(error).cause}. {remedy}") from None
                if time.monotonic() > deadline:
                    raise self._down(error) from None
            await asyncio.sleep(_LOCK_PAUSE * 10)

    async def inspect(self) -> list[str]:
        return []

    async def freeze(self) -> None:
        try:
            self._frozen = connect_to_read(self._path)
        except sqlite3.Error as error:
            raise SetupError(f"{self._down(error).cause}.") from None

    async def close(self) -> None:
        if self._frozen is not None:
            self._frozen.close()
        if self._opened is not None:
            await self._opened.upkeep.close()
            await self._opened.syncer.close()
            self._opened.database.close()

    def commit(self, change: Change) -> Awaitable[None]:
        if change.removed_runs and self._opened is not None:
            self._opened.upkeep.empty_the_log_soon()
        if (size := size_of(change)) > _BULKY_BYTES:
            return self._commit_in_turn(change, size)
        return self._commit_now(change)

    async def _commit_in_turn(self, change: Change, size: int) -> None:
        if self._opened is not None:
            await self._opened.upkeep.make_room(size)
        await self._commit_now(change)

    def _commit_now(self, change: Change) -> Awaitable[None]:
        return self._commit_and_sync(change) if change.is_durable else self._write(_commit, change)

    async def _commit_and_sync(self, change: Change) -> None:
        await self._write(_commit, change)
        try:
            await self._file().syncer.sync()
        except OSError as error:
            raise self._down(error) from None

    async def count(self, key: str, seconds: float) -> tuple[int, float]:
        counted: tuple[int, float] = await self._write(_count, (key, seconds))
        return counted

    async def lookup(self, keys: Sequence[str]) -> Found:

        if len(keys) == 1:
            rows = await self._select(_LOOK_UP_ONE, keys[0], time.time())
        else:
            rows = await self._select(_LOOK_UP_MANY, to_text(keys), time.time())
        found: dict[str, dict[str, str]] = {}
        for key, field, value in rows:
            found.setdefault(key, {})[field] = value
        return found

    async def pick(self, places: Sequence[tuple[str, str]]) -> list[Mark]:
        return _live_marks(await self._select(_PICK, to_text(places)))

    async def scan(self, prefix: str, *, exactly: bool = False) -> AsyncIterator[list[Mark]]:
        after, last = ("", ""), prefix if exactly else prefix + "\U0010ffff"
        while rows := await self._select(
            _SCAN, *max(after, (prefix, "")), *after, last, fetch=_page_of_marks
        ):
            after = rows[-1][:2]
            yield _live_marks(rows)
            await asyncio.sleep(0)  # others get their turn

    async def piece(self, key: str) -> Piece | None:
        now = time.time()
        rows = await self._select(
            "SELECT content, expires FROM pieces WHERE key = ? AND expires > ?", key, now
        )
        return Piece(key, rows[0][0], rows[0][1] - now) if rows else None

    async def piece_keys(self) -> AsyncIterator[list[str]]:
        query, after = "SELECT key FROM pieces WHERE key > ? ORDER BY key LIMIT 200", ""
        while keys := [key for (key,) in await self._select(query, after)]:
            yield keys
            after = keys[-1]

    async def read(self, since: Mapping[str, int]) -> Mapping[str, Sequence[bytes]]:
        batches: dict[str, list[bytes]] = {}
        for run, _, body in sorted(await self._select(_READ, to_text(since))):
            batches.setdefault(run, []).append(body)
        return batches

    async def runs(self, before: str, limit: int) -> list[str]:
        query = "SELECT run FROM batches WHERE run < ? AND version = 0 ORDER BY run DESC LIMIT ?"
        return [run for (run,) in await self._select(query, before, limit)]

    async def runs_after(self, after: str, limit: int) -> list[str]:
        query = "SELECT run FROM batches WHERE run > ? AND version = 0 ORDER BY run LIMIT ?"
        return [run for (run,) in await self._select(query, after, limit)]

    async def prune(self, before: str) -> None:
        try:
            await self._file().upkeep.prune(before)
        except (sqlite3.Error, OSError, SetupError) as error:
            raise self._down(error) from None

    def _file(self) -> _OpenFile:
        """Opened at the first use that succeeds: the gateway also starts on a locked file or a full disk."""
        if self._opened is None:
            database = connect(self._path, lock_wait=0)
            database.execute("PRAGMA wal_autocheckpoint = 0")
            database.execute("SELECT 1 FROM marks LIMIT 1").fetchall()  # which opens the log
            self._opened = _OpenFile(database, Upkeep(self._path), Syncer(self._path))
        return self._opened

    async def _select(
        self, query: str, *values: object, fetch: Callable[[sqlite3.Cursor], list[Any]] = list
    ) -> list[Any]:
        """A reader is locked out only for a moment, while another process recovers the file."""
        tries = 20
        while True:
            try:
                return fetch((self._frozen or self._file().database).execute(query, values))
            except (sqlite3.Error, OSError, SetupError) as error:
                if not (tries := tries - 1) or not _is_busy(error):
                    raise self._down(error) from None
            await asyncio.sleep(_LOCK_PAUSE * 5)

    def _write(self, write: Write, argument: Any) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_later(_GATHER if self._crowded else 0, self._flush)
        self._queue.append((write, argument, done := loop.create_future()))
        return done

    def _flush(self) -> None:
        now = time.monotonic()
        try:
            results = self._transact(self._queue)
            self._locked_since = None
        except Exception as error:
            if _is_busy(error):
                # Once patience has run out, writes fail at once until one gets through.
                self._locked_since = self._locked_since or now
                if now - self._locked_since < LOCK_PATIENCE:
                    asyncio.get_running_loop().call_later(_LOCK_PAUSE, self._flush)
                    return
            results = [self._down(error) if _is_busy(error) else self._alone(one) for one in self._queue]
        queue, self._queue = self._queue, []
        self._crowded = len(queue) > 2
        for (_, _, done), result in zip(queue, results, strict=True):
            if not done.cancelled():
                (done.set_exception if isinstance(result, Exception) else done.set_result)(result)

    def _transact(self, writes: Sequence[Queued]) -> list[Any]:
        now = time.time()
        database, upkeep, _ = self._file()
        upkeep.raise_if_the_file_is_lost()
        with database:
            database.execute("BEGIN IMMEDIATE")
            results = [write(database, now, argument) for write, argument, _ in writes]
            database.execute("COMMIT")  # as a cached statement; the `with` would compile its own
        return results

    def _alone(self, queued: Queued) -> Any:
        """One write, such as one that is too large for the disk, must not take the others down with it."""
        try:
            return self._transact([queued])[0]
        except Exception as error:
            return self._down(error)

    def _down(self, error: Exception) -> StoreDown:
        return StoreDown(f"{self._path} can't be used: {getattr(error, 'strerror', error)}")


def _commit(database: sqlite3.Connection, now: float, change: Change) -> Exception | None:
    """A refusal is returned, since the rest of the transaction stands."""
    if (change.claims or change.counts or change.expected) and (refusal := _refusal(database, now, change)):
        return refusal
    if change.run is not None and not _append(database, change.run, change.version, change.batch):
        return Conflict()
    for mark in (*change.marks, *change.claims):
        _set(database, now, mark)
    for key, field, amount, seconds, _ in change.counts:
        if amount:
            database.execute(_ADD, (key, field, now + seconds, amount, now))
    for key, content, seconds in change.pieces:
        if content is None:
            database.execute("DELETE FROM pieces WHERE key = ?", (key,))
        else:
            database.execute("REPLACE INTO pieces VALUES (?, ?, ?)", (key, now + seconds, content))
    for run in change.removed_runs:
        database.execute("DELETE FROM batches WHERE run = ?", (run,))
    return None


def _live_marks(rows: list[Any]) -> list[Mark]:
    now = time.time()
    return [Mark(key, field, str(value), ends - now) for key, field, value, ends in rows if ends > now]


def _page_of_marks(cursor: sqlite3.Cursor) -> list[Any]:
    rows, size = [], 0
    with contextlib.closing(cursor):
        while size < PAGE_BYTES and (row := cursor.fetchone()):
            rows.append(row)
            size += len(str(row[2]))
    return rows


def _set(database: sqlite3.Connection, now: float, mark: Mark) -> None:
    if mark.value is None:
        database.execute("DELETE FROM marks WHERE key = ? AND field = ?", (mark.key, mark.field))
        return
    if is_large := len(mark.value) > LARGE_MARK_CHARS:
        database.execute("REPLACE INTO large_marks VALUES (?, ?, ?)", (mark.key, mark.field, mark.value))
    row = mark.key, mark.field, now + mark.seconds, None if is_large else mark.value
    database.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", row)


def _refusal(database: sqlite3.Connection, now: float, change: Change) -> Exception | None:
    def value_of(key: str, field: str) -> str | None:
        row = database.execute(_LOOK_UP_FIELD, (key, now, field)).fetchone()
        return str(row[2]) if row else None

    for claim in change.claims:
        query = "SELECT 1 FROM marks WHERE key = ? AND field != ? AND expires > ?"
        if database.execute(query, (claim.key, claim.field, now)).fetchone():
            return ClaimHeld()
    for position, count in enumerate(change.counts):
        if count.limit is not None and int(value_of(count.key, count.field) or 0) >= count.limit:
            return LimitReached(position)
    return (
        Conflict() if any(value_of(mark.key, mark.field) != mark.value for mark in change.expected) else None
    )


def _append(database: sqlite3.Connection, run: str, version: int, batch: bytes) -> bool:
    """Add a batch to a journal. False unless the journal holds exactly `version` batches."""
    is_large = len(batch) > LARGE_BATCH_BYTES
    row = run, version, None if is_large else batch
    if not database.execute(_APPEND, row).rowcount:
        return False
    if is_large:
        database.execute("REPLACE INTO large_batches VALUES (?, ?, ?)", (run, version, batch))
    return True


def _count(database: sqlite3.Connection, now: float, counter: tuple[str, float]) -> tuple[int, float]:
    key, seconds = counter
    row = database.execute(
        "SELECT value, expires FROM marks WHERE key = ? AND expires > ?", (key, now)
    ).fetchone()
    count, expires = (int(row[0]) + 1, row[1]) if row else (1, now + seconds)
    database.execute("REPLACE INTO marks VALUES (?, '', ?, ?)", (key, expires, count))
    return count, expires - now


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
