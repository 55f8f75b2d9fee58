"""`/admin/usage` and `/admin/overview`: who and what has used how much."""

import math
from collections.abc import Collection, Mapping

from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.usage.ledger import DIMENSIONS
from gateway.core.usage.reports import ORDERS, STEPS, periods_of
from gateway.core.usage.sums import periods_in
from gateway.server.admin.admin_request import AdminRequest

_PARAMETERS = ("by", "since", "until", "step", "order", "search", "limit")


async def report(request: AdminRequest) -> Json:
    """With `step`, the range is that of the overview. `count` and `total` cover the rows past `limit` too."""
    query = request.http.query
    for name in query.keys() - set(_PARAMETERS):
        raise bad_request(excerpt(name), f"is none of: {', '.join(_PARAMETERS)}")
    if "step" in query:
        periods = periods_of(_one_of(STEPS, "step", query, "hour"))
    else:
        periods = periods_in(request.moment("since", 0), request.moment("until", math.inf))
    by, order = _one_of(DIMENSIONS, "by", query, "key"), _one_of(ORDERS, "order", query, "tokens")
    if not (limit := query.get("limit", "0")).isdecimal():
        raise bad_request("limit", "must be a whole number")
    rows = await request.reports.table(by, periods, order)
    if search := query.get("search", "").casefold():
        rows = [row for row in rows if search in row["name"].casefold()]
    total = {name: sum(row[name] or 0 for row in rows) for name in ("tokens", "cost_usd", "calls")}
    return {"data": rows[: int(limit) or None], "count": len(rows), "total": total}


async def overview(request: AdminRequest) -> Json:
    return await request.reports.overview(_one_of(STEPS, "step", request.http.query, "hour"))


def _one_of(choices: Collection[str], name: str, query: Mapping[str, str], default: str) -> str:
    if (given := query.get(name, default)) not in choices:
        raise bad_request(name, f"must be one of: {', '.join(choices)}")
    return given
