"""`/admin/runs`: the audit trail, which is a view of the runs' journals."""

import asyncio
from collections.abc import Mapping

from gateway.core.audit.views import describe, in_full
from gateway.core.calls.trail import Trail
from gateway.core.errors import GatewayError, Outcome, bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.run_ids import first_run_id
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest

MAX_LIMIT = 200
MAX_SCANNED = 5000  # a page may come short, with a `next`, so that a rare filter stalls nothing
_STEP = 50
_OF_THE_RUN = ("api", "key", "agent", "user", "thread", "model", "status")
_OF_A_CALL = {"tool": "name", "server": "server", "outcome": "outcome"}
_FILTERS = (*_OF_THE_RUN, *_OF_A_CALL, "since", "until", "failed")
_NO_FAILURE = (None, Outcome.OK, Outcome.PENDING)
_OUTCOMES = (*Outcome, "failed")
_AFTER_ALL_IDS = "~"


async def list_runs(request: AdminRequest) -> Json:
    query, journals = request.http.query, request.journals
    limit = _checked_limit(query)
    runs: list[Json] = []
    first, cursor = first_run_id(request.moment("since", 0)), query.get("before") or _AFTER_ALL_IDS
    if query.get("until"):
        cursor = min(cursor, first_run_id(request.moment("until", 0)))
    for _ in range(MAX_SCANNED // _STEP):
        ids = [run for run in await journals.store.runs(cursor, _STEP) if run > first]
        records = {run_id: journal.record for run_id, journal in (await journals.load(ids)).items()}
        trail = await Trail.of(records.values(), journals.store)
        for run_id in ids:
            if len(runs) == limit:
                return {"data": runs, "next": cursor}
            cursor = run_id
            if run_id in records and _passes(run := describe(records[run_id], trail), query):
                runs.append(run | {"calls": list(map(_shortened, run["calls"]))})
        if len(ids) < _STEP:
            return {"data": runs, "next": None}
        await asyncio.sleep(0)
    return {"data": runs, "next": cursor}


async def get_run(request: AdminRequest) -> Json:
    for journal in (await request.journals.load([request.http.match_info["id"]])).values():
        trail = await Trail.of([journal.record], request.journals.store)
        found = await request.journals.store.lookup([key := marks.next_turns_key(journal.record.id)])
        return in_full(journal.record, trail) | {"next": sorted(found.get(key, ()))}
    raise GatewayError(404, "There is no such run.")


async def get_image(request: AdminRequest) -> Json:
    if url := await request.journals.kept.image(request.http.match_info["digest"]):
        return {"url": url}
    raise GatewayError(404, "This image is no longer stored.")


def _checked_limit(query: Mapping[str, str]) -> int:
    for name in query.keys() - {"limit", "before", *_FILTERS}:
        raise bad_request(excerpt(name), f"is no filter; these are: {', '.join(_FILTERS)}")
    if query.get("failed", "true") != "true":
        raise bad_request("failed", "must be `true`, or left out")
    if query.get("outcome", "failed") not in _OUTCOMES:
        raise bad_request("outcome", f"must be one of: {', '.join(_OUTCOMES)}")
    limit = int(given) if (given := query.get("limit", "50")).isdecimal() else 0
    if not 0 < limit <= MAX_LIMIT:
        raise bad_request("limit", f"must be from 1 to {MAX_LIMIT}")
    return limit


def _passes(run: Json, query: Mapping[str, str]) -> bool:
    if "failed" in query and not _has_failed(run):
        return False
    if query.keys() & _OF_A_CALL and not any(_call_passes(call, query) for call in run["calls"]):
        return False
    # A long thread's name is stored cut.
    return all(str(run[name]) in (query[name], excerpt(query[name])) for name in _OF_THE_RUN if name in query)


def _has_failed(run: Json) -> bool:
    return (run["status"] or 0) >= 400 or any(call["outcome"] not in _NO_FAILURE for call in run["calls"])


def _call_passes(call: Json, query: Mapping[str, str]) -> bool:
    if query.get("outcome") == "failed" and call["outcome"] not in _NO_FAILURE:
        call = call | {"outcome": "failed"}
    return all(call[field] == query[name] for name, field in _OF_A_CALL.items() if name in query)


def _shortened(call: Json) -> Json:
    return call | {"result": call["result"] and excerpt(call["result"])}
