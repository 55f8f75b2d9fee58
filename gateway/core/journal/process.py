"""This process among those that share a store: its lease, its connected runs, and its work in hand."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from gateway.core.journal.run_ids import first_run_id
from gateway.core.journal.store import Change, Found, Mark, Store, StoreDown

log = logging.getLogger(__name__)

RETRY_WINDOW = 600.0
BEAT = 1.0
LEASE = 5.0
_PRUNE_EVERY = 900.0
_MAX_BACKLOG = 10_000


class Pulse(NamedTuple):
    beat: str | None  # changes while the process lives; None once it is dead
    recent: bool  # it lived within the retry window


class Process:
    def __init__(self, store: Store, retention: float) -> None:
        self.id = secrets.token_hex(8)
        self.store = store
        self.retention = retention
        self.connected: dict[str, object] = {}  # the runs that a retry must leave alone, and their holders
        self.trouble: str | None = None  # why the store is down
        self._backlog: dict[Callable[[], Awaitable[None]], None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        with contextlib.suppress(StoreDown):
            await self.store.open()
        await self.renew()
        self._chores = [asyncio.create_task(self._beat()), asyncio.create_task(self._prune())]

    @property
    def is_busy(self) -> bool:
        """With calls that have outlived their clients, or with recording them."""
        return bool(self._tasks)

    async def close(self) -> None:
        if self._tasks:  # requests that were cut off are recording that
            await asyncio.wait(self._tasks, timeout=BEAT)
        for task in (tasks := [*self._chores, *self._tasks]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._chores:
            with contextlib.suppress(StoreDown):
                await self._clear_backlog()
                await self.store.commit(Change(marks=[Mark(_lease(self.id), "beat", None)]))
        await self.store.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that goes on if its client hangs up."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def try_later(self, write: Callable[[], Awaitable[None]]) -> None:
        if len(self._backlog) < _MAX_BACKLOG:
            self._backlog[write] = None

    async def find(self, keys: Sequence[str]) -> Found | None:
        """None if the store is down."""
        try:
            return await self.store.lookup(keys)
        except StoreDown:
            return None

    async def pulse(self, process: str) -> Pulse:
        marks = (await self.store.lookup([_lease(process)])).get(_lease(process), {})
        return Pulse(marks.get("beat"), "recent" in marks)

    async def renew(self) -> None:
        """The backlog goes first: a beat tells others that what they read of our runs is up to date."""
        key = _lease(self.id)
        marks = [Mark(key, "beat", repr(time.time()), LEASE), Mark(key, "recent", "", RETRY_WINDOW)]
        try:
            await self._clear_backlog()
            await self.store.commit(Change(marks=marks))
        except StoreDown as error:
            if self.trouble is None:
                log.error("The store is down, so only read_only tools will run: %s", error)
            self.trouble = str(error)
        else:
            if self.trouble is not None:
                log.info("The store is up again")
            self.trouble = None

    async def _clear_backlog(self) -> None:
        for write in list(self._backlog):
            await write()
            self._backlog.pop(write, None)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(BEAT)
            await self.renew()

    async def _prune(self) -> None:
        while True:
            with contextlib.suppress(StoreDown):
                await self.store.prune(first_run_id(time.time() - self.retention))
            await asyncio.sleep(min(_PRUNE_EVERY, max(self.retention, BEAT)))


def _lease(process: str) -> str:
    return f"process:{process}"
