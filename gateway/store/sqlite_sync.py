"""Making what SQLite has committed survive a power cut.

SQLite's own `synchronous = FULL` would sync within every commit, on the event loop. But a committed
transaction is safe as soon as the write-ahead log is on disk, so the gateway syncs that file itself, on a
thread, and only for the commits that need it.
"""

import asyncio
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_sync_file = getattr(os, "fdatasync", os.fsync)  # macOS has only the second


class Syncer:
    """Syncs one database's log. All who ask while a sync is under way share the next one."""

    def __init__(self, database: Path) -> None:
        self._folder = database.resolve().parent
        self._log = io.FileIO(f"{database.resolve()}-wal")
        self._is_folder_synced = False
        self._thread = ThreadPoolExecutor(1, "sync")
        self._waiting: list[asyncio.Future[None]] = []
        self._is_syncing = False

    def sync(self) -> asyncio.Future[None]:
        """Done once all that has been committed so far is on disk. It fails with an OSError."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        self._waiting.append(done)
        if not self._is_syncing:
            self._is_syncing = True
            loop.call_soon(self._begin)  # after the others of the same transaction have asked
        return done

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        self._log.close()

    def _begin(self) -> None:
        served, self._waiting = self._waiting, []
        syncing = asyncio.get_running_loop().run_in_executor(self._thread, self._sync)
        syncing.add_done_callback(lambda _: self._end(served, syncing.exception()))

    def _end(self, served: list[asyncio.Future[None]], error: BaseException | None) -> None:
        for done in served:
            if done.cancelled():
                continue
            if error is None:
                done.set_result(None)
            else:
                done.set_exception(error)
        self._is_syncing = bool(self._waiting)
        if self._is_syncing:
            self._begin()

    def _sync(self) -> None:
        _sync_file(self._log.fileno())
        if not self._is_folder_synced:  # a new log's name must be on disk too
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            self._is_folder_synced = True
