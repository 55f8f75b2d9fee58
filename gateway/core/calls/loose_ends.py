"""Records the endings of calls that end with no request present.

An approval lapses, an operator says no after the client has gone, or a script is never resumed. The audit
trail can work that out from the clock, but sums, metrics and the webhook learn only of entries. So each run
in which this can happen is listed in the store, and any process writes down what the trail already shows.
"""

import contextlib
import time
from collections.abc import Callable

from gateway.core.calls import approvals
from gateway.core.calls.trail import Shown, Trail
from gateway.core.journal import marks
from gateway.core.journal.entries import CallAbandoned, CallEntry, CallRefused
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, Conflict, Mark, StoreDown
from gateway.core.watcher import Watcher

_GRACE = 1.0  # a request that is present gets this long to record an ending itself
_LONGEST_PAUSE = 60.0
_RUNS_A_SWEEP = 200


class LooseEnds:
    def __init__(self, journals: Journals, watch: Callable[[], Watcher]) -> None:
        self._journals = journals
        self._watch = watch

    async def sweep(self) -> None:
        due: list[Mark] = []
        with contextlib.suppress(StoreDown):
            async for page in self._journals.store.scan(marks.LOOSE_ENDS, exactly=True):
                due += (mark for mark in page if float(mark.value or 0) + _GRACE <= time.time())
            for mark in due[:_RUNS_A_SWEEP]:
                await self._tie_up(mark)

    async def _tie_up(self, listed: Mark) -> None:
        journal = (await self._journals.load([listed.field])).get(listed.field)
        replacement = listed.removal()
        if journal is not None:
            await self._record_endings(journal)
            if due := _next_look(journal.record):
                replacement = marks.loose_end(listed.field, due, self._journals.retention)
        with contextlib.suppress(Conflict):  # the run has moved on, and is listed anew
            await self._journals.store.commit(Change(marks=[replacement], expected=[listed]))

    async def _record_endings(self, journal: Journal) -> None:
        record, seen = journal.record, journal.version
        trail = await Trail.of([record], self._journals)
        entries: list[CallEntry] = []
        withdrawals: list[Mark] = []
        for call in record.open_calls:
            state, result = trail.standing(call, record)
            if state is not Shown.DONE or result is None or call.is_sent:  # a result may yet arrive
                continue
            withdrawals += approvals.withdrawal(call, record)
            entries.append(
                CallAbandoned(call.ref) if call.is_in_script else CallRefused(call.ref, call.report, result)
            )
        if entries and await journal.commit(entries, lambda: journal.version == seen, withdrawals):
            watcher = self._watch()
            watcher.identified(record.caller, record.opened.model)
            for entry in entries:
                if isinstance(entry, CallRefused):
                    watcher.call_ended(record.calls[entry.ref])
            watcher.left(record.id)


def _next_look(record: Record) -> float | None:
    """When one of its calls may next end by itself. None if none can."""
    moments = [call.approval.expires for call in record.open_calls if call.approval and call.is_unsent]
    if any(call.is_in_script for call in record.open_calls):
        moments.append(time.time() + _LONGEST_PAUSE)
    return min(moments, default=None)
