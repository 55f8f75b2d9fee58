"""Telling an MCP client where its user signs in, by the protected-resource metadata of RFC 9728.

The gateway is only the resource. The client gets its token from the company's own provider.
"""

from aiohttp import web

from gateway.config.access import Jwt
from gateway.config.settings import Settings
from gateway.core.errors import GatewayError
from gateway.server.shared.bodies import json_response
from gateway.server.shared.service import Service

WELL_KNOWN = "/.well-known/oauth-protected-resource"


def challenge(http: web.BaseRequest, settings: Settings) -> str:
    """The `WWW-Authenticate` of a 401."""
    if not _providers(settings):
        return "Bearer"
    return f'Bearer resource_metadata="{settings.address}{WELL_KNOWN}{http.rel_url.raw_path}"'


async def metadata(service: Service, http: web.Request) -> web.Response:
    settings = service.snapshot().settings
    if not (providers := _providers(settings)):
        raise GatewayError(404, "No key has `jwt` with an `issuer`, so there is nowhere to sign in.")
    described = {
        "resource": settings.address + (http.rel_url.raw_path.removeprefix(WELL_KNOWN) or "/mcp"),
        "resource_name": "Tool Gateway",
        "authorization_servers": list(dict.fromkeys(provider.issuer for provider in providers)),
        "bearer_methods_supported": ["header"],
    }
    if scopes := providers[0].sign_in_scopes:
        described["scopes_supported"] = scopes
    return json_response(described)


def _providers(settings: Settings) -> list[Jwt]:
    """Of the keys for which a bearer token is enough."""
    checked = (key.jwt for key in settings.keys if key.jwt and not key.key)
    return [jwt for jwt in checked if jwt.issuer and jwt.header.lower() == "authorization"]
