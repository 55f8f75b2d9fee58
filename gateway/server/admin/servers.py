"""`/admin/servers` and `/admin/reload`: the configuration in force."""

from gateway.core.audit import pins
from gateway.core.errors import GatewayError, SetupError, excerpt
from gateway.core.jsontext import Json
from gateway.server.admin.admin_request import AdminRequest
from gateway.server.shared.checks import optional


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
            "pin": server.options.pin,
            "changed": pins.changes(server),
            "digest": pins.digest_of_changes(server),
            "tools": tools[server.name],
        }
        for server in snapshot.toolbox.servers
    ]
    return {"data": servers}


async def login(request: AdminRequest) -> Json:
    if (sign_ins := request.snapshot.sign_ins) is None:
        raise GatewayError(404, "No tool server has `oauth`.")
    return await sign_ins.login(request.http.match_info["name"])


async def accept(request: AdminRequest) -> Json:
    name, body = request.http.match_info["name"], await request.fields("digest")
    for server in request.snapshot.toolbox.servers:
        if server.name == name and server.options.pin:
            shown = optional(body.get("digest"), "digest", str)
            return {"server": name, "accepted": await request.pins.accept(server, shown, request.who)}
    raise GatewayError(404, f"There is no tool server `{excerpt(name)}` with `pin: true`.")


async def reload(request: AdminRequest) -> Json:
    try:
        await request.reload()
    except SetupError as error:
        raise GatewayError(400, str(error), code="invalid_configuration") from None
    return {"reloaded": True}
