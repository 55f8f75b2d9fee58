"""A deferred call that is made again while it waits, by its user or in its conversation, joins the first."""

import time
from collections.abc import Callable, Iterable

from gateway.core.calls import approvals
from gateway.core.calls.context import CallContext
from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.call import Call, State, run_of
from gateway.core.journal.entries import ApprovalAsked, CallJoined
from gateway.core.journal.journal import Journal
from gateway.core.journal.store import Change, ClaimHeld, Mark
from gateway.core.memory import threads


async def ask_or_join(
    journal: Journal, asked: ApprovalAsked, provided: Callable[[], bool], context: CallContext
) -> bool:
    """Put a call before the operators with no request waiting, unless the same call is there already.

    False if the call has moved on, or the same call has just been put there. The next look will show which.
    """
    claims = _lead_claims(asked, journal, context)
    if leader := await _find_leader(asked, claims, journal, context):
        return await _join(asked, leader, journal, provided, context)
    try:
        return await approvals.ask(journal, asked, provided, context, claims)
    except ClaimHeld:
        return False


def _lead_claims(asked: ApprovalAsked, journal: Journal, context: CallContext) -> list[Mark]:
    """What a call must claim to be put before the operators, so that of two at once only one is."""
    caller = context.request.caller
    scopes = sorted(context.threads_of(journal)) or [journal.record.id]
    if caller.is_one_person:
        scopes.append(digest(caller.person))
    same = [asked.report.identity(), asked.approval.approvers]
    return [
        marks.deferred_call(digest([scope, same]), asked.ref, context.journals.retention) for scope in scopes
    ]


async def _find_leader(
    asked: ApprovalAsked, claims: list[Mark], journal: Journal, context: CallContext
) -> Call | None:
    """The same call, if it is still to end. The claims of those that have ended are released."""
    if leader := _first_to_join(asked, context.history.calls(journal.record)):
        return leader
    found = await context.journals.store.lookup([claim.key for claim in claims])
    held = [Mark(key, ref, None) for key, refs in found.items() for ref in refs if ref != asked.ref]
    if not held:
        return None
    loaded = await context.journals.load({run_of(claim.field) for claim in held})
    holders = (call for run in loaded.values() for call in run.record.calls.values())
    if (leader := _first_to_join(asked, holders)) is None:
        await context.journals.store.commit(Change(marks=held))
    return leader


async def _join(
    asked: ApprovalAsked, leader: Call, journal: Journal, provided: Callable[[], bool], context: CallContext
) -> bool:
    """Record that the call ends as its leader does. The leader now counts in this thread's `called` too."""
    counted = []
    for thread_id in context.threads_of(journal):
        found = await context.journals.store.lookup([key := marks.thread_calls_key(thread_id)])
        if leader.ref not in found.get(key, {}):
            tool, retention = asked.report.tool, context.journals.retention
            counted += threads.count_as_awaited([thread_id], leader.ref, tool, retention)
    if has_joined := await journal.commit(
        [CallJoined(asked.ref, asked.report, leader.ref)], provided, counted
    ):
        journal.record.calls[asked.ref].leader = leader
    return has_joined


def _first_to_join(asked: ApprovalAsked, calls: Iterable[Call]) -> Call | None:
    now = time.time()
    for call in calls:
        is_to_end = call.is_deferred and call.state(now) in (State.WAITING, State.APPROVED, State.SENT)
        if is_to_end and call.ref != asked.ref and call.report.is_same_call(asked.report):
            assert call.approval is not None
            if call.approval.approvers == asked.approval.approvers:
                return call
    return None
