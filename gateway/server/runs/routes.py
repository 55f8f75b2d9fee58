"""The client routes. Any other `/v1` path is a 404: it would open the upstream account to every key."""

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.server.runs import chat, messages, models, relay, responses, sign_in, tools
from gateway.server.shared.bodies import error_response
from gateway.server.shared.client_request import ClientRequest, Route, client_route
from gateway.server.shared.service import Service

_ROUTES: list[tuple[str, str, str, Route]] = [
    ("POST", "/chat/completions", "chat", chat.create_completion),
    ("POST", "/messages", "messages", messages.create_message),
    ("POST", "/messages/count_tokens", "count_tokens", messages.count_tokens),
    ("POST", "/responses", "responses", responses.create),
    ("GET", "/responses", "responses", responses.refuse_websocket),
    ("GET", "/responses/{id}", "responses", responses.retrieve),
    ("DELETE", "/responses/{id}", "responses", responses.delete),
    *(("POST", path, "relay", relay.relay) for path in ("/embeddings", "/moderations", "/completions")),
    *(("POST", path + "/{action:[a-z_]+}", "relay", relay.relay) for path in ("/audio", "/images")),
    ("GET", "/models", "models", models.list_models),
    ("GET", "/models/{model:.+}", "models", models.get_model),
    ("GET", "/tools", "tools", tools.list_tools),
    ("POST", "/tools/{name}", "tools", tools.call_tool),
    ("POST", "/sign-in", "sign-in", sign_in.claim),
]
_FOR_THE_ADMIN_TOO = ("/chat/completions", "/models", "/tools/{name}")


def routes(service: Service) -> list[web.RouteDef]:
    return [
        web.route(
            method, prefix + path, client_route(service, api, route, by_admin=prefix != "/v1", render=_render)
        )
        for method, path, api, route in _ROUTES
        for prefix in (("/v1", "/admin/v1") if path in _FOR_THE_ADMIN_TOO else ("/v1",))
    ]


def _render(client: ClientRequest, error: GatewayError) -> web.Response:
    if client.api in ("messages", "count_tokens") or (
        client.api == "models" and models.is_anthropics(client)
    ):
        return messages.error_response_for(error)
    return error_response(error)
