"""`/admin/runs`: the audit trail, which is a view of the runs' journals."""

import asyncio
from collections.abc import Mapping

from gateway.core.errors import GatewayError, bad_request, excerpt
from gateway.core.journal.journal import load
from gateway.core.journal.record import Call, Record
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest

MAX_LIMIT = 200
MAX_SCANNED = 5000  # a page may come short, with a `next`, so that a rare filter stalls nothing
_STEP = 50
_OF_THE_RUN = ("api", "key", "agent", "user", "model", "status")
_OF_A_CALL = {"tool": "name", "server": "server", "outcome": "outcome"}
_AFTER_ALL_IDS = "~"


async def list_runs(request: AdminRequest) -> Json:
    query, process = request.http.query, request.service.snapshot.process
    for name in query.keys() - {"limit", "before", *_OF_THE_RUN, *_OF_A_CALL}:
        raise bad_request(excerpt(name), f"is no filter; these are: {', '.join([*_OF_THE_RUN, *_OF_A_CALL])}")
    limit = int(given) if (given := query.get("limit", "50")).isdecimal() else 0
    if not 0 < limit <= MAX_LIMIT:
        raise bad_request("limit", f"must be from 1 to {MAX_LIMIT}")
    runs: list[Json] = []
    cursor = query.get("before") or _AFTER_ALL_IDS
    for _ in range(MAX_SCANNED // _STEP):
        ids = await process.store.runs(cursor, _STEP)
        journals = await load(process, ids)
        for run_id in ids:
            if len(runs) == limit:
                return {"data": runs, "next": cursor}
            cursor = run_id
            if run_id in journals and _passes(run := _describe(journals[run_id].record), query):
                runs.append(
                    run
                    | {
                        "calls": [
                            call | {"result": excerpt(call["result"] or "") or None} for call in run["calls"]
                        ]
                    }
                )
        if len(ids) < _STEP:
            return {"data": runs, "next": None}
        await asyncio.sleep(0)
    return {"data": runs, "next": cursor}


async def get_run(request: AdminRequest) -> Json:
    for journal in (await load(request.service.snapshot.process, [request.http.match_info["id"]])).values():
        rounds = [
            {"time": one.time, "text": one.text, "calls": [call.ref for call in one.calls if call.ours]}
            for one in journal.record.rounds
        ]
        return _describe(journal.record) | {"timeline": rounds}
    raise GatewayError(404, "There is no such run.")


def _passes(run: Json, query: Mapping[str, str]) -> bool:
    wanted = {field: query[name] for name, field in _OF_A_CALL.items() if name in query}
    has_call = not wanted or any(wanted.items() <= call.items() for call in run["calls"])
    return has_call and all(str(run[name]) == query[name] for name in _OF_THE_RUN if name in query)


def _describe(record: Record) -> Json:
    opened, answer = record.opened, record.answer or {}
    last = record.ending or answer
    caller = {name: opened[name] for name in ("key", "agent", "user")}
    return {
        "id": record.id,
        "time": opened["time"],
        "api": opened["api"],
        "caller": caller,
        **caller,
        "model": opened["model"],
        "status": last.get("status", 200) if last else None,
        "error": last.get("error"),
        "finish_reason": answer.get("finish"),
        "seconds": round(last["time"] - opened["time"], 6) if last else None,
        "attempts": record.attempt + 1,
        "parent": record.parent,
        "rounds": answer.get("rounds", len(record.rounds)),
        "usage": answer.get("usage", record.usage),
        "calls": [_describe_call(call) for call in record.calls.values()],
        "change": opened.get("change"),
    }


def _describe_call(call: Call) -> Json:
    waiting = call.approval.approver if call.approval and call.approval.pending and not call.outcome else None
    return call.trace() | {"started": call.started, "waiting_for": waiting}
