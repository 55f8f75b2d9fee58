"""`GET /v1/tools` and `POST /v1/tools/{name}`: a caller's own tools, in the `http` protocol."""

import asyncio
from urllib.parse import unquote

from aiohttp import web

from gateway.core.calls.direct import DirectRun
from gateway.core.errors import Outcome
from gateway.core.policy.callers import Caller, Scope
from gateway.core.tools.catalog import CatalogTool
from gateway.core.tools.results import Result
from gateway.server.openai.client_request import ClientRequest
from gateway.server.shared.bodies import json_response, read_bytes

_STATUSES: dict[str, int] = {
    Outcome.OK: 200,
    Outcome.PENDING: 202,
    Outcome.UNKNOWN_TOOL: 404,
    Outcome.INVALID_ARGUMENTS: 422,
    Outcome.DENIED: 403,
    Outcome.SIGN_IN_REQUIRED: 403,
    Outcome.TIMEOUT: 504,
}


async def list_tools(client: ClientRequest) -> web.Response:
    catalog = client.snapshot.toolbox.catalog
    tools: dict[CatalogTool, None] = {}
    for agent_id, scope in _scopes(client).items():
        viewer = client.snapshot.policy.viewer(_caller(client, agent_id))
        tools |= dict.fromkeys(catalog.select(scope._replace(viewer=viewer)).values())
    usable = await asyncio.to_thread(list, (tool for tool in tools if not tool.checked.flaw))
    return json_response({"tools": [tool.describe() for tool in usable]})


async def call_tool(client: ClientRequest) -> web.StreamResponse:
    data = await read_bytes(client.http, client.snapshot.limits.max_request_bytes)
    name, catalog = client.http.match_info["name"], client.snapshot.toolbox.catalog
    offering = (pair for pair in _scopes(client).items() if name in catalog.select(pair[1]))
    agent_id, scope = next(offering, ("", Scope(narrowed=())))
    body = {"name": name, "arguments": data.decode(errors="surrogateescape")}
    request = client.request_by(_caller(client, agent_id), body, scope)
    with await DirectRun.open(request, client.snapshot, client.journals) as run:
        client.run_id = run.id
        result = await run.answer(request, client.snapshot, client.watcher, _status_of)
        response = await client.send(_response(result))
        run.delivered()
    return response


def _caller(client: ClientRequest, agent_id: str) -> Caller:
    """A call's body is all arguments, so a header stands in for its `user`."""
    return client.caller({"user": unquote(client.http.headers.get("X-Gateway-User", ""))}, agent_id)


def _scopes(client: ClientRequest) -> dict[str, Scope]:
    """By agent. A key with agents has their tools, and calls each as the first agent that offers it."""
    if client.by_admin:
        return {"": client.scope(None)._replace(plugins=tuple(client.snapshot.settings.servers))}
    if client.key.agents is None:
        return {"": client.scope(None)}
    agents = {name: client.agents.get(name) for name in client.key.agents}
    return {name: client.scope(agent) for name, agent in agents.items() if agent}


def _status_of(result: Result) -> int:
    return _STATUSES.get(result.outcome, 502)


def _response(result: Result) -> web.Response:
    result = result.without_notes()
    kind, body = "application/json" if result.is_json else "text/plain", result.text.encode(errors="replace")
    return web.Response(body=body, status=_status_of(result), content_type=kind, charset="utf-8")
