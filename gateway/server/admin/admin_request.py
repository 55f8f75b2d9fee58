"""One request to an admin route."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from gateway.core.jsontext import Json
from gateway.server.shared.bodies import json_response, read_json
from gateway.server.shared.service import Handler, Service


@dataclass(frozen=True, slots=True)
class AdminRequest:
    http: web.Request
    service: Service
    who: str  # `admin`, or an approver's name

    async def json(self) -> Json:
        return await read_json(self.http, self.service.snapshot.limits.max_request_bytes)


AdminRoute = Callable[[AdminRequest], Awaitable[Any]]


def admin_route(service: Service, route: AdminRoute, *, approvers: bool) -> Handler:
    async def handle(http: web.Request) -> web.StreamResponse:
        response = json_response(
            await route(AdminRequest(http, service, service.operator(http, approvers=approvers)))
        )
        response.headers["Cache-Control"] = "no-store"
        return response

    return handle
