"""Writes that the store could not take, kept until it is back."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from gateway.core.journal import marks
from gateway.core.journal.store import Change, Store, StoreDown

log = logging.getLogger(__name__)

Write = Callable[[], Awaitable[None]]

_MAX_WRITES = 10_000
_AT_ONCE = 8
_MAX_REFUSALS = 3


class Backlog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._writes: dict[Write, int] = {}  # how often each has failed while the store took others
        self._clearing = asyncio.Lock()

    def add(self, write: Write) -> None:
        if len(self._writes) < _MAX_WRITES:
            self._writes.setdefault(write, 0)

    async def clear(self, every_second: Write | None = None) -> None:
        """Make the writes. Raises StoreDown if the store takes none, and keeps those that are left.

        A write that the store refuses by itself, as for its size, holds up no other and is soon given up.
        """
        async with self._clearing:
            waiting, due = list(self._writes), time.monotonic() + 1
            if waiting:
                await self._probe()
            for at in range(0, len(waiting), _AT_ONCE):
                if every_second is not None and time.monotonic() >= due:
                    await every_second()
                    due = time.monotonic() + 1
                failures = await asyncio.gather(*map(self._try, waiting[at : at + _AT_ONCE]))
                for write, cause in filter(None, failures):
                    if self._writes[write] >= _MAX_REFUSALS:
                        del self._writes[write]
                        log.error(
                            "The store has refused one write again and again, so that is lost: %s", cause
                        )
                if any(failures):
                    await self._probe()

    async def _try(self, write: Write) -> tuple[Write, str] | None:
        """A write that is added again while it is being made is made again."""
        refusals = self._writes.pop(write)
        try:
            await write()
        except StoreDown as down:
            self._writes[write] = refusals + 1
            return write, down.cause
        return None

    async def _probe(self) -> None:
        """The probe is removed again, or the next one would fit in its place on a full disk."""
        await self._store.commit(Change(marks=[marks.probe()]))
        await self._store.commit(Change(marks=[marks.probe().removal()]))
