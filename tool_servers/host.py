"""Serves tools in the gateway's `http` protocol."""

import hmac
import json
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from tool_servers.binary import Binary
from tool_servers.context import ToolContext
from tool_servers.kit import InvalidArguments, Tool, ToolCrashed, ToolError

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_HEADER_BYTES = 256 * 1024
_STATE = "X-Gateway-State"


def make_app(tools: list[Tool], token: str | None = None) -> web.Application:
    """An app that lists the tools at `GET /tools`, and runs one at `POST /tools/{name}`.

    With a `token`, every request must bring it as a bearer token. Requests from web pages are refused.
    """
    by_name = {tool.name: tool for tool in tools}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if "Origin" in request.headers:  # a web page must not reach tools on its visitor's loopback
            raise web.HTTPForbidden(text="Browsers may not call this server.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if token and not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise web.HTTPUnauthorized(text="This server needs its token.")
        return await handler(request)

    async def list_tools(_: web.Request) -> web.Response:
        return web.json_response({"tools": [tool.describe() for tool in tools]})

    async def call_tool(request: web.Request) -> web.Response:
        if (tool := by_name.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound(text="There is no such tool.")
        return await _call(tool, request)

    app = web.Application(
        middlewares=[guard], client_max_size=MAX_BODY_BYTES, handler_args={"max_field_size": MAX_HEADER_BYTES}
    )
    app.add_routes([web.get("/tools", list_tools), web.post("/tools/{name}", call_tool)])
    return app


async def _call(tool: Tool, request: web.Request) -> web.Response:
    headers = request.headers
    context = ToolContext(
        key=unquote(headers.get("X-Gateway-Key", "")),
        user=unquote(headers.get("X-Gateway-User", "")),
        run_id=headers.get("X-Gateway-Run-Id", ""),
        idempotency_key=headers.get("Idempotency-Key", ""),
        state=_json_object(unquote(headers.get(_STATE, ""))),
    )
    arguments = _json_object(await request.read())
    try:
        if tool.refine:
            tool.bind(arguments)
            arguments = tool.refine(arguments)
        result = await tool.run(arguments, context)
    except ToolError as error:  # a 4xx tells the gateway that nothing was done
        return web.Response(status=422 if isinstance(error, InvalidArguments) else 400, text=str(error))
    except ToolCrashed as error:
        return web.Response(status=500, text=str(error))
    if isinstance(result, Binary):
        response = web.Response(
            body=result.content, content_type=result.media_type or "application/octet-stream"
        )
    else:
        response = web.Response(text=result) if isinstance(result, str) else web.json_response(result)
    if tool.takes_context:
        response.headers[_STATE] = quote(json.dumps(context.state))
    return response


def _json_object(data: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(data or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise web.HTTPUnprocessableEntity(text="The arguments must be a JSON object.")
    return value
