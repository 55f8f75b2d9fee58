"""One run's journal: its record in memory, kept in step with the store.

Several processes may write to one journal: the run's owner, a retry, an approver, the run that carries
the user's yes. Whatever must happen only once is committed on a condition, which is checked again
whenever another writer got there first.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Self

from gateway.core.errors import HUNG_UP, GatewayError
from gateway.core.journal.process import Process
from gateway.core.journal.record import Entry, Record
from gateway.core.journal.store import Change, Conflict, Mark, StoreDown
from gateway.core.jsontext import dumps, loads_own

POLL = 0.1


class Journal:
    def __init__(self, process: Process, run_id: str) -> None:
        self.record = Record(run_id)
        self.attempt: int | None = None  # None: we write as a guest, not as the run's owner
        self.store_was_down = (
            False  # the store was down as the run began, so it may be a retry for all we know
        )
        self.retry_key: str | None = None
        self._process = process
        self._version = 0
        self._entries: list[Entry] = []  # noted, and not yet saved
        self._marks: list[Mark] = []
        self._resumable = False
        self._findable = False  # by `retry_key`
        self._lock = asyncio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self.end(error)

    def end(self, error: BaseException | None) -> None:
        """With no error, the answer was delivered."""
        if self.attempt is None or (error is None and not self._resumable):
            return
        ending: Entry = {"status": 200}
        if error is not None:
            self.disconnect()
            ending = {"status": 500 if isinstance(error, Exception) else HUNG_UP}
            if isinstance(error, GatewayError):
                ending = {"status": error.status, "error": error.message}
        elif self.retry_key is not None:
            self._marks.append(Mark(self.retry_key, self.record.id, None))
        self.write("ended", **ending)
        self._process.spawn(self.save())

    def open(self, **fields: object) -> None:
        self.attempt = 0
        self.write("opened", owner=self._process.id, **fields)

    def connect(self) -> None:
        """From now on a retry may come looking for this run."""
        self._resumable = True
        self._process.connected[self.record.id] = self

    def disconnect(self) -> None:
        if self._process.connected.get(self.record.id) is self:
            del self._process.connected[self.record.id]

    def become_resumable(self) -> None:
        if self.retry_key is not None and self.attempt is not None and not self._findable:
            self._findable = True
            self.connect()
            self._marks.append(Mark(self.retry_key, self.record.id, "", self._process.retention))

    def write(self, kind: str, *marks: Mark, **fields: object) -> None:
        """Note an entry of the owner's."""
        self.note({"kind": kind, "attempt": self.attempt, "time": time.time(), **fields}, *marks)

    def note(self, entry: Entry, *marks: Mark) -> None:
        """Takes effect here at once, and is stored with the next commit."""
        self.record.apply(entry)
        self._entries.append(entry)
        self._marks += marks

    def unmark(self, removals: Iterable[Mark]) -> None:
        self._marks += removals

    async def save(self) -> None:
        """Store what has been noted. If the store is down, what a retry would need is stored later."""
        try:
            await self._flush()
        except StoreDown:
            if self._resumable or self.attempt is None:
                self._process.try_later(self._flush)

    async def commit(
        self,
        entries: Sequence[Entry],
        provided: Callable[[], bool],
        marks: Sequence[Mark] = (),
        claims: Sequence[Mark] = (),
    ) -> bool:
        """Store entries, which then take effect, unless the condition fails. Raises StoreDown or Taken."""
        async with self._lock:
            while self._still_ours() and provided():
                if await self._append(entries, marks, claims):
                    return True
        return False

    async def refresh(self) -> None:
        async with self._lock:
            await self._catch_up()
        self._still_ours()

    def take_in(self, batches: Iterable[bytes]) -> Self:
        for batch in batches:
            self._version += 1
            for entry in loads_own(batch):
                self.record.apply(entry)
        return self

    async def _flush(self) -> None:
        async with self._lock:
            while self._entries and not await self._append((), (), ()):
                pass
        if self.record.ending is not None:
            self.disconnect()

    async def _append(self, entries: Sequence[Entry], marks: Sequence[Mark], claims: Sequence[Mark]) -> bool:
        noted, marked = len(self._entries), len(self._marks)
        batch = dumps([*self._entries, *entries])
        try:
            await self._process.store.commit(
                Change(self.record.id, self._version, batch, [*self._marks, *marks], claims)
            )
        except Conflict:
            if not await self._catch_up():
                self._entries, self._marks = [], []  # they can never be stored, so they must not be retried
                raise StoreDown("it has lost part of a run's journal") from None
            return False
        self._version += 1
        del self._entries[:noted], self._marks[:marked]
        for entry in entries:
            self.record.apply(entry)
        return True

    async def _catch_up(self) -> bool:
        batches = (await self._process.store.read({self.record.id: self._version})).get(self.record.id, ())
        self.take_in(batches)
        return bool(batches)

    def _still_ours(self) -> bool:
        if self.attempt is not None and self.attempt != self.record.attempt:
            raise GatewayError(409, "A retry of this request has taken over its run.", code="run_taken_over")
        return True


async def load(process: Process, run_ids: Iterable[str]) -> dict[str, Journal]:
    """As a guest. Runs that have been pruned are left out."""
    stored = await process.store.read(dict.fromkeys(run_ids, 0))
    journals = (Journal(process, run_id).take_in(batches) for run_id, batches in stored.items())
    return {journal.record.id: journal for journal in journals if journal.record.opened}
