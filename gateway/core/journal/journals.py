"""The journals in a store, as one process opens, loads and ends them."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakValueDictionary

from gateway.core.journal import marks
from gateway.core.journal.backlog import Backlog
from gateway.core.journal.changes import Changes
from gateway.core.journal.entries import RunEnded, RunOpened
from gateway.core.journal.journal import Journal, Listener
from gateway.core.journal.kept import Kept
from gateway.core.journal.leases import BEAT, RETRY_WINDOW, Lease
from gateway.core.journal.run_ids import first_run_id
from gateway.core.journal.store import Change, Found, Mark, Store, StoreDown
from gateway.core.policy.callers import Caller
from gateway.core.tasks import Tasks

_PRUNE_EVERY = 900.0
_RUNS_AT_ONCE = 200
_BYTES_A_TURN = 200_000  # of the event loop


class Journals:
    def __init__(self, store: Store, retention: float) -> None:
        self.store = store
        self.kept = Kept(store)
        self.retention = retention  # for how many seconds a conversation can go on
        self.trail_retention = retention  # for how many a run is kept, which may be longer
        self.listeners: list[Listener] = []
        self.is_shutting_down = False
        self.work = Tasks()  # calls that outlive their clients, and the recording of how runs ended
        self._backlog = Backlog(store)
        self._changes = Changes(store)
        self._chores = Tasks()
        self.lease = Lease(store, self._backlog)
        # The runs that requests here have opened or taken over, and have not given up.
        self.connected: WeakValueDictionary[str, Journal] = WeakValueDictionary()

    async def start(self) -> None:
        with contextlib.suppress(StoreDown):
            await self.store.open()
        await self.lease.renew()
        self._chores.repeat(self.lease.renew, BEAT)

    def keep_pruning(self) -> None:
        """Call this once the retention is known."""
        self._chores.repeat(self._prune, min(_PRUNE_EVERY, max(self.retention, BEAT)), at_once=True)

    def begin_shutdown(self) -> None:
        """Wake all who wait, so that those whom another process can serve as well let go."""
        self.is_shutting_down = True
        self._changes.wake_all()

    async def close(self) -> None:
        had_started = self._chores.is_busy
        await self.work.close(grace=BEAT)  # requests that were cut off are recording that
        await self._chores.close()
        self._changes.close()
        if had_started:
            await self.lease.give_up()
        await self.store.close()

    def open(self, run_id: str, opening: RunOpened) -> Journal:
        """A new run, which this process owns."""
        journal = self._journal(run_id)
        journal.attempt = 0
        journal.stage(opening, *self.listing_by_person(run_id, opening))
        self.connected[run_id] = journal
        return journal

    def listing_by_person(self, run_id: str, caller: Caller | RunOpened) -> list[Mark]:
        """The marks by which a run is found from its caller's names.

        They outlast it, since pruning may lag.
        """
        names, seconds = filter(None, (caller.user, *caller.aliases)), 2 * self.trail_retention
        return [marks.run_of_person(name, run_id, caller.key_name, seconds) for name in names]

    async def load(
        self, run_ids: Iterable[str], outlines: Mapping[str, bytes] | None = None
    ) -> dict[str, Journal]:
        """Load these runs' journals without taking ownership. Runs that have been pruned are left out.

        Of a run that has one of these outlines, only what has been added since is read.
        """
        wanted = list(dict.fromkeys(run_ids))
        loaded: dict[str, Journal] = {}
        decoded = 0
        for at in range(0, len(wanted), _RUNS_AT_ONCE):
            some = {run_id: self._journal(run_id) for run_id in wanted[at : at + _RUNS_AT_ONCE]}
            if outlines:
                for run_id in some.keys() & outlines.keys():
                    some[run_id].start_from(outlines[run_id])
            stored = await self.store.read({run_id: journal.version for run_id, journal in some.items()})
            for run_id, batches in stored.items():
                some[run_id].take_in(batches)
                if (decoded := decoded + sum(map(len, batches))) > _BYTES_A_TURN:
                    decoded = 0
                    await asyncio.sleep(0)  # others get their turn
            loaded |= some
        return {run_id: journal for run_id, journal in loaded.items() if journal.record.owner}

    async def refresh(self, journals: Sequence[Journal]) -> None:
        """One read finds those that have grown."""
        by_id = {journal.record.id: journal for journal in journals}
        if by_id:
            for run_id in await self.store.read({run_id: run.version for run_id, run in by_id.items()}):
                await by_id[run_id].refresh()

    async def find(self, keys: Sequence[str]) -> Found | None:
        """The marks under these keys, or None if the store is down."""
        try:
            return await self.store.lookup(keys)
        except StoreDown:
            return None

    async def write_when_possible(self, change: Change) -> None:
        """Make a change that has no condition: now or, if the store is down, once it is back."""

        async def write() -> None:
            await self.store.commit(change)

        try:
            await write()
        except StoreDown:
            self._backlog.add(write)

    def end(self, journal: Journal, ending: RunEnded) -> None:
        """Record how a run that we own has ended. Unless it was delivered, a retry may now take it over."""
        if not ending.delivered:
            self.disconnect(journal)
        elif not journal.may_be_awaited:
            return  # nobody will ask, and a stored answer with no ending reads as delivered
        if journal.may_be_awaited and journal.retry_index is not None:
            journal.stage_marks(journal.retry_index.on_ending(journal.record, delivered=ending.delivered))
        if not ending.delivered and any(call.is_in_script for call in journal.record.calls.values()):
            journal.stage_marks(
                [marks.loose_end(journal.record.id, time.time() + RETRY_WINDOW, self.retention)]
            )
        journal.stage(ending)
        self.work.spawn(journal.save())

    def is_serving(self, run_id: str) -> bool:
        """Whether a request in this process is still at work on the run."""
        journal = self.connected.get(run_id)
        return journal is not None and not journal.record.delivered

    def disconnect(self, journal: Journal) -> None:
        if self.connected.get(journal.record.id) is journal:
            del self.connected[journal.record.id]

    def _journal(self, run_id: str) -> Journal:
        return Journal(run_id, self.store, self._changes, self._backlog, self.listeners)

    async def _prune(self) -> None:
        with contextlib.suppress(StoreDown):
            await self.store.prune(first_run_id(time.time() - self.trail_retention))
