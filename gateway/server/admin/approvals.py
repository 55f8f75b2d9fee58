"""`/admin/approvals`."""

from gateway.core.calls import approvals
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest


async def list_pending(request: AdminRequest) -> Json:
    return {"data": await approvals.waiting_for_operators(request.journals.store)}


async def decide(request: AdminRequest) -> Json:
    approval_id, approve = request.http.match_info["id"], (await request.json()).get("approve")
    if not isinstance(approve, bool):
        raise bad_request("approve", "must be true or false")
    await approvals.decide_as_operator(
        request.journals, approval_id, approve, request.who, request.snapshot.limits
    )
    return {"id": approval_id, "approved": approve, "approver": request.who}
