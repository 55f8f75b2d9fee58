"""Asking for approval and deciding on it. An approval lives in its run's journal; marks only find it."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial

from gateway.core.calls.context import CallContext
from gateway.core.calls.trail import CallState, Trail
from gateway.core.conversation.questions import ID_PREFIX
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.entries import (
    Approval,
    ApprovalAsked,
    ApprovalDecided,
    ApprovalWithdrawn,
    CallAbandoned,
    Findings,
)
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Call, Record
from gateway.core.journal.store import Mark, Store
from gateway.core.jsontext import Json, loads_own
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import Limits


def new_id() -> str:
    return ID_PREFIX + secrets.token_hex(12)


def entry_for(
    call: Call, findings: Findings, decision: Decision, approval_id: str, limits: Limits
) -> ApprovalAsked:
    assert decision.approver is not None
    approval = Approval(
        approval_id, decision.approver, decision.reason, time.time() + limits.approval_timeout
    )
    return ApprovalAsked(call.ref, findings, approval)


async def ask(
    journal: Journal, asked: ApprovalAsked, provided: Callable[[], bool], context: CallContext
) -> bool:
    """Record that a call awaits approval. One for an operator is also listed and announced."""
    approval = asked.approval
    finding = marks.approval(approval.id, journal.record.id, context.journals.retention)
    if approval.approver == "user":
        return await journal.commit([asked], provided, [finding])
    notice = _notice(journal.record, asked)
    listing = marks.waiting_approval(approval.id, notice, approval.expires - time.time())
    journal.become_findable()
    if is_asked := await journal.commit([asked], provided, [finding, listing]):
        context.snapshot.announce(notice)
    return is_asked


def unlisting(call: Call) -> list[Mark]:
    """The marks that take a call off the operators' list, if it is there."""
    return [marks.waiting_approval(call.approval.id)] if call.approval and call.awaits("operator") else []


async def waiting_for_operators(store: Store) -> list[Json]:
    """The notices of the calls that wait for an operator, newest first."""
    listed = (await store.lookup([marks.WAITING_APPROVALS])).get(marks.WAITING_APPROVALS, {})
    return sorted(map(loads_own, listed.values()), key=lambda notice: -notice["created"])


async def decide_as_operator(
    journals: Journals, approval_id: str, approved: bool, by: str, limits: Limits
) -> None:
    found = await journals.store.lookup([approval_id]) if approval_id.startswith(ID_PREFIX) else {}
    for journal in (await journals.load(found.get(approval_id, {}).values())).values():
        for call in journal.record.calls.values():
            if call.approval and call.approval.id == approval_id and call.approval.approver == "operator":
                if await _decide(journal, [call], approved, by, limits):
                    return
                raise GatewayError(409, "This approval has been decided already, or has lapsed.")
    raise GatewayError(404, "There is no such approval.")


async def hear_the_user(journal: Journal, approved: bool, context: CallContext) -> None:
    """Record the user's reply to a run's question. A no also stops what an earlier yes has not started."""
    await journal.refresh()
    latest = journal.record.rounds[-1]
    trail = await Trail.of([journal.record], context.journals.store)
    for call in latest.calls.values():
        if call.is_unsent and trail.standing(call, journal.record).state is CallState.ABANDONED:
            # The audit trail has said that it will never run.
            await journal.commit([CallAbandoned(call.ref)], partial(_is_unsent, call))
    if latest.for_the_user:
        await _decide(journal, latest.for_the_user, approved, "user", context.snapshot.limits)
    for call in latest.calls.values():
        if not approved and call.approval and call.approval.approver == "user" and call.approval.approved:
            await journal.commit([ApprovalWithdrawn(call.ref)], partial(_is_unsent, call))


async def _decide(journal: Journal, calls: Sequence[Call], approved: bool, by: str, limits: Limits) -> bool:
    """The first decision wins. A yes must then be used within the timeout."""
    entries = [
        ApprovalDecided(call.ref, approved, by, time.time() + limits.approval_timeout) for call in calls
    ]
    asked = {call.approval.id for call in calls if call.approval}

    def is_open(call: Call) -> bool:
        approval = call.approval
        return approval is not None and approval.id in asked and approval.is_pending(time.time())

    unlistings = [mark for call in calls for mark in unlisting(call)]
    return await journal.commit(
        entries, lambda: all(is_open(call) and not call.is_settled for call in calls), unlistings
    )


def _is_unsent(call: Call) -> bool:
    return call.is_unsent


def _notice(record: Record, asked: ApprovalAsked) -> Json:
    return {
        "id": asked.approval.id,
        "run": record.id,
        "tool": record.calls[asked.ref].name,
        "server": asked.findings.server,
        "arguments": asked.findings.arguments,
        "reason": asked.approval.reason,
        "created": time.time(),
        "expires": asked.approval.expires,
        "key": record.opened.key_name,
        "agent": record.opened.agent_id,
        "user": record.opened.user,
    }
