"""`POST /mcp` and `POST /mcp/{agent}`."""

import secrets
from functools import partial

from aiohttp import web

from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import GatewayError, excerpt
from gateway.core.jsontext import Json
from gateway.server.mcp import calls, messages, sign_in
from gateway.server.mcp.messages import Message, RpcError, as_rpc_error
from gateway.server.shared.bodies import error_response, json_response
from gateway.server.shared.client_request import ClientRequest, client_route
from gateway.server.shared.gate import guarded
from gateway.server.shared.origins import check_origin
from gateway.server.shared.own_tools import OwnTools
from gateway.server.shared.service import Service

_CAPABILITIES: Json = {"tools": {}}
_NOT_TO_BE_SHARED = {"ttlMs": 0, "cacheScope": "private"}  # the list is this caller's, and follows reloads


def routes(service: Service) -> list[web.RouteDef]:
    handler = client_route(service, "mcp", _serve, render=_as_rpc_error)
    paths = ("/mcp", "/mcp/", "/mcp/{agent:.+}")
    described = [
        web.get(sign_in.WELL_KNOWN + path, partial(sign_in.metadata, service)) for path in ("", *paths)
    ]
    return [*(web.post(path, handler) for path in paths), *guarded(service, described)]


def _as_rpc_error(client: ClientRequest, error: GatewayError) -> web.Response:
    response = error_response(as_rpc_error(error), RpcError.as_json)
    if error.status == 401:
        response.headers["WWW-Authenticate"] = sign_in.challenge(client.http, client.snapshot.settings)
    return response


async def _serve(client: ClientRequest) -> web.StreamResponse:
    check_origin(client.http, client.snapshot.settings)
    tools = OwnTools(client, client.http.match_info.get("agent"))
    client.identified(tools.caller(), "")
    message = messages.parse(await client.body(), client.http.headers)
    if message.id is None:
        if message.method == "notifications/cancelled":
            await calls.cancel(client, tools, message)
        return web.Response(status=202)
    try:
        if message.is_stateless:
            await messages.check_envelope(message, client.http.headers)
        return await _answer(client, tools, message)
    except RpcError as error:
        error.request_id = message.id
        raise


async def _answer(client: ClientRequest, tools: OwnTools, message: Message) -> web.StreamResponse:
    match message.method:
        case "tools/call":
            return await calls.call(client, tools, message)
        case "tools/list":
            return json_response(message.result(await _list(tools, message)))
        case "server/discover" if message.is_stateless:
            offer = {"supportedVersions": [messages.STATELESS_REVISION], "capabilities": _CAPABILITIES}
            return json_response(message.result(offer | _NOT_TO_BE_SHARED))
        case "initialize" if not message.is_stateless:
            return _shake_hands(message)
        case "ping" if not message.is_stateless:
            return json_response(message.result({}))
    raise message.error(messages.METHOD_NOT_FOUND, f"`{excerpt(message.method)}` is not served; tools are.")


def _shake_hands(message: Message) -> web.Response:
    if not isinstance(wanted := message.params.get("protocolVersion"), str):
        raise message.error(messages.INVALID_PARAMS, "`protocolVersion` must be a string.")
    revision = wanted if wanted in messages.HANDSHAKE_REVISIONS else messages.HANDSHAKE_REVISIONS[0]
    greeting = {
        "protocolVersion": revision,
        "capabilities": _CAPABILITIES,
        "serverInfo": messages.server_info(),
    }
    response = json_response(message.result(greeting))
    response.headers[calls.SESSION] = secrets.token_hex(16)  # it only keeps two clients' request ids apart
    return response


async def _list(tools: OwnTools, message: Message) -> Json:
    if message.params.get("cursor"):
        raise message.error(messages.INVALID_PARAMS, "The list has one page, so there is no such cursor.")
    listed = {"tools": list(map(_describe, await tools.usable()))}
    return listed | _NOT_TO_BE_SHARED if message.is_stateless else listed


def _describe(tool: CatalogTool) -> Json:
    """With no output schema: a result that was cut or redacted would break it."""
    hints = {"readOnlyHint": tool.read_only}
    if tool.is_destructive:
        hints["destructiveHint"] = True
    return {
        "name": tool.names.offered,
        "description": tool.checked.shown["description"],
        "inputSchema": calls.input_schema(tool),
        "annotations": hints,
    }
