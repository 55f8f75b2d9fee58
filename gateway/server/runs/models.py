"""`GET /v1/models`."""

from aiohttp import web

from gateway.core.errors import GatewayError, excerpt
from gateway.core.jsontext import Json
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest


async def list_models(client: ClientRequest) -> web.Response:
    return json_response({"object": "list", "data": await _models(client)})


async def get_model(client: ClientRequest) -> web.Response:
    wanted = client.http.match_info["model"]
    for model in await _models(client):
        if model["id"] == wanted:
            return json_response(model)
    raise GatewayError(404, f"There is no model `{excerpt(wanted)}`.", code="model_not_found")


async def _models(client: ClientRequest) -> list[Json]:
    allowed = client.key.agents
    models = {
        name: {"id": name, "object": "model", "created": 0, "owned_by": "tool-gateway"}
        for name in client.agents.all()
        if allowed is None or name in allowed
    }
    try:
        for model in (
            await client.snapshot.model.list_models(client.forwarded_headers()) if allowed is None else ()
        ):
            models.setdefault(model["id"], model)
    except GatewayError:
        if not models:
            raise
    return list(models.values())
