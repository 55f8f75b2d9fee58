"""A run as operators are shown it."""

from gateway.core.calls.trail import Shown, Standing, Trail
from gateway.core.journal.call import Call
from gateway.core.journal.record import Record
from gateway.core.jsontext import Json


def in_full(record: Record, trail: Trail) -> Json:
    transcript = {"question": record.question, "answer": record.answer_text}
    kept = {name: text for name, text in transcript.items() if text is not None}
    return describe(record, trail) | kept | {"timeline": _timeline(record), "last_round": _last_round(record)}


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
        "failed": record.has_failed,
        "asked_the_user": bool(answer and answer.question),
        "finish_reason": answer.finish if answer else None,
        "seconds": round(last.time - opened.time, 6) if last else None,
        "attempts": record.attempt + 1,
        "parent": record.previous or record.parent,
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
        "is_script": call.report.is_script,
        "kept": result and result.kept and result.kept.size,
        "files": [
            {"type": part.media_type, "size": part.size, "link": part.link}
            for part in (result.files if result else ())
        ],
        "waiting_for": call.approval.approver if call.approval and state is Shown.WAITING else None,
    }


def _timeline(record: Record) -> list[Json]:
    """One step for each hidden round, or one for a direct call."""
    if record.calls and not record.rounds:
        return [{"time": record.opened.time, "text": "", "calls": list(record.calls)}]
    return [
        {
            "time": reply.time,
            "text": reply.text,
            "calls": [call.ref for call in reply.calls.values()],
            "seconds": _seconds_of_round(record, at, reply.time),
            "tokens": _tokens_in(reply.usage),
            "cost_usd": reply.cost,
        }
        for at, reply in enumerate(record.rounds)
    ]


def _last_round(record: Record) -> Json | None:
    """The round that gave the answer, if a model did."""
    answer = record.answer
    if answer is None or answer.rounds <= len(record.rounds):
        return None
    tokens = _tokens_in(answer.usage)
    return {
        "seconds": _seconds_of_round(record, len(record.rounds), answer.time),
        "tokens": tokens and tokens - (_tokens_in(record.usage) or 0),
        "cost_usd": answer.cost and answer.cost - (record.cost_with() or 0),
    }


def _seconds_of_round(record: Record, number: int, ended: float) -> float:
    """From the end of the round before, with its calls, until the model had replied."""
    if number == 0:
        return round(ended - record.opened.time, 6)
    before = record.rounds[number - 1]
    ends = ((call.started or 0) + (call.seconds or 0) for call in before.calls.values())
    return round(max(ended - max(before.time, *ends, 0), 0), 6)


def _tokens_in(usage: Json | None) -> int | None:
    total = usage.get("total_tokens") if usage else None
    return total if isinstance(total, int) else None
