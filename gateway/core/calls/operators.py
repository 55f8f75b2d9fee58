"""The approvals as an operator meets them: a list, and a decision on one."""

import heapq
import time
from collections.abc import Sequence
from typing import NamedTuple

from gateway.core.calls import approvals
from gateway.core.calls.trail import Trail
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.call import Call, State, run_of
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Store
from gateway.core.jsontext import Json, loads_own
from gateway.core.policy.settings import ADMIN, Limits
from gateway.core.questions import questions


class Decided(NamedTuple):
    deferred_calls: list[str]  # the refs of those that are now to be settled with no client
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
    trail = await Trail.of([journal.record for journal in held.values()], journals)
    gone = {run for run, journal in held.items() if trail.has_lost_its_client(journal.record)}
    return [notice | {"client_gone": notice["wait"] and notice["run"] in gone} for notice in theirs]


async def decided_by(operator: str, journals: Journals, limit: int) -> list[Json]:
    """This operator's latest decisions, newest first, each with what came of its call."""
    listed = journals.store.scan(marks.decisions_key(operator), exactly=True)
    latest = heapq.nlargest(
        limit, [(float(mark.value or 0), mark.field) async for page in listed for mark in page]
    )
    records = {
        run: journal.record
        for run, journal in (await journals.load(run_of(ref) for _, ref in latest)).items()
    }
    trail, decisions = await Trail.of(records.values(), journals), []
    for moment, ref in latest:
        if (record := records.get(run_of(ref))) and (call := record.calls[ref]).approval:
            state, result = trail.standing(call, record)
            notice = approvals.notice_of(record, call, call.report, call.approval) | approvals.ending_of(
                call.approval
            )
            del notice["created"]
            decisions.append(
                notice | {"decided": moment, "call": {"state": state, "outcome": result and result.outcome}}
            )
    return decisions


async def decide(
    journals: Journals, ids: Sequence[str], limits: Limits, *, approved: bool, by: str, remark: str | None
) -> Decided:
    """Make one decision on approvals of one run: on all of them, or on none."""
    journal, calls = await _find(journals, ids)
    if not all(call.approval and call.approval.may_be_decided_by(by) for call in calls):
        raise GatewayError(403, "This approval is for other approvers to decide.")
    trail = await Trail.of([journal.record], journals)
    if not await approvals.decide(journal, calls, limits, approved=approved, by=by, remark=remark):
        late = next((call for call in calls if call.state(time.time()) is not State.WAITING), calls[0])
        raise GatewayError(409, _why_too_late(late), code="already_settled")
    deferred = [call.ref for call in calls if call.is_deferred]
    return Decided(deferred, len(deferred) < len(calls) and trail.has_lost_its_client(journal.record))


def _why_too_late(call: Call) -> str:
    assert call.approval is not None
    if call.approval.approved is not None:
        verdict = "approved" if call.approval.approved else "denied"
        return f"This call was already {verdict} by {call.approval.by}."
    return "This approval has lapsed." if time.time() >= call.approval.expires else "This call was withdrawn."


async def _find(journals: Journals, ids: Sequence[str]) -> tuple[Journal, list[Call]]:
    first, wanted = ids[0], set(ids)
    found = await journals.store.lookup([first]) if questions.is_id(first) else {}
    for journal in (await journals.load(found.get(first, {}).values())).values():
        calls = [
            call
            for call in journal.record.calls.values()
            if call.approval and call.approval.id in wanted and call.approval.approver == "operator"
        ]
        if len(calls) == len(wanted):
            return journal, calls
    raise GatewayError(
        404, "There is no such approval." if len(wanted) == 1 else "No one run has these approvals."
    )
