"""The rules: those in force, what they say of one call, a draft on the past, and the claims of `once`."""

from aiohttp import web

from gateway.config.loader import read_draft
from gateway.core.audit import claims
from gateway.core.audit.replay import Replay, report
from gateway.core.calls.check import check
from gateway.core.errors import GatewayError, SetupError, ToolFailure, bad_request, excerpt
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json, dumps, to_text
from gateway.core.policy.access import why_not_offered
from gateway.core.policy.callers import Caller
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import Permissions
from gateway.core.tools.catalog import CatalogTool
from gateway.server.admin.admin_request import AdminRequest, moment_in
from gateway.server.shared.checks import optional, require


async def in_force(request: AdminRequest) -> Json:
    permissions = request.snapshot.settings.permissions
    return permissions.model_dump(exclude_defaults=True) | {"default": permissions.default}


async def replay(request: AdminRequest) -> web.StreamResponse:
    """The report is sent as it is made. If the store fails on the way, it breaks off unfinished."""
    body = await request.fields("permissions", "since", "limit")
    since = 0 if body.get("since") is None else moment_in(body["since"], "since")
    if (limit := body.get("limit")) is not None and (type(limit) is not int or limit < 0):
        raise bad_request("limit", "must be a whole number, 0 or more")
    response = web.StreamResponse(headers={"Content-Type": "application/json", "Cache-Control": "no-store"})
    try:
        async for piece in report(Replay(_draft(body.get("permissions")), request.journals), since, limit):
            await response.prepare(request.http)
            await response.write(piece)
    except (StoreDown, ConnectionError):
        if not response.prepared:
            raise
        if request.http.transport is not None:
            request.http.transport.abort()
    return response


def _draft(given: object) -> Permissions:
    """An object, or the text of a file."""
    if not isinstance(given, dict | str):
        raise bad_request("permissions", "must be an object, or YAML with `permissions:` in it")
    try:
        return read_draft(
            "The draft",
            given.encode(errors="replace") if isinstance(given, str) else dumps({"permissions": given}),
        )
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


async def explain(request: AdminRequest) -> Json:
    body = await request.fields("tool", "arguments", "key", "agent", "user", "groups", "called")
    name = require(body.get("tool"), "tool", str)
    if (tool := request.snapshot.toolbox.catalog.tools.get(name)) is None:
        raise GatewayError(404, f"There is no tool `{excerpt(name)}`.", param="tool")
    try:
        decision = _decide(request, tool, body)
    except ToolFailure as failure:
        decision = Decision("deny", None, failure.message)
    return {
        "action": decision.action,
        "rule": decision.rule,
        "reason": decision.reason,
        "approver": decision.approver,
    }


def _decide(request: AdminRequest, tool: CatalogTool, body: Json) -> Decision:
    key_name, agent_id, user = (
        optional(body.get(name), name, str) or "" for name in ("key", "agent", "user")
    )
    groups, called = (
        [require(item, name, str) for item in optional(body.get(name), name, list) or ()]
        for name in ("groups", "called")
    )
    caller = Caller(key_name, agent_id, user, groups=tuple(groups), is_vouched_for=bool(user))
    key = next((key for key in request.snapshot.settings.keys if key.name == caller.key_name), None)
    agent = request.agents.get(caller.agent_id)
    for name, found in (("key", key), ("agent", agent)):
        if body.get(name) and found is None:
            raise bad_request(name, f"names no {name}")
    if refusal := why_not_offered(tool.names, key, caller.agent_id, agent, plugin=tool.server.options.plugin):
        return Decision("deny", reason=refusal)
    return check(tool, to_text(body.get("arguments")), request.snapshot.policy, caller, called).decision
