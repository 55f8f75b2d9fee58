"""Asking for approval and deciding on it. An approval lives in its run's journal; marks only find it."""

import secrets
import time
from collections.abc import Callable, Sequence

from gateway.core.calls.context import CallContext
from gateway.core.journal import marks
from gateway.core.journal.call import Call, State
from gateway.core.journal.entries import Approval, ApprovalAsked, ApprovalDecided, CheckReport
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Record
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.memory import threads
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import Limits
from gateway.core.questions.questions import ID_PREFIX


def new_id() -> str:
    return ID_PREFIX + secrets.token_hex(12)


def entry_for(
    call: Call, report: CheckReport, decision: Decision, approval_id: str, limits: Limits
) -> ApprovalAsked:
    assert decision.approver is not None
    approval = Approval(
        approval_id,
        decision.approver,
        decision.reason,
        time.time() + (decision.timeout or limits.approval_timeout),
        approvers=None if decision.approvers is None else list(decision.approvers),
        timeout=decision.timeout,
        deferred=not decision.wait,
    )
    return ApprovalAsked(call.ref, report, approval)


def new_deadline(call: Call, limits: Limits) -> float:
    """By when a question that is shown now must be answered, or a yes that is given now must be used."""
    return time.time() + ((call.approval and call.approval.timeout) or limits.approval_timeout)


async def ask(
    journal: Journal,
    asked: ApprovalAsked,
    provided: Callable[[], bool],
    context: CallContext,
    claims: Sequence[Mark] = (),
) -> bool:
    """Record that a call awaits approval, and list and announce one for an operator. May raise ClaimHeld."""
    approval = asked.approval
    run_id, retention = journal.record.id, context.journals.retention
    made = [marks.approval(approval.id, run_id, retention), marks.loose_end(run_id, time.time(), retention)]
    if approval.approver == "user":
        return await journal.commit([asked], provided, made)
    notice = notice_of(journal.record, journal.record.calls[asked.ref], asked.report, approval)
    lasts = approval.expires - time.time()
    made.append(marks.waiting_approval(approval.id, notice, lasts))
    if approval.deferred:
        made += threads.count_as_awaited(context.threads_of(journal), asked.ref, asked.report.tool, lasts)
    journal.become_findable()
    return await journal.commit([asked], provided, made, claims)


def withdrawal(call: Call, record: Record) -> list[Mark]:
    """The marks that take an unsent call off the operators' list and out of its thread, if it is there."""
    in_thread = (
        [record.opened.thread_id] if call.is_deferred and call.is_unsent and record.opened.thread_id else []
    )
    return _unlisting(call) + threads.discount(in_thread, call.ref)


async def decide(
    journal: Journal,
    calls: Sequence[Call],
    limits: Limits,
    *,
    approved: bool,
    by: str,
    remark: str | None = None,
) -> bool:
    """Record one decision on these calls. False if any has been decided already, or can no longer be.

    A yes must then be used within the timeout.
    """
    entries = [ApprovalDecided(call.ref, approved, by, new_deadline(call, limits), remark) for call in calls]
    asked = {call.approval.id for call in calls if call.approval}

    def is_open(call: Call) -> bool:
        approval = call.approval
        return approval is not None and approval.id in asked and call.state(time.time()) is State.WAITING

    made = [marks.decided_call(call.ref, limits.retention) for call in calls if call.is_deferred]
    made.append(marks.loose_end(journal.record.id, time.time(), limits.retention))
    for call in calls:
        if call.awaits("operator"):
            made.append(marks.decision(by, call.ref, limits.retention))
        made += _unlisting(call) if approved else withdrawal(call, journal.record)
    return await journal.commit(entries, lambda: all(map(is_open, calls)), made)


def ending_of(approval: Approval) -> Json:
    """What came of a request for approval that no longer waits."""
    if approval.approved is None:
        outcome = "lapsed" if time.time() >= approval.expires else "withdrawn"
    else:
        outcome = "approved" if approval.approved else "denied"
    return {"outcome": outcome, "approver": approval.by, "approvers_reason": approval.remark}


def _unlisting(call: Call) -> list[Mark]:
    return [marks.waiting_approval(call.approval.id)] if call.approval and call.awaits("operator") else []


def notice_of(record: Record, call: Call, report: CheckReport, approval: Approval) -> Json:
    """What operators are shown of a call that is put up for their approval."""
    return {
        "id": approval.id,
        "run": record.id,
        "script": call.parent and call.parent.ref,
        "tool": call.name,
        "server": report.server,
        "arguments": report.arguments,
        "reason": approval.reason,
        "created": time.time(),
        "expires": approval.expires,
        "approvers": approval.approvers,
        "wait": not approval.deferred,
        "key": record.opened.key_name,
        "agent": record.opened.agent_id,
        "user": record.opened.user,
        "thread": record.opened.thread,
    }
