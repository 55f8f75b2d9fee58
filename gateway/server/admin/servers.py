"""`/admin/servers`, `/admin/reload` and `/admin/explain`: the configuration in force."""

from gateway.core.calls.check import check
from gateway.core.errors import GatewayError, SetupError, ToolFailure, bad_request, excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.access import why_not_offered
from gateway.core.policy.callers import Caller
from gateway.core.policy.rules import Decision
from gateway.core.tools.catalog import CatalogTool
from gateway.server.admin.admin_request import AdminRequest
from gateway.server.shared.checks import optional, require

_ASKED = ("tool", "arguments", "key", "agent", "user", "groups", "called")


async def list_servers(request: AdminRequest) -> Json:
    snapshot = request.snapshot
    tools: dict[str, list[Json]] = {server.name: [] for server in snapshot.toolbox.servers}
    for tool in snapshot.toolbox.catalog.tools.values():
        permission = snapshot.policy.summary(tool.names, requires_confirmation=tool.always_confirmed)
        tools[tool.names.server].append(
            tool.describe() | {"own_name": tool.names.own, "permission": permission}
        )
    needs_login = await snapshot.sign_ins.logins_needed() if snapshot.sign_ins else {}
    servers = [
        {
            "name": server.name,
            "type": server.kind,
            "plugin": server.options.plugin,
            "up": server.up,
            "needs_login": needs_login.get(server.name, False),
            "last_error": server.last_error,
            "problems": server.problems,
            "tools": tools[server.name],
        }
        for server in snapshot.toolbox.servers
    ]
    return {"data": servers}


async def login(request: AdminRequest) -> Json:
    if (sign_ins := request.snapshot.sign_ins) is None:
        raise GatewayError(404, "No tool server has `oauth`.")
    return await sign_ins.login(request.http.match_info["name"])


async def reload(request: AdminRequest) -> Json:
    try:
        await request.reload()
    except SetupError as error:
        raise GatewayError(400, str(error), code="invalid_configuration") from None
    return {"reloaded": True}


async def explain(request: AdminRequest) -> Json:
    body = await request.json()
    for unknown in body.keys() - set(_ASKED):
        raise bad_request(excerpt(unknown), f"is none of: {', '.join(_ASKED)}")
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
