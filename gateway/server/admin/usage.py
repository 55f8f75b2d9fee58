"""`/admin/usage` and `/admin/overview`: who and what has used how much."""

import math

from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.usage.ledger import DIMENSIONS, STEPS
from gateway.server.admin.admin_request import AdminRequest


async def report(request: AdminRequest) -> Json:
    query = request.http.query
    for name in query.keys() - {"by", "since", "until"}:
        raise bad_request(excerpt(name), "is none of: by, since, until")
    if (by := query.get("by", "key")) not in DIMENSIONS:
        raise bad_request("by", f"must be one of: {', '.join(DIMENSIONS)}")
    return {
        "data": await request.ledger.rows(by, request.moment("since", 0), request.moment("until", math.inf))
    }


async def overview(request: AdminRequest) -> Json:
    if (step := request.http.query.get("step", "hour")) not in STEPS:
        raise bad_request("step", f"must be one of: {', '.join(STEPS)}")
    return await request.ledger.overview(step)
