"""Browsers: which pages may call the gateway."""

import functools
from urllib.parse import urlsplit

from aiohttp import web

from gateway.config import Settings
from gateway.config.fields import is_loopback
from gateway.core.errors import GatewayError


def check_local(http: web.BaseRequest, settings: Settings) -> None:
    """With no key to stop it, any web page could use a gateway on its visitor's machine."""
    if not settings.allow_anonymous and not _is_local(http.headers.get("Host", "localhost")):
        raise GatewayError(
            403, "Without `keys`, only a local Host is served, unless `allow_anonymous` is set."
        )
    check_origin(http, settings)


def check_origin(http: web.BaseRequest, settings: Settings) -> None:
    """Refuse a request from a page that is neither among `cors_origins` nor the local gateway's own."""
    if (origin := http.headers.get("Origin")) is not None and not is_admitted(origin, settings):
        host = http.headers.get("Host", "")
        if origin.partition("://")[2] != host or not _is_local(host):
            raise GatewayError(403, "This Origin is not among `cors_origins`.")


def is_admitted(origin: str, settings: Settings) -> bool:
    return origin.lower() in settings.cors_origins or "*" in settings.cors_origins


def preflight(http: web.BaseRequest, settings: Settings) -> web.Response:
    if not is_admitted(http.headers["Origin"], settings):
        raise GatewayError(403, "This Origin is not among `cors_origins`.")
    allowed = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
        "Access-Control-Allow-Headers": http.headers.get("Access-Control-Request-Headers", ""),
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=allowed)


def admit(origin: str, response: web.StreamResponse, settings: Settings) -> None:
    if is_admitted(origin, settings):
        response.headers["Access-Control-Allow-Origin"] = origin
        ours = [
            name
            for name in response.headers
            if name.lower().startswith(("x-gateway-", "x-request-id", "x-ratelimit-", "mcp-"))
        ]
        response.headers["Access-Control-Expose-Headers"] = ", ".join(
            [*ours, "retry-after", "www-authenticate"]
        )
        response.headers["Vary"] = "Origin"


@functools.lru_cache(maxsize=64)
def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit("//" + host).hostname or "")
    except ValueError:
        return False
