"""SQLite's slow work, on a thread and a connection of its own, in steps that hold the write lock briefly."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gateway.core.errors import SetupError
from gateway.core.tasks import watched
from gateway.store.sqlite_format import connect

T = TypeVar("T")

_CHECKPOINT_EVERY = 1.0
_LONG_LOG = 4000  # pages
_STEP = 200  # runs or marks removed in one transaction
_SCAN = 5000  # marks looked at in one step
_PAUSE = 0.01


class Upkeep:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "store")
        self._database: sqlite3.Connection | None = None
        self._checkpoints: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._checkpoints = watched(self._keep_the_log_short())

    async def close(self) -> None:
        if self._checkpoints is not None:
            self._checkpoints.cancel()
        await asyncio.to_thread(self._thread.shutdown)
        if self._database is not None:
            self._database.close()

    async def prune(self, before: str) -> None:
        while await self._run(_remove_runs, before):
            pass
        cursor: tuple[str, str] | None = ("", "")
        while cursor := await self._run(_remove_marks, cursor):
            pass

    async def _keep_the_log_short(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_EVERY)
            with contextlib.suppress(sqlite3.Error, OSError, SetupError):  # writers meet and report the same
                await self._run(_checkpoint)

    async def _run(self, step: Callable[..., T], *arguments: Any) -> T:
        def work() -> T:
            self._database = self._database or connect(self._path, lock_wait=0.2)
            time.sleep(_PAUSE)  # leaves the lock to the requests between two steps
            return step(self._database, *arguments)

        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _checkpoint(database: sqlite3.Connection) -> None:
    """Under steady writes the log never empties by itself, so its last pages are copied under the lock."""
    if database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[1] > _LONG_LOG:
        database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        database.execute("PRAGMA wal_checkpoint(RESTART)").fetchone()


def _remove_runs(database: sqlite3.Connection, before: str) -> bool:
    query = "SELECT max(run) FROM (SELECT run FROM batches WHERE run < ? ORDER BY run LIMIT ?)"
    (last,) = database.execute(query, (before, _STEP)).fetchone()
    return last is not None and bool(database.execute("DELETE FROM batches WHERE run <= ?", (last,)).rowcount)


def _remove_marks(database: sqlite3.Connection, after: tuple[str, str]) -> tuple[str, str] | None:
    """By scanning: an index of expiry times would cost every request a page."""
    now = time.time()
    query = "SELECT key, field, expires FROM marks WHERE (key, field) > (?, ?) ORDER BY key, field LIMIT ?"
    rows = database.execute(query, (*after, _SCAN)).fetchall()
    if expired := [(key, field, now) for key, field, expires in rows if expires <= now][:_STEP]:
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("DELETE FROM marks WHERE key = ? AND field = ? AND expires <= ?", expired)
    last = expired[-1] if len(expired) == _STEP else rows[-1] if len(rows) == _SCAN else None
    return last and (last[0], last[1])
