"""`/admin/runs`: the audit trail, which is a view of the runs' journals."""

import asyncio
from collections.abc import Mapping

from gateway.core.calls.trail import CallState, Standing, Trail
from gateway.core.errors import GatewayError, bad_request, excerpt
from gateway.core.journal.record import Call, Record
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest

MAX_LIMIT = 200
MAX_SCANNED = 5000  # a page may come short, with a `next`, so that a rare filter stalls nothing
_STEP = 50
_OF_THE_RUN = ("api", "key", "agent", "user", "thread", "model", "status")
_OF_A_CALL = {"tool": "name", "server": "server", "outcome": "outcome"}
_AFTER_ALL_IDS = "~"


async def list_runs(request: AdminRequest) -> Json:
    query, journals = request.http.query, request.journals
    limit = _checked_limit(query)
    runs: list[Json] = []
    cursor = query.get("before") or _AFTER_ALL_IDS
    for _ in range(MAX_SCANNED // _STEP):
        ids = await journals.store.runs(cursor, _STEP)
        records = {run_id: journal.record for run_id, journal in (await journals.load(ids)).items()}
        trail = await Trail.of(records.values(), journals.store)
        for run_id in ids:
            if len(runs) == limit:
                return {"data": runs, "next": cursor}
            cursor = run_id
            if run_id in records and _passes(run := _describe(records[run_id], trail), query):
                runs.append(run | {"calls": list(map(_shortened, run["calls"]))})
        if len(ids) < _STEP:
            return {"data": runs, "next": None}
        await asyncio.sleep(0)
    return {"data": runs, "next": cursor}


async def get_run(request: AdminRequest) -> Json:
    for journal in (await request.journals.load([request.http.match_info["id"]])).values():
        trail = await Trail.of([journal.record], request.journals.store)
        return _describe(journal.record, trail) | {"timeline": _timeline(journal.record)}
    raise GatewayError(404, "There is no such run.")


def _checked_limit(query: Mapping[str, str]) -> int:
    for name in query.keys() - {"limit", "before", *_OF_THE_RUN, *_OF_A_CALL}:
        raise bad_request(excerpt(name), f"is no filter; these are: {', '.join([*_OF_THE_RUN, *_OF_A_CALL])}")
    limit = int(given) if (given := query.get("limit", "50")).isdecimal() else 0
    if not 0 < limit <= MAX_LIMIT:
        raise bad_request("limit", f"must be from 1 to {MAX_LIMIT}")
    return limit


def _passes(run: Json, query: Mapping[str, str]) -> bool:
    wanted = {field: query[name] for name, field in _OF_A_CALL.items() if name in query}
    has_call = not wanted or any(wanted.items() <= call.items() for call in run["calls"])
    return has_call and all(str(run[name]) == query[name] for name in _OF_THE_RUN if name in query)


def _describe(record: Record, trail: Trail) -> Json:
    opened, answer = record.opened, record.answer
    last, (status, error) = record.ending or answer, trail.status(record)
    caller = {"key": opened.key_name, "agent": opened.agent_id, "user": opened.user}
    return {
        "id": record.id,
        "time": opened.time,
        "api": opened.api,
        "caller": caller,
        **caller,
        "thread": opened.thread,
        "model": opened.model,
        "status": status,
        "error": error,
        "finish_reason": answer.finish if answer else None,
        "seconds": round(last.time - opened.time, 6) if last else None,
        "attempts": record.attempt + 1,
        "parent": record.parent,
        "rounds": answer.rounds if answer else len(record.rounds),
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
        "waiting_for": call.approval.approver if call.approval and state is CallState.WAITING else None,
    }


def _shortened(call: Json) -> Json:
    return call | {"result": call["result"] and excerpt(call["result"])}


def _timeline(record: Record) -> list[Json]:
    """One step for each hidden round, or one for a direct call."""
    if record.calls and not record.rounds:
        return [{"time": record.opened.time, "text": "", "calls": list(record.calls)}]
    return [
        {"time": made.time, "text": made.text, "calls": [call.ref for call in made.calls.values()]}
        for made in record.rounds
    ]
