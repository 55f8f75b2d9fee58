"""`GET /files/{token}/{name}`. The token can't be guessed, and stands in for a key."""

import time

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.journal.kept import Expired
from gateway.core.journal.store import StoreDown
from gateway.server.shared.inert import inert_headers
from gateway.server.shared.service import Service


def routes(service: Service) -> list[web.RouteDef]:
    async def download(http: web.Request) -> web.StreamResponse:
        kept, token = service.journals.kept, http.match_info["token"]
        header = await kept.header(token) if service.snapshot().limits.file_link_hours else None
        if header is None or time.time() >= header.link_ends:
            raise _not_found()
        pieces = kept.pieces_of_file(token, header.size)
        try:
            first = await anext(pieces, b"")
        except Expired:
            raise _not_found() from None
        response = web.StreamResponse(headers=inert_headers(header.media_type, first, header.name))
        response.headers["Cache-Control"] = f"private, max-age={int(header.link_ends - time.time())}"
        response.content_length = header.size
        try:
            await response.prepare(http)
            if http.method != "HEAD":
                await response.write(first)
                async for piece in pieces:
                    await response.write(piece)
        except (Expired, StoreDown, ConnectionError):
            response.force_close()  # the length tells the client that it is not whole
        return response

    return [web.get("/files/{token:[0-9a-f]{32}}/{name}", download)]


def _not_found() -> GatewayError:
    return GatewayError(404, "There is no such file, or its link has expired.")
