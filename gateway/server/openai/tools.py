"""`GET /v1/tools` and `POST /v1/tools/{name}`: a caller's own tools, in the `http` protocol."""

from urllib.parse import unquote

from aiohttp import web

from gateway.core.calls.direct import call_directly
from gateway.core.errors import Outcome
from gateway.core.journal.record import Call
from gateway.core.policy.callers import Scope
from gateway.server.openai.client_request import ClientRequest
from gateway.server.shared.bodies import json_response, read_bytes

_STATUSES = {
    Outcome.UNKNOWN_TOOL: 404,
    Outcome.INVALID_ARGUMENTS: 422,
    Outcome.DENIED: 403,
    Outcome.TIMEOUT: 504,
}


async def list_tools(client: ClientRequest) -> web.Response:
    catalog = client.snapshot.toolbox.catalog
    tools = {tool: None for scope in _scopes(client).values() for tool in catalog.select(scope).values()}
    return json_response({"tools": [tool.describe() for tool in tools]})


async def call_tool(client: ClientRequest) -> web.StreamResponse:
    data = await read_bytes(client.http, client.snapshot.limits.max_request_bytes)
    name, catalog = client.http.match_info["name"], client.snapshot.toolbox.catalog
    offering = (pair for pair in _scopes(client).items() if name in catalog.select(pair[1]))
    agent_id, scope = next(offering, ("", Scope(narrowed=())))
    body = {"name": name, "arguments": data.decode(errors="surrogateescape")}
    user = unquote(client.http.headers.get("X-Gateway-User", ""))  # the body is all arguments
    request = client.request_by(client.caller({"user": user}, agent_id), body, scope)
    async with call_directly(request, client.snapshot, client.watcher) as record:
        client.run_id = record.id
        return await client.send(_response(record.rounds[0].calls[0]))


def _scopes(client: ClientRequest) -> dict[str, Scope]:
    """By agent. A key with agents has their tools, and calls each as the first agent that offers it."""
    if client.by_admin:
        return {"": client.scope(None)._replace(plugins=tuple(client.service.settings.servers))}
    if client.key.agents is None:
        return {"": client.scope(None)}
    agents = {name: client.service.agents.get(name) for name in client.key.agents}
    return {name: client.scope(agent) for name, agent in agents.items() if agent}


def _response(call: Call) -> web.Response:
    assert call.outcome is not None and call.result is not None
    status = 200 if call.outcome == Outcome.OK else _STATUSES.get(Outcome(call.outcome), 502)
    kind = "application/json" if call.is_json else "text/plain"
    return web.Response(
        body=call.result.encode(errors="replace"), status=status, content_type=kind, charset="utf-8"
    )
