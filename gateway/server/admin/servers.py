"""`/admin/servers`, `/admin/upstreams`, `/admin/setup` and `/admin/reload`: the configuration in force."""

from gateway.apis.checks import optional
from gateway.core.audit import pins
from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import GatewayError, SetupError, excerpt
from gateway.core.jsontext import Json
from gateway.core.policy.rules import Policy
from gateway.server.admin.admin_request import AdminRequest


async def list_servers(request: AdminRequest) -> Json:
    """`?tools=false` leaves out the lists of tools, which can take megabytes."""
    snapshot = request.snapshot
    tools: dict[str, list[CatalogTool]] = {server.name: [] for server in snapshot.toolbox.servers}
    for tool in snapshot.toolbox.catalog.tools.values():
        tools[tool.names.server].append(tool)
    needs_login = await snapshot.sign_ins.logins_needed() if snapshot.sign_ins else {}
    servers = [
        {
            "name": server.name,
            "type": server.kind,
            "plugin": server.options.plugin,
            "up": server.up,
            "takes_login": server.name in needs_login,
            "needs_login": needs_login.get(server.name, False),
            "last_error": server.last_error,
            "problems": server.problems + _unbound(server, snapshot.toolbox.catalog),
            "pin": server.options.pin,
            "changed": pins.changes(server),
            "digest": pins.digest_of_changes(server),
            "tool_count": len(tools[server.name]),
        }
        for server in snapshot.toolbox.servers
    ]
    if request.http.query.get("tools") != "false":
        for server, own in zip(servers, tools.values(), strict=True):
            server["tools"] = [_describe(tool, snapshot.policy) for tool in own]
    return {"data": servers}


def _unbound(server: SupervisedServer, catalog: Catalog) -> list[str]:
    names = (name for name, tool in catalog.unbound.items() if tool.server is server)
    return [f"`{name}` is withheld, since it lacks an argument that `bind` must set" for name in names]


def _describe(tool: CatalogTool, policy: Policy) -> Json:
    permission = policy.summary(
        tool.names, requires_confirmation=tool.always_confirmed or tool.is_destructive
    )
    for_the_guard = {"label": tool.label, "targets": tool.targets, "bound": sorted(tool.bound)}
    return tool.describe() | {"own_name": tool.names.own, "permission": permission, **for_the_guard}


async def list_upstreams(request: AdminRequest) -> Json:
    return {"data": [health._asdict() for health in request.snapshot.upstreams()]}


async def setup(request: AdminRequest) -> Json:
    """What the console needs to know of the gateway as a whole. It reads nothing from the store."""
    snapshot = request.snapshot
    return {
        "keys": [{"name": key.name, "agents": key.agents} for key in snapshot.keys.values()],
        "needs_key": snapshot.settings.needs_key,
        "transcripts": snapshot.keeps_transcripts,
        "retention": snapshot.settings.trail_retention,
        "store_error": request.journals.lease.trouble
        and snapshot.results.redactor.error(request.journals.lease.trouble),
        "file_error": request.configuration.rejection,
        "demo_questions": request.demo_questions,
    }


async def login(request: AdminRequest) -> Json:
    await request.fields()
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
    await request.fields()
    try:
        await request.configuration.reload()
    except SetupError as error:
        raise GatewayError(400, str(error), code="invalid_configuration") from None
    request.signals.post("file")
    return {"reloaded": True}
