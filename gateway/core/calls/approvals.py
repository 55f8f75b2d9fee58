"""Asking for approval and deciding on it. An approval lives in its run's journal; marks only find it."""

import secrets
import time
from collections.abc import Sequence
from functools import partial

from gateway.core.conversation.questions import ID_PREFIX
from gateway.core.errors import GatewayError
from gateway.core.journal.journal import Journal, load
from gateway.core.journal.process import Process
from gateway.core.journal.record import Approval, Call, Entry
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json, loads_own, to_text
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import Limits
from gateway.core.snapshot import Snapshot

_PENDING = "approvals"


def new_id() -> str:
    return ID_PREFIX + secrets.token_hex(12)


async def ask(journal: Journal, call: Call, decision: Decision, approval_id: str, snapshot: Snapshot) -> None:
    record, timeout, before = journal.record, snapshot.limits.approval_timeout, call.approval
    now = time.time()
    approval = {
        "id": approval_id,
        "approver": decision.approver,
        "reason": decision.reason,
        "expires": now + timeout,
    }
    marks = [Mark(approval_id, "", record.id, snapshot.process.retention)]
    notice: Json = {}
    if decision.approver == "operator":
        notice = {"id": approval_id, "run": record.id, "tool": call.name, "server": call.server}
        notice |= {
            "arguments": call.arguments,
            "reason": decision.reason,
            "created": now,
            "expires": now + timeout,
        }
        notice |= {name: record.opened[name] for name in ("key", "agent", "user")}
        marks.append(Mark(_PENDING, approval_id, to_text(notice), timeout))
        journal.become_resumable()
    entry = call.entry("asked") | {"approval": approval}
    if await journal.commit([entry], lambda: call.approval is before and not call.outcome, marks) and notice:
        snapshot.announce(notice)


def refusal(approval: Approval) -> str | None:
    if approval.approved is False:
        return f"The {approval.approver} declined this call. {approval.reason}"
    return f"The approval was not given and used in time. {approval.reason}" if approval.lapsed else None


def withdrawal(call: Call) -> list[Mark]:
    """What takes a call off the operators' list."""
    return [Mark(_PENDING, call.approval.id, None)] if call.approval and call.awaits("operator") else []


def restart_clock(journal: Journal, calls: Sequence[Call], timeout: float) -> None:
    """The user's time runs from the question, however long the reply's other calls took."""
    for call in calls:
        journal.note({"kind": "questioned", "ref": call.ref, "approval": {"expires": time.time() + timeout}})


async def decide(journal: Journal, calls: Sequence[Call], approved: bool, by: str, limits: Limits) -> bool:
    """The first decision wins. A yes must then be used within the timeout."""
    verdict = {"approved": approved, "by": by, "expires": time.time() + limits.approval_timeout}
    entries: list[Entry] = [{"kind": "decided", "ref": call.ref, "approval": verdict} for call in calls]
    asked = {call.approval.id for call in calls if call.approval}

    def still_open() -> bool:
        return all(
            (one := call.approval) and one.id in asked and one.pending and not call.outcome for call in calls
        )

    return await journal.commit(entries, still_open, [mark for call in calls for mark in withdrawal(call)])


async def hear_the_user(journal: Journal, approved: bool, limits: Limits) -> None:
    """A no also stops what an earlier yes has not yet started."""
    latest = journal.record.rounds[-1]
    if latest.for_the_user:
        await decide(journal, latest.for_the_user, approved, "user", limits)
    for call in () if approved else latest.unsettled:
        if call.approval and call.approval.approver == "user" and call.approval.approved:
            entry = {"kind": "withdrawn", "ref": call.ref, "approval": {"approved": False}}
            await journal.commit([entry], partial(_is_unsent, call))


def _is_unsent(call: Call) -> bool:
    return call.runner is None and call.outcome is None


async def pending(process: Process) -> list[Json]:
    """Those that wait for an operator, newest first."""
    notices = map(loads_own, (await process.store.lookup([_PENDING])).get(_PENDING, {}).values())
    return sorted(notices, key=lambda notice: -notice["created"])


async def decide_as_operator(snapshot: Snapshot, approval_id: str, approved: bool, by: str) -> None:
    found = await snapshot.process.store.lookup([approval_id]) if approval_id.startswith(ID_PREFIX) else {}
    for journal in (await load(snapshot.process, found.get(approval_id, {}).values())).values():
        for call in journal.record.calls.values():
            if call.approval and call.approval.id == approval_id and call.approval.approver == "operator":
                if await decide(journal, [call], approved, by, snapshot.limits):
                    return
                raise GatewayError(409, "This approval has been decided already, or has lapsed.")
    raise GatewayError(404, "There is no such approval.")
