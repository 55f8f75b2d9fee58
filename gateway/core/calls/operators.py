"""The approvals as an operator meets them: a list, and a decision on one."""

import time
from typing import NamedTuple

from gateway.core.calls import approvals
from gateway.core.calls.trail import Trail
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.call import Call
from gateway.core.journal.entries import Approval
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Store
from gateway.core.jsontext import Json, loads_own
from gateway.core.policy.settings import ADMIN, Limits
from gateway.core.questions import questions


class Decided(NamedTuple):
    deferred_call: str | None  # the ref of a call that is now to be settled with no client
    client_gone: bool  # the call can start only with a retry of its request


async def all_waiting(store: Store) -> list[Json]:
    """The notices of the calls that wait for an operator, newest first."""
    listed = (await store.lookup([marks.WAITING_APPROVALS])).get(marks.WAITING_APPROVALS, {})
    return sorted(map(loads_own, listed.values()), key=lambda notice: -notice["created"])


async def waiting_for(operator: str, journals: Journals) -> list[Json]:
    """Those that this operator may decide, each saying whether its held request has lost its client."""
    notices = await all_waiting(journals.store)
    theirs = [
        notice
        for notice in notices
        if operator == ADMIN or notice["approvers"] is None or operator in notice["approvers"]
    ]
    held = await journals.load({notice["run"] for notice in theirs if notice["wait"]})
    trail = await Trail.of([journal.record for journal in held.values()], journals.store)
    gone = {run for run, journal in held.items() if trail.has_lost_its_client(journal.record)}
    return [notice | {"client_gone": notice["wait"] and notice["run"] in gone} for notice in theirs]


async def decide(
    journals: Journals, approval_id: str, limits: Limits, *, approved: bool, by: str, remark: str | None
) -> Decided:
    journal, call, approval = await _find(journals, approval_id)
    if not approval.may_be_decided_by(by):
        raise GatewayError(403, "This approval is for other approvers to decide.")
    trail = await Trail.of([journal.record], journals.store)
    if not await approvals.decide(journal, [call], limits, approved=approved, by=by, remark=remark):
        raise GatewayError(409, _why_too_late(call), code="already_settled")
    if approval.deferred:
        return Decided(call.ref, client_gone=False)
    return Decided(None, trail.has_lost_its_client(journal.record))


def _why_too_late(call: Call) -> str:
    assert call.approval is not None
    if call.approval.approved is not None:
        verdict = "approved" if call.approval.approved else "denied"
        return f"This call was already {verdict} by {call.approval.by}."
    return "This approval has lapsed." if time.time() >= call.approval.expires else "This call was withdrawn."


async def _find(journals: Journals, approval_id: str) -> tuple[Journal, Call, Approval]:
    found = await journals.store.lookup([approval_id]) if questions.is_id(approval_id) else {}
    for journal in (await journals.load(found.get(approval_id, {}).values())).values():
        for call in journal.record.calls.values():
            if call.approval and call.approval.id == approval_id and call.approval.approver == "operator":
                return journal, call, call.approval
    raise GatewayError(404, "There is no such approval.")
