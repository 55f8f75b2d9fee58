"""The admin routes. Each needs the admin key; an approver's key reaches the approvals alone."""

from aiohttp import web

from gateway.server.admin import (
    agents,
    approvals,
    explain,
    keys,
    pages,
    permissions,
    runs,
    servers,
    usage,
    users,
)
from gateway.server.admin.admin_request import AdminRoute, admin_route
from gateway.server.shared.service import Service

_ROUTES: list[tuple[str, str, AdminRoute]] = [
    ("GET", "/v1/config/agents", agents.list_agents),
    ("POST", "/v1/config/agents/validate", agents.validate),
    ("GET", "/v1/config/agents/{id}", agents.get),
    ("PUT", "/v1/config/agents/{id}", agents.put),
    ("DELETE", "/v1/config/agents/{id}", agents.delete),
    ("GET", "/admin/runs", runs.list_runs),
    ("GET", "/admin/runs/{id}", runs.get_run),
    ("GET", "/admin/results/{id}", runs.get_result),
    ("GET", "/admin/approvals", approvals.list_pending),
    ("POST", "/admin/approvals/{id}", approvals.decide),
    ("POST", "/admin/approvals", approvals.decide_several),
    ("GET", "/admin/approvals/decided", approvals.list_decided),
    ("GET", "/admin/keys", keys.list_keys),
    ("POST", "/admin/keys", keys.create),
    ("PUT", "/admin/keys/{name}", keys.change),
    ("DELETE", "/admin/keys/{name}", keys.revoke),
    ("POST", "/admin/keys/{name}/rotate", keys.rotate),
    ("DELETE", "/admin/users/{user:.+}", users.erase),
    ("GET", "/admin/upstreams", servers.list_upstreams),
    ("POST", "/admin/explain", explain.explain),
    ("GET", "/admin/servers", servers.list_servers),
    ("POST", "/admin/servers/{name}/login", servers.login),
    ("POST", "/admin/servers/{name}/accept", servers.accept),
    ("GET", "/admin/permissions", permissions.in_force),
    ("POST", "/admin/replay", permissions.replay),
    ("DELETE", "/admin/once", permissions.release),
    ("GET", "/admin/usage", usage.report),
    ("GET", "/admin/overview", usage.overview),
    ("GET", "/admin/images/{digest}", runs.get_image),
    ("GET", "/admin/setup", servers.setup),
    ("POST", "/admin/reload", servers.reload),
    ("GET", "/admin/openapi.json", pages.openapi),
]


def routes(service: Service) -> list[web.RouteDef]:
    protected = [
        web.route(method, path, admin_route(service, route, approvers=path.startswith("/admin/approvals")))
        for method, path, route in _ROUTES
    ]
    return [*protected, web.get("/console", pages.console), web.get("/console/{file:.*}", pages.console)]
