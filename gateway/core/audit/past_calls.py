"""The rules' `called` for a recorded call, where no rule read it at the time and so it was not kept."""

import bisect
from collections import Counter, deque
from collections.abc import Sequence

from gateway.core.calls.called import Called
from gateway.core.conversation import threads
from gateway.core.conversation.threads import HOUR
from gateway.core.journal import marks
from gateway.core.journal.record import Call, Record, tools_that_ran
from gateway.core.journal.store import Found, Store


class PastCalls:
    """It is shown the trail a page at a time, from old to new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads: dict[str, tuple[list[str], list[str]] | None] = {}  # refs and tools; None: not known
        self._last_hour: dict[str, deque[tuple[float, str]]] = {}  # their marks are gone by now

    async def turn_to(self, records: Sequence[Record]) -> None:
        named = {run.opened.thread_id for run in records if run.calls and run.opened.thread_id}
        named = {thread for thread in named if not threads.is_last_hour(thread)}
        found = await self._store.lookup(
            [key(thread) for thread in named for key in (marks.thread_key, marks.thread_calls_key)]
        )
        self._threads = {thread: _ran_in(thread, found) for thread in named}
        if records:
            self._forget_before(records[0].opened.time - HOUR)
        for run in records:
            if threads.is_last_hour(run.opened.thread_id):
                ran = ((call.started or 0, call.names.own) for call in run.calls.values() if call.ran)
                self._last_hour.setdefault(run.opened.thread_id, deque()).extend(ran)

    def called_before(self, call: Call, record: Record) -> Called:
        if (earlier := self._before_the_run(record)) is None:
            return Called(None)
        for made in record.rounds:
            calls = list(made.calls.values())
            if call in calls:
                in_order = calls[: calls.index(call)] if made.sequential else []
                alongside = [other.names.own for other in calls if other is not call and other.findings.tool]
                return Called(earlier + tools_that_ran(in_order), alongside)
            earlier += tools_that_ran(calls)
        return Called(earlier)

    def _before_the_run(self, record: Record) -> list[str] | None:
        thread, began, inherited = (
            record.opened.thread_id,
            record.opened.time,
            Counter(record.inherited.called),
        )
        if not thread:
            return None if record.inherited.in_doubt else list(inherited.elements())
        if threads.is_last_hour(thread):
            return [tool for sent, tool in self._last_hour[thread] if began - HOUR < sent < began]
        if (in_thread := self._threads[thread]) is None:
            return None
        refs, tools = in_thread
        earlier = tools[: bisect.bisect(refs, record.id)]
        return [*(inherited - Counter(earlier)).elements(), *earlier]

    def _forget_before(self, moment: float) -> None:
        for thread, calls in list(self._last_hour.items()):
            while calls and calls[0][0] < moment:
                calls.popleft()
            if not calls:
                del self._last_hour[thread]


def _ran_in(thread: str, found: Found) -> tuple[list[str], list[str]] | None:
    if threads.began_in_doubt(thread, found):
        return None
    ran, _ = threads.ran_and_awaited(found.get(marks.thread_calls_key(thread), {}))
    return list(ran), list(ran.values())
