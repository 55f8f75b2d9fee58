"""What a request does about the unsettled calls of earlier turns, before the model is shown them."""

import contextlib
import time
from collections.abc import Sequence
from functools import partial

from gateway.core.calls import approvals
from gateway.core.calls.context import CallContext
from gateway.core.calls.trail import Shown, Trail
from gateway.core.errors import HUNG_UP
from gateway.core.journal.call import Call, State
from gateway.core.journal.entries import ApprovalWithdrawn, CallAbandoned, CheckReport
from gateway.core.journal.journal import Journal
from gateway.core.journal.leases import BEAT, LEASE
from gateway.core.journal.store import StoreDown
from gateway.core.memory.history import Match

LONGEST_WAIT = 10.0  # for the calls of a turn that the user has moved on from


async def hear_the_user(
    journal: Journal, context: CallContext, question: str | None, *, approved: bool
) -> None:
    """Record a yes or a no to a run's question. A no also stops what an earlier yes has not started.

    A script may have asked again since. A yes that comes twice is not a yes to that later question.
    """
    await journal.refresh()
    latest = journal.record.open_calls
    trail = await Trail.of([journal.record], context.journals)
    for call in latest:
        if call.is_unsent and trail.standing(call, journal.record).state is Shown.ABANDONED:
            await abandon([call], journal)  # the audit trail has said that it will never run
    asked = journal.record.awaiting_the_user
    if approved and question is not None:
        asked = [call for call in asked if call.approval and call.approval.id == question]
    if asked:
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
            await abandon([*unsent, *(call for call in calls if call.is_in_script)], turn.journal)


async def abandon_broken_off_turns(context: CallContext) -> None:
    """The conversation has gone on without them, so nothing more of them may start.

    A call under `wait: false` needs no request. It is withdrawn only if the client hung up, since after an
    outage or a crash the user may well have been told that it awaits approval.
    """
    for turn in context.history.turns:
        if turn.match is Match.BROKEN_OFF:
            ending = turn.record.ending
            was_stopped = ending is not None and ending.status == HUNG_UP
            await abandon(
                [call for call in turn.record.open_calls if was_stopped or not call.is_deferred], turn.journal
            )


async def await_results(context: CallContext) -> None:
    """Wait for the earlier calls that are under way.

    A request that repeats a turn waits for as long as a result may come. One with a new message waits only
    a little, since the user wants an answer to that.
    """
    began = time.monotonic()
    for turn in context.history.turns:
        is_repeated = turn.index == len(context.history.visible) or turn is context.history.replied_to
        for call in turn.record.open_calls:
            while not call.is_settled and (
                await result_may_come(call, context)
                or (_is_about_to_start(call) and time.monotonic() < began + 2 * BEAT)
            ):
                left = began + LONGEST_WAIT - time.monotonic()
                if left <= 0 and not is_repeated:
                    call.is_still_running = call.is_sent
                    break
                await turn.journal.wait_for_change(BEAT if is_repeated else min(BEAT, left))


async def result_may_come(call: Call, context: CallContext) -> bool:
    """Whether the call has been sent, by a process that still waits for its result."""
    if not call.is_sent or call.runner is None or call.started is None:
        return False
    tool = context.snapshot.toolbox.catalog.tools.get(call.name)
    call.awaited_since = call.awaited_since or time.monotonic()  # the other clock may jump
    if time.monotonic() > call.awaited_since + (tool.server.options.longest_call if tool else 0) + 2 * LEASE:
        return False
    with contextlib.suppress(StoreDown):
        return (await context.journals.lease.pulses([runner := call.runner]))[runner].beat is not None
    return True


def _is_about_to_start(call: Call) -> bool:
    return call.is_deferred and call.state(time.time()) is State.APPROVED


async def abandon(calls: Sequence[Call], journal: Journal) -> None:
    """Make sure that those of these calls that have not been sent never will be, and stop any script."""
    while unsent := [call for call in calls if call.is_unsent or call.is_in_script]:
        withdrawals = [mark for call in unsent for mark in approvals.withdrawal(call, journal.record)]
        entries = [CallAbandoned(call.ref) for call in unsent]
        await journal.commit(entries, partial(_are_all_unsent, unsent), withdrawals)


def _are_all_unsent(calls: Sequence[Call]) -> bool:
    return all(call.is_unsent or call.is_in_script for call in calls)


def _is_unsent(call: Call) -> bool:
    return call.is_unsent
