"""`DELETE /admin/users/{user}`."""

import asyncio

from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest


async def erase(request: AdminRequest) -> Json:
    """It goes on if the operator hangs up, so that nobody is left half erased."""
    for name in request.http.query.keys() - {"key"}:
        raise bad_request(excerpt(name), "is unknown; this route takes only `key`")
    await request.fields()
    erasing = request.erase(request.http.match_info["user"], request.http.query.get("key"), request.who)
    return {"erased": True, "runs": await asyncio.shield(erasing)}
