"""The rules' `called`: the tools that ran before a call, in its conversation and its thread."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.journal import marks
from gateway.core.journal.call import Call, run_of
from gateway.core.journal.facts import Certainty
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import StoreDown
from gateway.core.memory import threads
from gateway.core.memory.history import History


class Called(NamedTuple):
    ran: Sequence[str] | None = ()  # None: there is no telling
    may_run: Sequence[str] = ()  # these count only against a call


async def called_before(call: Call, group: CallGroup, context: CallContext) -> Called:
    """What the rules are to be told ran before this call.

    The other calls of its group have run only if the group runs in order. Otherwise they may run.
    """
    history, record, thread = context.history, group.journal.record, context.history.thread
    ran, awaited = dict[str, str](), dict[str, str]()
    if thread is not None:
        found = await context.journals.find([key := marks.thread_calls_key(thread.id)])
        if found is None and call.approval:
            raise StoreDown  # a moment's doubt must not deny for good what a person has approved
        if found is None or thread.certainty is not Certainty.SURE:
            return Called(None)
        ran, awaited = threads.ran_and_awaited(found.get(key, {}))
        await _follow_up(awaited, ran, context.journals)
    elif history.certainty is not Certainty.SURE:
        return Called(None)
    ran |= _ran(history, record)
    awaited |= _awaited(history, record)
    at_once = {call.ref} if group.sequential else {other.ref for other in group.calls}
    in_sight = {ref: tool for ref, tool in ran.items() if ref not in at_once}
    earlier = Counter(tool for ref, tool in ran.items() if ref not in record.calls)
    may_run = [tool for ref, tool in awaited.items() if ref not in at_once and ref not in ran]
    may_run += (tool for ref, tool in _alongside(call, group, context).items() if ref not in in_sight)
    return Called(
        [*(Counter(history.facts.called) - earlier).elements(), *in_sight.values()],
        may_run,
    )


def enter_thread(journal: Journal, context: CallContext) -> None:
    """Stage what a thread must know of a run. A new thread takes over what ran in its first history."""
    history, record, retention = context.history, journal.record, context.journals.retention
    if (thread := history.thread) is None:
        return
    journal.require_durable()
    if thread.is_new:
        journal.stage_marks(thread.opening_marks(retention))
    if thread.is_new or history.facts.read.keys() - thread.facts.read.keys():
        journal.stage_marks(threads.noting([thread.id], history.facts, retention))
    if thread.is_new or record.opened.thread_id != thread.id:
        ran = _ran(history, record)
        out_of_sight = (Counter(history.facts.called) - Counter(ran.values())).elements()
        for ref, tool in (ran | {f"inherited-{at}": tool for at, tool in enumerate(out_of_sight)}).items():
            journal.stage_marks(threads.count_as_ran([thread.id], ref, tool, retention))
        for ref, tool in _awaited(history, record).items():
            journal.stage_marks(threads.count_as_awaited([thread.id], ref, tool, retention))


async def _follow_up(awaited: dict[str, str], ran: dict[str, str], journals: Journals) -> None:
    """Move the awaited calls that have run by now into `ran`, and drop those that never will.

    A call of this thread may have joined one of another thread, which tells only its own thread how it ends.
    """
    if not awaited:
        return
    runs, now = await journals.load({run_of(ref) for ref in awaited}), time.time()
    for call in [call for run in runs.values() for call in run.record.calls.values() if call.ref in awaited]:
        if call.counts_as_called:
            ran[call.ref] = awaited.pop(call.ref)
        elif not call.was_unsent_in_a_backup and (call.is_settled or call.refusal(now)):
            del awaited[call.ref]


def _ran(history: History, record: Record) -> dict[str, str]:
    return _tools_of(call for call in history.calls(record) if call.counts_as_called)


def _awaited(history: History, record: Record) -> dict[str, str]:
    now = time.time()
    return _tools_of(
        call
        for call in history.calls(record)
        if call.was_unsent_in_a_backup or (call.is_deferred and call.may_yet_start(now))
    )


def _tools_of(calls: Iterable[Call]) -> dict[str, str]:
    return {call.ref: call.report.tool for call in calls if call.report.tool}


def _alongside(call: Call, group: CallGroup, context: CallContext) -> dict[str, str]:
    """The own names of the tools that the group's other calls name, by ref."""
    names = {}
    for other in [*group.calls, *(group.outer.calls if group.outer else ())]:
        tool = context.tool_of(other)
        name = tool.names.own if tool else other.report.tool
        if name and other is not call and other is not call.parent:
            names[other.ref] = name
    return names
