"""A run as operators are shown it."""

from gateway.core.calls.trail import Shown, Standing, Trail
from gateway.core.journal.call import Call
from gateway.core.journal.record import Record
from gateway.core.jsontext import Json


def in_full(record: Record, trail: Trail) -> Json:
    return describe(record, trail) | {"timeline": _timeline(record)}


def describe(record: Record, trail: Trail) -> Json:
    opened, answer = record.opened, record.answer
    last, (status, error) = record.ending or answer, trail.status(record)
    caller = {"key": opened.key_name, "agent": opened.agent_id, "user": opened.user}
    return {
        "id": record.id,
        "time": opened.time,
        "api": opened.api,
        "caller": caller,
        **caller,
        "groups": list(opened.groups or ()),
        "thread": opened.thread,
        "model": opened.model,
        "status": status,
        "error": error,
        "asked_the_user": bool(answer and answer.question),
        "finish_reason": answer.finish if answer else None,
        "seconds": round(last.time - opened.time, 6) if last else None,
        "attempts": record.attempt + 1,
        "parent": record.parent,
        "rounds": answer.rounds if answer else len(record.rounds),
        "round_limit": bool(answer and answer.round_limit),
        "usage": answer.usage if answer else record.usage,
        "cost_usd": answer.cost if answer else record.cost_with(),
        "calls": [_describe_call(call, trail.standing(call, record)) for call in record.calls.values()],
        "change": opened.change,
    }


def _describe_call(call: Call, standing: Standing) -> Json:
    state, result = standing
    return call.trace() | {
        "state": state,
        "outcome": result and result.outcome,
        "result": result and result.text,
        "started": call.started,
        "approvers_reason": call.approval and call.approval.remark,
        "joined": call.leader_ref,
        "waiting_for": call.approval.approver if call.approval and state is Shown.WAITING else None,
    }


def _timeline(record: Record) -> list[Json]:
    """One step for each hidden round, or one for a direct call."""
    if record.calls and not record.rounds:
        return [{"time": record.opened.time, "text": "", "calls": list(record.calls)}]
    return [
        {"time": reply.time, "text": reply.text, "calls": [call.ref for call in reply.calls.values()]}
        for reply in record.rounds
    ]
