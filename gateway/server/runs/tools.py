"""`GET /v1/tools` and `POST /v1/tools/{name}`: a caller's own tools, in the `http` protocol."""

from aiohttp import web

from gateway.core.calls.direct import DirectRun
from gateway.core.errors import Outcome
from gateway.core.results.parts import BlobPart, ResourcePart, Result, Whole
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.inert import inert_headers
from gateway.server.shared.own_tools import OwnTools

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
    return json_response({"tools": [tool.describe() for tool in await OwnTools(client).usable()]})


async def call_tool(client: ClientRequest) -> web.StreamResponse:
    data = await client.body()
    name, arguments = client.http.match_info["name"], data.decode(errors="surrogateescape")
    request = OwnTools(client).request_to_call(name, arguments)
    with await DirectRun.open(request, client.snapshot, client.journals, client.watcher) as run:
        client.joined(run)
        call = await run.answer(_status_of)
        response = await client.send(_response(await run.whole_result(call)))
        run.delivered()
    return response


def _status_of(result: Result) -> int:
    return _STATUSES.get(result.outcome, 502)


def _response(whole: Whole) -> web.Response:
    result = whole.result.without_notes()
    match [part for part in result.parts if not isinstance(part, ResourcePart)]:
        case [BlobPart(media_type=media_type, file=str(token))]:
            return web.Response(
                body=whole.files[token], headers=inert_headers(media_type, whole.files[token])
            )
    kind, body = "application/json" if result.is_json else "text/plain", result.text.encode(errors="replace")
    return web.Response(body=body, status=_status_of(result), content_type=kind, charset="utf-8")
