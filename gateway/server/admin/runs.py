"""`/admin/runs`: the audit trail, which is a view of the runs' journals."""

import asyncio
import bisect
from collections.abc import Awaitable, Callable, Mapping

from gateway.core.audit.views import describe, in_full
from gateway.core.calls.trail import Shown, Trail
from gateway.core.errors import GatewayError, Outcome, bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.call import run_of
from gateway.core.journal.kept import PIECE, Expired
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import first_run_id
from gateway.core.journal.store import Store
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest
from gateway.server.admin.run_filter import FILTERS, RunFilter, has_failed

MAX_LIMIT = 200
MAX_SCANNED = 5000  # a page may come short, with a `next`, so that a rare filter stalls nothing
_STEP = 50
_CALLS_IN_BRIEF = 8
_AFTER_ALL_IDS = "~"


async def list_runs(request: AdminRequest) -> Json:
    query, journals = request.http.query, request.journals
    limit, wanted = _checked_limit(query), RunFilter(query)
    runs: list[Json] = []
    first, cursor = first_run_id(request.moment("since", 0)), query.get("before") or _AFTER_ALL_IDS
    if query.get("until"):
        cursor = min(cursor, first_run_id(request.moment("until", 0)))
    ids_before = await _source_of_ids(query.get("user"), journals.store)
    for _ in range(MAX_SCANNED // _STEP):
        ids = [run for run in await ids_before(cursor, _STEP) if run > first]
        records = {run_id: journal.record for run_id, journal in (await journals.load(ids)).items()}
        trail = await Trail.of(records.values(), journals)
        for run_id in ids:
            if len(runs) == limit:
                return {"data": runs, "next": cursor}
            cursor = run_id
            if run_id in records and wanted.passes(run := describe(records[run_id], trail)):
                runs.append(_as_a_row(run, wanted, is_brief="brief" in query))
            if run_id in records and len(records[run_id].calls) > _STEP:
                await asyncio.sleep(0)  # others get their turn
        if len(ids) < _STEP:
            return {"data": runs, "next": None}
        await asyncio.sleep(0)
    return {"data": runs, "next": cursor}


async def get_run(request: AdminRequest) -> Json:
    record = await _record(request, request.http.match_info["id"])
    found = await request.journals.store.lookup([key := marks.next_turns_key(record.id)])
    return in_full(record, await Trail.of([record], request.journals)) | {"next": sorted(found.get(key, ()))}


async def get_result(request: AdminRequest) -> Json:
    """One piece of a result's whole text, which may be kept apart from its run."""
    call_ref = request.http.match_info["id"]
    if (
        call := (await _record(request, run_of(call_ref))).calls.get(call_ref)
    ) is None or call.result is None:
        raise GatewayError(404, "There is no such result.")
    if not (offset := request.http.query.get("offset", "0")).isdecimal():
        raise bad_request("offset", "must be a whole number")
    try:
        text = await request.journals.kept.text(call, int(offset), end := int(offset) + PIECE)
    except Expired:
        raise GatewayError(404, "This result is no longer kept.") from None
    size = call.result.kept.size if call.result.kept else len(call.result.text)
    return {"text": text, "size": size, "next": end if end < size else None}


async def get_image(request: AdminRequest) -> Json:
    if url := await request.journals.kept.image(request.http.match_info["digest"]):
        return {"url": url}
    raise GatewayError(404, "This image is no longer stored.")


async def _record(request: AdminRequest, run_id: str) -> Record:
    for journal in (await request.journals.load([run_id])).values():
        return journal.record
    raise GatewayError(404, "There is no such run.")


async def _source_of_ids(user: str | None, store: Store) -> Callable[[str, int], Awaitable[list[str]]]:
    """What gives so many ids before one, newest first. One user's runs are found without reading any
    other's."""
    if not user:
        return store.runs
    theirs = sorted(
        [mark.field async for page in store.scan(marks.person_key(user), exactly=True) for mark in page]
    )

    async def ids_before(cursor: str, count: int) -> list[str]:
        end = bisect.bisect_left(theirs, cursor)
        return theirs[max(end - count, 0) : end][::-1]

    return ids_before if theirs else store.runs  # an upgrade may not have listed them yet


def _checked_limit(query: Mapping[str, str]) -> int:
    for name in query.keys() - {"limit", "before", "brief", *FILTERS}:
        raise bad_request(excerpt(name), f"is no filter; these are: {', '.join(FILTERS)}")
    limit = int(given) if (given := query.get("limit", "50")).isdecimal() else 0
    if not 0 < limit <= MAX_LIMIT:
        raise bad_request("limit", f"must be from 1 to {MAX_LIMIT}")
    return limit


def _as_a_row(run: Json, wanted: RunFilter, *, is_brief: bool) -> Json:
    """In brief, it has only a few calls, the failed ones first, and `counts` of them all."""
    if not is_brief:
        return run | {
            "calls": [call | {"result": call["result"] and excerpt(call["result"])} for call in run["calls"]]
        }
    calls = sorted(run["calls"], key=lambda call: (not has_failed(call), call["state"] == Shown.DONE))
    counts = {
        "calls": len(calls),
        "failed": sum(map(has_failed, calls)),
        "denied": sum(call["outcome"] == Outcome.DENIED for call in calls),
        "matching": sum(map(wanted.call_passes, calls)),
    }
    return run | {
        "calls": [call | {"arguments": None, "result": None} for call in calls[:_CALLS_IN_BRIEF]],
        "counts": counts,
    }
