"""SQLite's slow work, on a thread and connections of its own, in steps that hold the write lock briefly."""

import asyncio
import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gateway.core.journal.store import PAGE_BYTES
from gateway.core.tasks import watched
from gateway.store.sqlite_format import connect

T = TypeVar("T")

_CHECKPOINT_EVERY = 1.0
_MOST_BULK = 8 << 20  # bytes of large writes between two checkpoints
_STEP = 200  # runs or marks removed in one transaction
_PIECES_A_STEP = 8
_SCAN = 5000  # marks looked at in one step
_PAUSE = 0.01
_LOCK_WAIT = 0.2


class Upkeep:
    def __init__(self, path: Path) -> None:
        """Connects at once: a later connection would make a new file in place of one that was just lost."""
        self._path = path
        self._database = connect(path, lock_wait=_LOCK_WAIT)
        self._checkpointer = connect(path, lock_wait=_LOCK_WAIT)
        self._opened = self._inodes()
        self._is_lost = False
        self._empties_the_log_until = 0.0
        self._bulk = 0
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "store")
        self._rounds = watched(self._make_rounds())

    def raise_if_the_file_is_lost(self) -> None:
        """SQLite would go on writing to a deleted file, which no other process and no restart can read."""
        if self._is_lost:
            raise OSError(errno.ENOENT, "it was deleted or replaced while in use; restart the gateway")

    async def close(self) -> None:
        self._rounds.cancel()
        await asyncio.to_thread(self._thread.shutdown)
        self._database.close()
        self._checkpointer.close()

    async def prune(self, before: str) -> None:
        """The log is copied back after each step, so that it stays as small as one."""
        while await self._run(_remove_runs, before):
            await self._run(self._checkpoint)
        while await self._run(_remove_pieces):
            await self._run(self._checkpoint)
        cursor: tuple[str, str] | None = ("", "")
        while cursor := await self._run(_remove_marks, cursor):
            await self._run(self._checkpoint)

    async def make_room(self, size: int) -> None:
        """Holds large writes to the disk's pace.

        They can fill the log far faster than a checkpoint empties it, and every writer waits for that.
        """
        async with self._turn:
            if self._bulk >= _MOST_BULK:
                await self._try_a_checkpoint()
            self._bulk += size

    def empty_the_log_soon(self) -> None:
        """The log holds old pages until they are overwritten, and with them what has just been erased."""
        self._empties_the_log_until = time.monotonic() + 3 * _CHECKPOINT_EVERY

    async def _make_rounds(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_EVERY)
            await self._try_a_checkpoint()

    async def _try_a_checkpoint(self) -> None:
        with contextlib.suppress(sqlite3.Error, OSError):  # writers meet and report the same
            await self._run(self._checkpoint)
        self._bulk = 0

    async def _run(self, step: Callable[..., T], *arguments: Any) -> T:
        def work() -> T:
            time.sleep(_PAUSE)  # leaves the lock to the requests between two steps
            self._is_lost = self._inodes() != self._opened
            self.raise_if_the_file_is_lost()
            return step(self._database, *arguments)

        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _inodes(self) -> list[int | None]:
        return [file.stat().st_ino if file.exists() else None for file in (self._path, self._log())]

    def _log(self) -> Path:
        return Path(f"{self._path.resolve()}-wal")

    def _checkpoint(self, database: sqlite3.Connection) -> None:
        """Under the write lock: before SQLite 3.51.3, a write during a checkpoint can corrupt the file."""
        with self._log().open("rb") as log:  # so that less is left to sync while writers wait
            os.fsync(log.fileno())
        with database:
            database.execute("BEGIN IMMEDIATE")
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if time.monotonic() < self._empties_the_log_until:
            self._checkpointer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()  # which takes that lock


def _remove_runs(database: sqlite3.Connection, before: str) -> bool:
    query = """SELECT run, length(large_batches.body)
        FROM batches LEFT JOIN large_batches USING (run, version) WHERE run < ? ORDER BY run LIMIT ?"""
    last, size = None, 0
    for run, length in database.execute(query, (before, _STEP)).fetchall():
        if size < PAGE_BYTES:
            last, size = run, size + (length or 0)
    return last is not None and bool(database.execute("DELETE FROM batches WHERE run <= ?", (last,)).rowcount)


def _remove_pieces(database: sqlite3.Connection) -> bool:
    query = "DELETE FROM pieces WHERE rowid IN (SELECT rowid FROM pieces WHERE expires <= ? LIMIT ?)"
    return bool(database.execute(query, (time.time(), _PIECES_A_STEP)).rowcount)


def _remove_marks(database: sqlite3.Connection, after: tuple[str, str]) -> tuple[str, str] | None:
    """By scanning: an index of expiry times would cost every request a page."""
    now = time.time()
    query = """SELECT key, field, expires, value IS NULL FROM marks WHERE (key, field) > (?, ?)
        ORDER BY key, field LIMIT ?"""
    length = "SELECT total(length(value)) FROM large_marks WHERE key = ? AND field = ?"
    expired, size, last = [], 0, None
    for key, field, expires, is_large in database.execute(query, (*after, _SCAN)).fetchall():
        last = key, field
        if expires <= now:
            expired.append((key, field, now))
            size += database.execute(length, last).fetchone()[0] if is_large else 0
        if len(expired) == _STEP or size >= PAGE_BYTES:
            break
    if expired:
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("DELETE FROM marks WHERE key = ? AND field = ? AND expires <= ?", expired)
    return last
