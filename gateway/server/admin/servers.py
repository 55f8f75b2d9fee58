"""`/admin/servers`, `/admin/reload` and `/admin/explain`: the configuration in force."""

from gateway.core.errors import GatewayError, SetupError, ToolFailure, bad_request, excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.once import claim_keys
from gateway.core.policy.rules import Decision, Facts
from gateway.core.tools.catalog import CatalogTool
from gateway.server.admin.admin_request import AdminRequest
from gateway.server.shared.checks import optional, require
from gateway.server.shared.service import Service

_ASKED = ("tool", "arguments", "key", "agent", "user", "called")


async def list_servers(request: AdminRequest) -> Json:
    snapshot = request.service.snapshot
    tools: dict[str, list[Json]] = {source.name: [] for source in snapshot.toolbox.sources}
    for tool in snapshot.toolbox.catalog.tools.values():
        permission = snapshot.policy.summary(tool.names, requires_confirmation=tool.always_confirmed)
        tools[tool.names.server].append(
            tool.describe() | {"own_name": tool.names.own, "permission": permission}
        )
    servers = [
        {
            "name": source.name,
            "type": source.kind,
            "plugin": source.options.plugin,
            "up": source.up,
            "last_error": source.last_error,
            "problems": source.problems,
            "tools": tools[source.name],
        }
        for source in snapshot.toolbox.sources
    ]
    return {"data": servers}


async def reload(request: AdminRequest) -> Json:
    try:
        await request.service.reload()
    except SetupError as error:
        raise GatewayError(400, str(error), code="invalid_configuration") from None
    return {"reloaded": True}


async def explain(request: AdminRequest) -> Json:
    body = await request.json()
    for unknown in body.keys() - set(_ASKED):
        raise bad_request(excerpt(unknown), f"is none of: {', '.join(_ASKED)}")
    name = require(body.get("tool"), "tool", str)
    if (tool := request.service.snapshot.toolbox.catalog.tools.get(name)) is None:
        raise GatewayError(404, f"There is no tool `{excerpt(name)}`.", param="tool")
    try:
        decision = _decide(request.service, tool, body)
    except ToolFailure as failure:
        decision = Decision("deny", None, failure.message)
    return {
        "action": decision.action,
        "rule": decision.rule,
        "reason": decision.reason,
        "approver": decision.approver,
    }


def _decide(service: Service, tool: CatalogTool, body: Json) -> Decision:
    caller = Caller(*(optional(body.get(name), name, str) or "" for name in ("key", "agent", "user")))
    called = [require(one, "called", str) for one in optional(body.get("called"), "called", list) or ()]
    key = next((one for one in service.settings.keys if one.name == caller.key_name), None)
    agent = service.agents.get(caller.agent_id)
    for name, found in (("key", key), ("agent", agent)):
        if body.get(name) and found is None:
            raise bad_request(name, f"names no {name}")
    if key and key.agents is not None and caller.agent_id not in key.agents:
        return Decision("deny", None, f"This key reaches only its agents: {', '.join(key.agents) or 'none'}.")
    if tool.source.options.plugin and tool.names.server not in (agent.plugins if agent else ()):
        return Decision("deny", None, "Its server is a plugin, which only agents that name it are offered.")
    if not Scope.of(key, agent).admits(tool.names, plugin=tool.source.options.plugin):
        return Decision("deny", None, "The tool is not offered to this key and agent.")
    facts = Facts(tool.names, tool.check(to_text(body.get("arguments"))).judged, caller, called)
    policy = service.snapshot.policy
    decision = policy.decide(facts, requires_confirmation=tool.requires_confirmation(facts.arguments))
    if decision.action != "deny":
        claim_keys(policy, facts)
    return decision
