"""The rules: those in force, a draft on the past, and the claims of `once`."""

from aiohttp import web

from gateway.apis.checks import optional, require
from gateway.config.loader import read_draft
from gateway.core.audit import claims
from gateway.core.audit.replay import Replay, report
from gateway.core.errors import GatewayError, SetupError, bad_request, excerpt
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json, dumps, given
from gateway.core.policy.review import broken_rules, rules_without_a_tool
from gateway.core.policy.settings import Permissions
from gateway.server.admin.admin_request import AdminRequest, moment_in


async def in_force(request: AdminRequest) -> Json:
    permissions = request.snapshot.settings.permissions
    return permissions.model_dump(exclude_defaults=True) | {"default": permissions.default}


async def replay(request: AdminRequest) -> web.StreamResponse:
    """The report is sent as it is made. If the store fails on the way, it breaks off unfinished."""
    body = await request.fields("permissions", "since", "limit", "skip")
    since = 0 if body.get("since") is None else moment_in(body["since"], "since")
    for name, number in given(body, "limit", "skip").items():
        if type(number) is not int or number < 0:
            raise bad_request(name, "must be a whole number, 0 or more")
    response = web.StreamResponse(headers={"Content-Type": "application/json", "Cache-Control": "no-store"})
    draft = _draft(body.get("permissions"))
    tools = [tool.names for tool in request.snapshot.toolbox.catalog.tools.values()]
    warnings = [*rules_without_a_tool(draft, tools), *broken_rules(draft)]
    try:
        async for piece in report(
            Replay(draft, request.journals), since, body.get("limit"), warnings, body.get("skip") or 0
        ):
            await response.prepare(request.http)
            await response.write(piece)
    except (StoreDown, ConnectionError):
        if not response.prepared:
            raise
        if request.http.transport is not None:
            request.http.transport.abort()
    return response


def _draft(draft: object) -> Permissions:
    """An object, or the text of a file."""
    if not isinstance(draft, dict | str):
        raise bad_request("permissions", "must be an object, or YAML with `permissions:` in it")
    try:
        text = draft.encode(errors="replace") if isinstance(draft, str) else dumps({"permissions": draft})
        return read_draft("The draft", text)
    except SetupError as error:
        raise GatewayError(400, str(error), param="permissions") from None


async def release(request: AdminRequest) -> Json:
    body, snapshot = await request.fields("tool", "value", "per"), request.snapshot
    name, per = require(body.get("tool"), "tool", str), optional(body.get("per"), "per", str)
    if (value := body.get("value")) is None:
        raise bad_request("value", "is missing")
    rules = [
        rule
        for rule in snapshot.settings.permissions.once
        if rule.tool == name and per in (None, rule.per.source)
    ]
    if not rules:
        raise GatewayError(404, f"There is no such `once` rule with `tool: {excerpt(name)}`.", param="tool")
    if not (
        runs := await claims.release(rules, value, snapshot.toolbox.catalog, request.journals, request.who)
    ):
        raise GatewayError(404, "No call holds a claim on this value.", param="value")
    return {"released": True, "runs": runs}
