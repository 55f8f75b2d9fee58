"""Settles the calls that an operator has decided on with no request waiting (`wait: false`).

The decision lists the call in the store. Every serving process looks at that list, and leads each call
through its usual life, as its caller; the journal lets only one of them send it.
"""

import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.lifecycle import CallLifecycle
from gateway.core.catalog.offer import Offer
from gateway.core.journal import marks
from gateway.core.journal.call import Call, run_of
from gateway.core.journal.facts import Certainty
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, StoreDown
from gateway.core.memory.history import History
from gateway.core.memory.lookup import load_leaders
from gateway.core.memory.threads import Thread
from gateway.core.policy.callers import Scope
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.watcher import Watcher

SWEEP_EVERY = 1.0


_LONGEST_PAUSE = 60.0


class _Pause(NamedTuple):
    seconds: float
    ends: float


class DeferredCalls:
    def __init__(
        self,
        journals: Journals,
        newest: Callable[[], Snapshot],
        watch: Callable[[], Watcher],
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        """`catch_up` reads the stored keys and agents, which another process may just have changed."""
        self._catch_up = catch_up
        self._journals = journals
        self._newest = newest
        self._watch = watch
        self._at_work: set[str] = set()
        self._pauses: dict[str, _Pause] = {}  # of the calls that could not be sent

    async def sweep(self) -> None:
        """Take up what other processes, or an earlier life of this one, have left."""
        found = await self._journals.find([marks.DECIDED_CALLS])
        if found is None:
            return
        listed = found.get(marks.DECIDED_CALLS, {})
        self._pauses = {ref: pause for ref, pause in self._pauses.items() if ref in listed}
        for call_ref in listed:
            if call_ref not in self._pauses or self._pauses[call_ref].ends <= time.monotonic():
                self.take_up(call_ref)

    def take_up(self, call_ref: str) -> None:
        if call_ref not in self._at_work:
            self._at_work.add(call_ref)
            self._journals.work.spawn(self._settle(call_ref))

    async def _settle(self, call_ref: str) -> None:
        try:
            with contextlib.suppress(StoreDown):  # it stays on the list for the next sweep
                journal = (await self._journals.load([run_of(call_ref)])).get(run_of(call_ref))
                call = journal.record.calls.get(call_ref) if journal else None
                if (
                    journal is not None
                    and call is not None
                    and call.is_deferred
                    and not self._must_wait(call)
                ):
                    await self._lead(call, journal)
                    self._pause(call_ref)
                if call is None or call.is_settled:
                    await self._journals.store.commit(
                        Change(marks=[marks.decided_call(call_ref, 0).removal()])
                    )
        finally:
            self._at_work.discard(call_ref)

    def _must_wait(self, call: Call) -> bool:
        """Whether the call could go but for its server, which is known to be down."""
        servers = self._newest().toolbox.servers
        is_down = any(server.name == call.report.server and not server.up for server in servers)
        return is_down and call.may_yet_start(time.time())

    def _pause(self, call_ref: str) -> None:
        """Each try is recorded in the call's journal, so tries that fail come less and less often."""
        last = self._pauses.get(call_ref)
        seconds = min(last.seconds * 2, _LONGEST_PAUSE) if last else SWEEP_EVERY / 2
        self._pauses[call_ref] = _Pause(seconds, time.monotonic() + seconds)

    async def _lead(self, call: Call, journal: Journal) -> None:
        opened = journal.record.opened
        await self._catch_up()
        history = await self._history_of(journal.record)
        with self._newest() as snapshot:
            # All is on offer: the lifecycle asks of any held call whether its caller may still make it.
            scope = Scope(plugins=tuple(server.name for server in snapshot.toolbox.servers))
            caller = journal.record.caller_of(call)
            request = RunRequest(journal.record.id, opened.api, caller, scope)
            offer, watcher = Offer(request.ask, snapshot.toolbox.catalog, scope), self._watch()
            context = CallContext(request, snapshot, self._journals, watcher, offer, history)
            watcher.identified(caller, opened.model)
            try:
                await CallLifecycle(call, CallGroup(journal, [call]), context).settle()
            finally:
                watcher.left(journal.record.id)

    async def _history_of(self, record: Record) -> History:
        """As much of the conversation as the run has kept."""
        inherited = record.inherited
        history = History([], facts=inherited.facts, certainty=inherited.certainty)
        history.ancestors = list((await self._journals.load(inherited.ancestors)).values())
        await load_leaders(self._journals, history.through(record))
        if thread_id := record.opened.thread_id:
            found = await self._journals.store.lookup([marks.thread_key(thread_id)])
            history.thread = Thread.of(thread_id, found, if_new=Certainty.ABRIDGED)
        return history
