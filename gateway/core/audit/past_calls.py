"""The rules' `called` for a recorded call, where no rule read it at the time and so it was not kept."""

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gateway.core.calls.called import Called
from gateway.core.journal import marks
from gateway.core.journal.call import Call, tools_that_ran
from gateway.core.journal.facts import Certainty
from gateway.core.journal.record import Record
from gateway.core.journal.store import Found, Store
from gateway.core.memory import threads
from gateway.core.memory.threads import HOUR


class _Held(NamedTuple):
    """A call that waited for an approval, and so may have run after later ones."""

    ref: str
    tool: str
    until: float
    is_deferred: bool


class PastCalls:
    """It is shown the trail a page at a time, from old to new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads: dict[str, dict[str, str] | None] = {}  # tools by their calls' refs; None: not known
        self._last_hour: dict[str, deque[tuple[float, str]]] = {}  # their marks are gone by now
        self._held: dict[str, list[_Held]] = {}  # by the id of their thread or, with none, of their run

    async def turn_to(self, records: Sequence[Record]) -> None:
        named = {run.opened.thread_id for run in records if run.calls and run.opened.thread_id}
        named = {thread for thread in named if not threads.is_last_hour(thread)}
        found = await self._store.lookup(
            [key(thread) for thread in named for key in (marks.thread_key, marks.thread_calls_key)]
        )
        self._threads = {thread: _ran_in(thread, found) for thread in named}
        if records:
            self._forget(records[0].opened.time)
        for run in records:
            for call in run.calls.values():
                if (approval := call.approval) is not None:
                    held = _Held(
                        call.ref, call.names.own, call.started or approval.expires, approval.deferred
                    )
                    self._held.setdefault(run.opened.thread_id or run.id, []).append(held)
            if threads.is_last_hour(run.opened.thread_id):
                ran = ((call.started or 0, call.names.own) for call in run.calls.values() if call.ran)
                self._last_hour.setdefault(run.opened.thread_id, deque()).extend(ran)

    def called_before(self, call: Call, record: Record) -> Called:
        moment = call.started or record.opened.time
        places = [record.opened.thread_id] if record.opened.thread_id else record.inherited.ancestors
        waiting = [
            held
            for place in places
            for held in self._held.get(place, ())
            if held.ref < record.id and held.until > moment
        ]
        if (earlier := self._before_the_run(record, moment, {held.ref for held in waiting})) is None:
            return Called(None)
        may_run = [held.tool for held in waiting if held.is_deferred]
        if call.parent is not None:
            sent_before = (other for other in record.calls.values() if (other.started or math.inf) < moment)
            return Called(earlier + tools_that_ran(sent_before), may_run)
        for reply in record.rounds:
            calls = list(reply.calls.values())
            if call in calls:
                in_order = calls[: calls.index(call)] if reply.sequential else []
                others = calls[calls.index(call) :] if reply.sequential else calls
                may_run += (other.names.own for other in others if other is not call and other.report.tool)
                return Called(earlier + tools_that_ran(in_order), may_run)
            for other in calls:
                if other.approval and other.approval.deferred and (other.started or math.inf) > moment:
                    may_run.append(other.names.own)
                elif other.ran:
                    earlier += tools_that_ran([other, *other.inner])
        return Called(earlier, may_run)

    def _before_the_run(self, record: Record, moment: float, not_yet: set[str]) -> list[str] | None:
        thread, inherited = record.opened.thread_id, record.inherited
        if not thread:
            return _each_time(inherited.facts.called) if inherited.certainty is Certainty.SURE else None
        if threads.is_last_hour(thread):
            return [tool for sent, tool in self._last_hour[thread] if moment - HOUR < sent < moment]
        if (ran := self._threads[thread]) is None:
            return None
        earlier = [tool for ref, tool in ran.items() if ref < record.id and ref not in not_yet]
        return _each_time(Counter(inherited.facts.called) - Counter(earlier)) + earlier

    def _forget(self, now: float) -> None:
        """What no run from now on can see."""
        for thread, calls in list(self._last_hour.items()):
            while calls and calls[0][0] < now - HOUR:
                calls.popleft()
            if not calls:
                del self._last_hour[thread]
        self._held = {
            place: held for place, held in self._held.items() if any(one.until > now for one in held)
        }


def _each_time(times_by_tool: Mapping[str, int]) -> list[str]:
    return [tool for tool, times in times_by_tool.items() for _ in range(times)]


def _ran_in(thread: str, found: Found) -> dict[str, str] | None:
    if threads.began_in_doubt(thread, found):
        return None
    return threads.ran_and_awaited(found.get(marks.thread_calls_key(thread), {}))[0]
