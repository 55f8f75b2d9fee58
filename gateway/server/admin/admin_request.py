"""One request to an admin route."""

import contextlib
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from pydantic import ValidationError

from gateway.config.fields import parse_moment
from gateway.config.loader import word_problem
from gateway.core.audit.changes import open_change
from gateway.core.errors import bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.store import Conflict, Mark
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
        self.configuration = service.configuration
        self.erase = service.erase
        self.deferred_calls = service.deferred_calls
        self.ledger = service.ledger
        self.reports = service.reports
        self.demo_questions = service.demo_questions
        self.pins = service.pins
        self.signals = service.signals
        self._in_force = service.snapshot

    async def refresh(self) -> None:
        """Go on with the keys and agents that the store has now."""
        await self.configuration.refresh()
        self.snapshot = self._in_force()

    async def change_stored(self, plan: Callable[[], tuple[Mark, Json]], agent_id: str = "") -> None:
        """Store or remove a key or an agent, in one commit with its entry in the audit trail.

        `plan` gives the mark, and what the trail is to say. It is asked again if another change comes first.
        """
        while True:
            await self.refresh()
            mark, change = plan()
            journal = open_change(self.journals, change, self.who, agent_id)
            journal.stage_marks([mark, marks.settings_version(secrets.token_hex(8))])
            with contextlib.suppress(Conflict):
                await journal.save_if([marks.settings_version(self.snapshot.stored.version)])
                break
        self.signals.post("stored")
        await self.refresh()

    def moment(self, name: str, default: float) -> float:
        """A query parameter that is a time."""
        return moment_in(given, name) if (given := self.http.query.get(name)) else default

    async def json(self) -> Json:
        return await read_json(self.http, self.snapshot.limits.max_request_bytes)

    async def fields(self, *names: str) -> Json:
        """A body with no other fields than these. It may be left out."""
        body = await self.json() if self.http.body_exists else {}
        for unknown in body.keys() - set(names):
            problem = f"is none of: {', '.join(names)}" if names else "is unknown; this route takes no fields"
            raise bad_request(excerpt(unknown), problem)
        return body


AdminRoute = Callable[[AdminRequest], Awaitable[Any]]


def admin_route(service: Service, route: AdminRoute, *, approvers: bool) -> Handler:
    async def handle(http: web.Request) -> web.StreamResponse:
        answer = await route(AdminRequest(http, service, approvers=approvers))
        if isinstance(answer, web.StreamResponse):
            return answer
        response = json_response(answer)
        response.headers["Cache-Control"] = "no-store"
        return response

    return handle


def problems_in(error: ValidationError, whole: str) -> list[str]:
    """What is wrong with a body, which is called `whole` where no one field is at fault."""
    problems = map(word_problem, error.errors())
    return [f"{f'`{path[0]}`' if path else whole} {problem}" for path, problem in problems]


def moment_in(given: object, name: str) -> float:
    try:
        return parse_moment(str(given))
    except ValueError as error:
        raise bad_request(name, str(error)) from None
