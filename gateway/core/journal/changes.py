"""Waiting for a run's journal to grow.

A commit in this process wakes its waiters at once. Other processes' commits are found by one read for all
the waiters together, which comes less often as they grow in number.
"""

import asyncio
import contextlib

from gateway.core.journal.store import Store, StoreDown
from gateway.core.tasks import watched

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_PAUSE_FOR_EACH_RUN = 0.001


class Changes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiters: dict[str, dict[asyncio.Event, int]] = {}  # by run: the version that each has seen
        self._reader: asyncio.Task[None] | None = None

    async def wait(self, run_id: str, version: int, seconds: float) -> None:
        """Returns when the journal may have more than `version` batches, or after so many seconds."""
        waiters = self._waiters.setdefault(run_id, {})
        waiters[changed := asyncio.Event()] = version
        if self._reader is None or self._reader.done():
            self._reader = watched(self._read_while_anyone_waits())
        timer = asyncio.get_running_loop().call_later(max(seconds, 0.001), changed.set)
        try:
            await changed.wait()
        finally:
            timer.cancel()
            del waiters[changed]
            if not waiters:
                del self._waiters[run_id]

    def wake(self, run_id: str) -> None:
        for changed in self._waiters.get(run_id, ()):
            changed.set()

    def wake_all(self) -> None:
        for run_id in self._waiters:
            self.wake(run_id)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.cancel()

    async def _read_while_anyone_waits(self) -> None:
        while self._waiters:
            pause = len(self._waiters) * _PAUSE_FOR_EACH_RUN
            await asyncio.sleep(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            seen = {run_id: min(waiters.values()) for run_id, waiters in self._waiters.items()}
            with contextlib.suppress(StoreDown):
                for run_id in await self._store.read(seen):
                    self.wake(run_id)
