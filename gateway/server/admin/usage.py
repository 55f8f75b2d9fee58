"""`/admin/usage`: who and what has used how much."""

import math

from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.usage.ledger import DIMENSIONS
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
