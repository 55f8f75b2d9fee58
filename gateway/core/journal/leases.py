"""How the processes that share a store tell which of them are alive.

Each renews a mark, its *beat*, every second, and the mark expires after five. To take a live process for dead
costs a result or an approval, so two things are minded:

- An outage or a jump of the clock makes every beat expire at once. A process sees that from its own beat. It
  then gives the others time to come back before it believes that any has died.
- After a jump backwards, a dead process's beat lingers. So a beat that has stopped changing counts as dead.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from gateway.core.journal import marks
from gateway.core.journal.backlog import Backlog
from gateway.core.journal.store import Change, Conflict, Mark, Store, StoreDown

log = logging.getLogger(__name__)

BEAT = 1.0  # between two renewals
LEASE = 5.0  # without a renewal for this long, a process counts as dead
RETRY_WINDOW = 600.0
_MOST_WATCHED = 1000


class Pulse(NamedTuple):
    beat: str | None  # changes while the process lives; None once it is dead
    recent: bool  # it lived within the retry window


_MAY_BE_BACK_SOON = Pulse("unknown", recent=True)


class Lease:
    """This process's own. Renewing it is also how we learn whether the store can be written."""

    def __init__(self, store: Store, backlog: Backlog) -> None:
        self.process = secrets.token_hex(8)
        self.trouble: str | None = None  # why the store is down
        self._store = store
        self._backlog = backlog
        self._renewing = asyncio.Lock()
        self._beat: Mark | None = None  # the last that we stored
        self._doubts_until = -math.inf
        self._beats_seen: dict[str, tuple[str, float]] = {}  # by process, with when we first saw it

    async def renew(self) -> None:
        try:
            async with self._renewing:
                await self._renew()
        except StoreDown as down:
            if self.trouble is None:
                log.error("The store is down, so only read_only tools will run: %s", down.cause)
            self.trouble = down.cause
        else:
            if self.trouble is not None:
                log.info("The store is up again")
                self._doubts_until = time.monotonic() + LEASE
            self.trouble = None

    async def give_up(self) -> None:
        with contextlib.suppress(StoreDown):
            await self._backlog.clear()
            await self._store.commit(Change(marks=[marks.lease(self.process, marks.BEAT_FIELD, 0).removal()]))

    async def pulses(self, processes: Iterable[str]) -> dict[str, Pulse]:
        keys = {process: marks.lease_key(process) for process in processes}
        if not keys:
            return {}
        own_key = marks.lease_key(self.process)
        found = await self._store.lookup(list({own_key, *keys.values()}))
        has_lapsed = self._beat is not None and marks.BEAT_FIELD not in found.get(own_key, ())
        is_in_doubt = has_lapsed or self.trouble is not None or time.monotonic() < self._doubts_until
        pulses = {}
        for process, key in keys.items():
            lease = found.get(key, {})
            beat = self._unless_stuck(process, lease.get(marks.BEAT_FIELD))
            pulses[process] = (
                _MAY_BE_BACK_SOON
                if beat is None and (is_in_doubt or marks.BEHIND_FIELD in lease)
                else Pulse(beat, marks.RECENT_FIELD in lease)
            )
        return pulses

    async def _renew(self) -> None:
        """The backlog goes first: a beat tells others that what they read of our runs is up to date."""
        await self._backlog.clear(every_second=self._ask_for_patience)
        beat = marks.lease(self.process, marks.BEAT_FIELD, LEASE)
        renewed = [beat, marks.lease(self.process, marks.RECENT_FIELD, RETRY_WINDOW)]
        try:
            await self._store.commit(Change(marks=renewed, expected=[self._beat] if self._beat else []))
        except Conflict:  # our last beat has expired, and so may everyone's have
            self._doubts_until = time.monotonic() + LEASE
            await self._store.commit(Change(marks=renewed))
        self._beat = beat

    async def _ask_for_patience(self) -> None:
        """Tells others that we live, while a long backlog holds up our beat."""
        await self._store.commit(Change(marks=[marks.lease(self.process, marks.BEHIND_FIELD, LEASE)]))

    def _unless_stuck(self, process: str, beat: str | None) -> str | None:
        if beat is None or process == self.process:
            return beat
        seen, since = self._beats_seen.get(process, ("", 0))
        if seen == beat:
            return beat if time.monotonic() < since + LEASE else None
        if len(self._beats_seen) >= _MOST_WATCHED:
            self._beats_seen.clear()
        self._beats_seen[process] = beat, time.monotonic()
        return beat
