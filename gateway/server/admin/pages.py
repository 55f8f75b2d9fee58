"""The files that ship with the gateway: the console, and the OpenAPI document."""

import functools
from pathlib import Path
from typing import Any

from aiohttp import web

from gateway.config.document import Document
from gateway.core.errors import GatewayError
from gateway.server.admin.admin_request import AdminRequest

_HERE = Path(__file__).parent
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


async def console(request: web.Request) -> web.Response:
    if (name := request.match_info.get("file", "index.html")) == "":
        return web.Response(status=302, headers={"Location": "../console"})
    if name not in _files():
        raise GatewayError(404, "The console has no such file.")
    return web.Response(
        body=_files()[name], content_type=_TYPES[Path(name).suffix], charset="utf-8", headers=_HEADERS
    )


async def openapi(_: AdminRequest) -> Any:
    return Document("openapi.yaml", (_HERE / "openapi.yaml").read_bytes()).value


@functools.cache
def _files() -> dict[str, bytes]:
    folder = _HERE / "console"
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix in _TYPES
    }
