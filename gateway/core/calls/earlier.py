"""What a request does about the unsettled calls of earlier turns, before the model is shown them."""

import contextlib
import time
from functools import partial

from gateway.core.calls import approvals
from gateway.core.calls.context import CallContext
from gateway.core.calls.trail import Shown, Trail
from gateway.core.journal.call import Call, State
from gateway.core.journal.entries import ApprovalWithdrawn, CallAbandoned, CheckReport
from gateway.core.journal.journal import Journal
from gateway.core.journal.leases import BEAT, LEASE, pulses
from gateway.core.journal.store import StoreDown
from gateway.core.memory.history import Match


async def hear_the_user(journal: Journal, context: CallContext, *, approved: bool) -> None:
    """Record a yes or a no to a run's question. A no also stops what an earlier yes has not started."""
    await journal.refresh()
    latest = journal.record.open_calls
    trail = await Trail.of([journal.record], context.journals.store)
    for call in latest:
        if call.is_unsent and trail.standing(call, journal.record).state is Shown.ABANDONED:
            await _abandon(call, journal)  # the audit trail has said that it will never run
    if asked := [call for call in latest if call.awaits("user")]:
        await approvals.decide(journal, asked, context.snapshot.limits, approved=approved, by="user")
    for call in latest:
        is_the_users = call.approval is not None and call.approval.approver == "user"
        if not approved and is_the_users and call.state(time.time()) is State.APPROVED:
            await journal.commit([ApprovalWithdrawn(call.ref)], partial(_is_unsent, call))


async def close_questions_about(report: CheckReport, context: CallContext) -> None:
    """The user is to be asked about a call again, so a yes to the earlier question must not run it too."""
    for turn in context.history.turns:
        calls = turn.record.open_calls if turn.match in (Match.QUESTION, Match.REGENERATED) else ()
        unsent = [call for call in calls if call.is_unsent and not call.is_deferred]
        if any(call.may_yet_start(time.time()) and call.report.is_same_call(report) for call in unsent):
            for call in unsent:
                await _abandon(call, turn.journal)


async def abandon_broken_off_turns(context: CallContext) -> None:
    """The conversation has gone on without them, so nothing more of them may start."""
    for turn in context.history.turns:
        if turn.match is Match.BROKEN_OFF:
            for call in turn.record.calls.values():
                await _abandon(call, turn.journal)


async def await_results(context: CallContext) -> None:
    """Wait for the earlier calls that are under way, for as long as a result may come."""
    for turn in context.history.turns:
        for call in turn.record.calls.values():
            began = time.time()
            while not call.is_settled and (
                await result_may_come(call, context)
                or (_is_about_to_start(call) and time.time() < began + 2 * BEAT)
            ):
                await turn.journal.wait_for_change(BEAT)


async def result_may_come(call: Call, context: CallContext) -> bool:
    """Whether the call has been sent, by a process that still waits for its result."""
    if call.runner is None or call.started is None:
        return False
    tool = context.snapshot.toolbox.catalog.tools.get(call.name)
    if time.time() > call.started + (tool.server.options.timeout if tool else 0) + 2 * LEASE:
        return False
    with contextlib.suppress(StoreDown):
        return (await pulses(context.journals.store, [runner := call.runner]))[runner].beat is not None
    return True


def _is_about_to_start(call: Call) -> bool:
    return call.is_deferred and call.state(time.time()) is State.APPROVED


async def _abandon(call: Call, journal: Journal) -> None:
    if call.is_unsent:
        withdrawal = approvals.withdrawal(call, journal.record)
        await journal.commit([CallAbandoned(call.ref)], partial(_is_unsent, call), withdrawal)


def _is_unsent(call: Call) -> bool:
    return call.is_unsent
