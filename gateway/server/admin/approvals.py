"""`/admin/approvals`."""

from gateway.apis.checks import optional
from gateway.core.calls import operators
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest

MAX_REASON_CHARS = 2000


async def list_pending(request: AdminRequest) -> Json:
    return {"data": await operators.waiting_for(request.who, request.journals)}


async def decide(request: AdminRequest) -> Json:
    approval_id, body = request.http.match_info["id"], await request.fields("approve", "reason")
    if not isinstance(approve := body.get("approve"), bool):
        raise bad_request("approve", "must be true or false")
    if len(reason := (optional(body.get("reason"), "reason", str) or "").strip()) > MAX_REASON_CHARS:
        raise bad_request("reason", f"may have at most {MAX_REASON_CHARS} characters")
    decided = await operators.decide(
        request.journals,
        approval_id,
        request.snapshot.limits,
        approved=approve,
        by=request.who,
        remark=reason or None,
    )
    if decided.deferred_call is not None and request.deferred_calls is not None:
        request.deferred_calls.take_up(decided.deferred_call)
    return {
        "id": approval_id,
        "approved": approve,
        "approver": request.who,
        "client_gone": decided.client_gone,
    }
