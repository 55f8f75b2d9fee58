"""`/admin/approvals`."""

from gateway.apis.checks import optional, require
from gateway.core.calls import operators
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest

MAX_REASON_CHARS = 2000
_DECISIONS_SHOWN = 100


async def list_pending(request: AdminRequest) -> Json:
    return {"data": await operators.waiting_for(request.who, request.journals)}


async def list_decided(request: AdminRequest) -> Json:
    return {"data": await operators.decided_by(request.who, request.journals, _DECISIONS_SHOWN)}


async def decide(request: AdminRequest) -> Json:
    approval_id = request.http.match_info["id"]
    return {"id": approval_id} | await _decide(
        request, [approval_id], await request.fields("approve", "reason")
    )


async def decide_several(request: AdminRequest) -> Json:
    body = await request.fields("ids", "approve", "reason")
    if not (ids := [require(one, "ids", str) for one in require(body.get("ids"), "ids", list)]):
        raise bad_request("ids", "is empty")
    return {"ids": ids} | await _decide(request, ids, body)


async def _decide(request: AdminRequest, ids: list[str], body: Json) -> Json:
    if not isinstance(approve := body.get("approve"), bool):
        raise bad_request("approve", "must be true or false")
    if len(reason := (optional(body.get("reason"), "reason", str) or "").strip()) > MAX_REASON_CHARS:
        raise bad_request("reason", f"may have at most {MAX_REASON_CHARS} characters")
    decided = await operators.decide(
        request.journals,
        ids,
        request.snapshot.limits,
        approved=approve,
        by=request.who,
        remark=reason or None,
    )
    if request.deferred_calls is not None:
        for call_ref in decided.deferred_calls:
            request.deferred_calls.take_up(call_ref)
    return {
        "approved": approve,
        "approver": request.who,
        "client_gone": decided.client_gone,
    }
