"""`POST /v1/messages` and `POST /v1/messages/count_tokens`."""

from aiohttp import web
from msgspec.structs import replace

from gateway.apis.checks import require
from gateway.apis.messages import errors
from gateway.apis.messages.answer import MessagesEncoder
from gateway.apis.messages.request import read_request
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.core.run import counting
from gateway.server.runs.delivery import Delivery
from gateway.server.runs.run_request import run_request
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest

_PASSED_ON = ("Anthropic-Version", "Anthropic-Beta")


async def create_message(client: ClientRequest) -> web.StreamResponse:
    body = await client.json()
    request = _request(client, body)
    require(body.get("max_tokens"), "max_tokens", int)
    encoder = MessagesEncoder(request.ask, client.run_id, narrates=client.key.show_calls)
    return await Delivery(client, request, encoder).deliver()


async def count_tokens(client: ClientRequest) -> web.Response:
    request = _request(client, await client.json())
    return json_response(
        {"input_tokens": await counting.count_tokens(request, client.snapshot, client.journals)}
    )


def error_response_for(error: GatewayError) -> web.Response:
    """An error as Anthropic would give it."""
    response = json_response(errors.error_object(error), errors.status_of(error))
    response.headers.update(errors.with_own_names(error.headers))
    return response


def _request(client: ClientRequest, body: Json) -> RunRequest:
    given = client.http.headers
    headers = {name: ",".join(given.getall(name)) for name in _PASSED_ON if name in given}
    request = run_request(client, read_request(body, client.http.content.total_bytes, headers))
    keep = request.on_headers
    assert keep is not None
    return replace(request, on_headers=lambda upstreams: keep(errors.with_own_names(upstreams)))
