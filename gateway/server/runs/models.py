"""`GET /v1/models`, in the shape of OpenAI's API or of Anthropic's. The list has one page."""

from datetime import UTC, datetime

from aiohttp import web

from gateway.apis.reading import count_of
from gateway.core.errors import GatewayError, excerpt
from gateway.core.jsontext import Json
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest


def is_anthropics(client: ClientRequest) -> bool:
    return "anthropic-version" in client.http.headers


async def list_models(client: ClientRequest) -> web.Response:
    models = await _models(client)
    if not is_anthropics(client):
        return json_response({"object": "list", "data": models})
    first, last = (models[0]["id"], models[-1]["id"]) if models else (None, None)
    page = {"data": list(map(_as_anthropics, models)), "has_more": False, "first_id": first, "last_id": last}
    return json_response(page)


async def get_model(client: ClientRequest) -> web.Response:
    wanted = client.http.match_info["model"]
    for model in await _models(client):
        if model["id"] == wanted:
            return json_response(_as_anthropics(model) if is_anthropics(client) else model)
    raise GatewayError(404, f"There is no model `{excerpt(wanted)}`.", code="model_not_found")


def _as_anthropics(model: Json) -> Json:
    seconds = count_of(model, "created")
    created = datetime.fromtimestamp(seconds if 0 < seconds < 2**32 else 0, UTC)
    known = {"display_name": model["id"], "created_at": f"{created:%Y-%m-%dT%H:%M:%SZ}"}
    others = {name: value for name, value in model.items() if name not in ("object", "created", "owned_by")}
    return known | others | {"type": "model"}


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
