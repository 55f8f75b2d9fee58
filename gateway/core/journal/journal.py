"""One run's journal: its record in memory, kept in step with the store.

Several processes may write to one journal: the run's owner, and as guests an approver or the run that
carries the user's yes. Whatever must happen only once is committed on a condition, which is checked again
whenever another writer got there first.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, Self

from gateway.core.errors import GatewayError
from gateway.core.journal import codec
from gateway.core.journal.backlog import Backlog
from gateway.core.journal.changes import Changes
from gateway.core.journal.entries import Entry, OwnersEntry
from gateway.core.journal.news import News
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, Conflict, Count, Mark, Store, StoreDown


class Index(Protocol):
    """Gives the marks by which later requests find a run. `retries.index` has them."""

    def on_opening(self, run_id: str) -> list[Mark]: ...

    def on_first_call(self, run_id: str) -> list[Mark]: ...
    def on_ending(self, record: Record, *, delivered: bool) -> list[Mark]: ...


Listener = Callable[[Record, News], None]


class Journal:
    def __init__(
        self,
        run_id: str,
        store: Store,
        changes: Changes,
        backlog: Backlog,
        listeners: Sequence[Listener] = (),
    ) -> None:
        self.record = Record(run_id)
        self.attempt: int | None = None  # ours, if we have ever owned the run
        self.store_was_down = False  # as the run began, so it may be a retry for all we know
        self.retry_index: Index | None = None  # if a request has opened or resumed the run
        self._store = store
        self._changes = changes
        self._backlog = backlog
        self._listeners = listeners
        self.version = 0  # how many batches it has taken in
        self._staged: list[Entry] = []
        self._staged_marks: list[Mark] = []
        self._staged_counts: list[Count] = []
        self._is_findable = False
        self._is_expected = False
        self._lock = asyncio.Lock()

    @property
    def is_owner(self) -> bool:
        return self.attempt is not None

    @property
    def is_first_attempt(self) -> bool:
        """We opened the run: we are neither a retry nor a guest."""
        return self.attempt == 0

    @property
    def may_be_awaited(self) -> bool:
        """Whether another request may come looking for what we write."""
        return self._is_findable or self._is_expected or self.record.claimed or not self.is_first_attempt

    def require_durable(self) -> None:
        """Another request will act on what is staged. So if the store is down, it is written later."""
        self._is_expected = True

    def become_findable(self) -> None:
        """From the next commit on, a retry or the next turn finds this run."""
        if self.retry_index is not None and not self._is_findable:
            self._is_findable = True
            self._staged_marks += self.retry_index.on_first_call(self.record.id)

    def stage(self, entry: Entry, *marks: Mark) -> None:
        """The entry takes effect here at once, and is stored with the next commit."""
        self.record.apply(self._stamped(entry))
        self._staged.append(entry)
        self._staged_marks += marks

    def stage_marks(self, marks: Iterable[Mark]) -> None:
        """They are stored with the next commit."""
        self._staged_marks += marks

    def stage_counts(self, counts: Iterable[Count]) -> None:
        """They are added with the next commit, however late that is. They must have no limit."""
        self._staged_counts += counts

    async def save(self) -> None:
        """Store what is staged. If the store is down, what another request would need is stored later."""
        try:
            await self._flush()
        except StoreDown:
            if self.may_be_awaited or self._staged_counts:
                self._backlog.add(self._flush)

    async def commit(
        self,
        entries: Sequence[Entry],
        provided: Callable[[], bool] = lambda: True,
        marks: Sequence[Mark] = (),
        claims: Sequence[Mark] = (),
        counts: Sequence[Count] = (),
        *,
        is_durable: bool = False,
    ) -> bool:
        """Store entries, which then take effect, if the condition holds.

        Raises StoreDown, ClaimHeld or LimitReached.
        """
        entries = [self._stamped(entry) for entry in entries]
        async with self._lock:
            while True:
                self._raise_if_taken_over()
                if not provided():
                    return False
                if await self._append(entries, marks, claims, counts, is_durable=is_durable):
                    return True

    async def save_if(self, expected: Sequence[Mark]) -> None:
        """Store a new run's first entries, if these marks are as given. Raises Conflict or StoreDown."""
        batch = codec.encode(self._staged)
        is_durable = self.record.opened.change is not None  # a revocation must outlast a power cut
        await self._store.commit(
            Change(self.record.id, 0, batch, self._staged_marks, expected=expected, is_durable=is_durable)
        )
        self.version, self._staged, self._staged_marks = 1, [], []
        self._publish()

    async def refresh(self) -> None:
        async with self._lock:
            await self._catch_up()
        self._raise_if_taken_over()

    async def wait_for_change(self, seconds: float) -> None:
        """Sleep until anyone writes to the journal or calls `wake`, or for so long; then refresh it."""
        await self._changes.wait(self.record.id, self.version, seconds)
        with contextlib.suppress(StoreDown):
            await self.refresh()

    def wake(self) -> None:
        self._changes.wake(self.record.id)

    def take_in(self, batches: Iterable[bytes]) -> Self:
        ours = len(self.record.news)
        for batch in batches:
            self.version += 1
            for entry in codec.decode(batch):
                self.record.apply(entry)
        del self.record.news[ours:]  # whoever stored those entries has passed on their news
        return self

    def start_from(self, outline: bytes) -> None:
        """Take in an outline, in place of the batches that it was made from."""
        self.take_in([outline])
        assert self.record.outline is not None
        self.version = self.record.outline.version

    def _publish(self) -> None:
        stored, self.record.news = self.record.news, []
        for news in stored:
            for listener in self._listeners:
                listener(self.record, news)

    def _stamped(self, entry: Entry) -> Entry:
        if isinstance(entry, OwnersEntry):
            assert self.attempt is not None, "only a run's owner writes such an entry"
            entry.attempt, entry.time = self.attempt, time.time()
        return entry

    async def _flush(self) -> None:
        async with self._lock:
            while self._staged or self._staged_marks or self._staged_counts:
                await self._append((), (), (), ())

    async def _append(
        self,
        entries: Sequence[Entry],
        marks: Sequence[Mark],
        claims: Sequence[Mark],
        counts: Sequence[Count],
        *,
        is_durable: bool = False,
    ) -> bool:
        """False if another writer got there first; its entries have then been taken in."""
        staged, staged_marks, staged_counts = (
            len(self._staged),
            len(self._staged_marks),
            len(self._staged_counts),
        )
        batch = codec.encode([*self._staged, *entries])
        marks, counts = [*self._staged_marks, *marks], [*counts, *self._staged_counts]
        try:
            await self._store.commit(
                Change(self.record.id, self.version, batch, marks, claims, counts, (), is_durable)
            )
        except Conflict:
            if not await self._catch_up():
                self._staged, self._staged_marks, self._staged_counts = [], [], []  # they can never be stored
                raise StoreDown("it has lost part of a run's journal") from None
            return False
        self.version += 1
        del self._staged[:staged], self._staged_marks[:staged_marks], self._staged_counts[:staged_counts]
        for entry in entries:
            self.record.apply(entry)
        self._publish()
        self.wake()
        return True

    async def _catch_up(self) -> bool:
        batches = (await self._store.read({self.record.id: self.version})).get(self.record.id, ())
        self.take_in(batches)
        for entry in self._staged:  # in the store they will come after the others' entries
            self.record.apply(entry)
        return bool(batches)

    def _raise_if_taken_over(self) -> None:
        if self.is_owner and self.attempt != self.record.attempt:
            raise GatewayError(409, "A retry of this request has taken over its run.", code="run_taken_over")
