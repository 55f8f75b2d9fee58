"""How the processes that share a store tell which of them are alive."""

import contextlib
import logging
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from gateway.core.journal import marks
from gateway.core.journal.backlog import Backlog
from gateway.core.journal.store import Change, Mark, Store, StoreDown

log = logging.getLogger(__name__)

BEAT = 1.0  # between two renewals
LEASE = 5.0  # without a renewal for this long, a process counts as dead
RETRY_WINDOW = 600.0


class Pulse(NamedTuple):
    beat: str | None  # changes while the process lives; None once it is dead
    recent: bool  # it lived within the retry window


class Lease:
    """This process's own. Renewing it is also how we learn whether the store can be written."""

    def __init__(self, store: Store, backlog: Backlog) -> None:
        self.process = secrets.token_hex(8)
        self.trouble: str | None = None  # why the store is down
        self._store = store
        self._backlog = backlog

    async def renew(self) -> None:
        beat = marks.lease(self.process, marks.BEAT_FIELD, LEASE)
        try:
            await self._write(beat, marks.lease(self.process, marks.RECENT_FIELD, RETRY_WINDOW))
        except StoreDown as down:
            if self.trouble is None:
                log.error("The store is down, so only read_only tools will run: %s", down.cause)
            self.trouble = down.cause
        else:
            if self.trouble is not None:
                log.info("The store is up again")
            self.trouble = None

    async def give_up(self) -> None:
        with contextlib.suppress(StoreDown):
            await self._write(marks.lease(self.process, marks.BEAT_FIELD, 0).removal())

    async def _write(self, *lease: Mark) -> None:
        """The backlog goes first: a beat tells others that what they read of our runs is up to date."""
        await self._backlog.clear()
        await self._store.commit(Change(marks=lease))


async def pulses(store: Store, processes: Iterable[str]) -> dict[str, Pulse]:
    keys = {process: marks.lease_key(process) for process in processes}
    found = await store.lookup(list(keys.values())) if keys else {}
    leases = {process: found.get(key, {}) for process, key in keys.items()}
    return {
        process: Pulse(lease.get(marks.BEAT_FIELD), marks.RECENT_FIELD in lease)
        for process, lease in leases.items()
    }
