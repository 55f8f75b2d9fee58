"""One request to an admin route."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.server.shared.bodies import json_response, read_json
from gateway.server.shared.service import Handler, Service


class AdminRequest:
    def __init__(self, http: web.Request, service: Service, *, approvers: bool) -> None:
        """Raises unless the request has the admin's key or, where `approvers` are let in, one of theirs."""
        self.http = http
        self.snapshot = service.snapshot()
        self.who = self.snapshot.operator(http, approvers=approvers)
        self.journals = service.journals
        self.agents = service.agents
        self.deferred_calls = service.deferred_calls
        self.ledger = service.ledger
        self.signals = service.signals
        self.reload = service.reload

    def moment(self, name: str, default: float) -> float:
        """A query parameter in Unix seconds."""
        if not (given := self.http.query.get(name)):
            return default
        if not re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", given):
            raise bad_request(name, "must be a time in Unix seconds")
        return float(given)

    async def json(self) -> Json:
        return await read_json(self.http, self.snapshot.limits.max_request_bytes)


AdminRoute = Callable[[AdminRequest], Awaitable[Any]]


def admin_route(service: Service, route: AdminRoute, *, approvers: bool) -> Handler:
    async def handle(http: web.Request) -> web.StreamResponse:
        response = json_response(await route(AdminRequest(http, service, approvers=approvers)))
        response.headers["Cache-Control"] = "no-store"
        return response

    return handle
