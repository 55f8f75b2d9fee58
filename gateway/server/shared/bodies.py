"""JSON in and out, within limits. Every error is rendered here."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiohttp import StreamReader, web
from aiohttp.http_exceptions import HttpProcessingError

from gateway.apis.openai_errors import error_body
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, check_numbers, dumps, loads

log = logging.getLogger(__name__)

LONGEST_STALL = 60.0  # of a client that has stopped sending its request, or reading its answer


async def read_bytes(request: web.Request, limit: int) -> bytes:
    """The limit holds for the decompressed body, and reading stops as soon as it is passed."""
    pieces: list[bytes] = []
    content, size = request.content, 0
    try:
        if (request.content_length or 0) <= limit:
            while (size := size + len(piece := content.read_nowait() or await _next_piece(content))) <= limit:
                pieces.append(piece)
                if content.at_eof():
                    return b"".join(pieces)
    except (web.RequestPayloadError, HttpProcessingError):
        raise GatewayError(400, "The body can't be decoded; check its Content-Encoding.") from None
    raise GatewayError(413, f"The body is larger than the limit of {limit} bytes.", code="request_too_large")


async def _next_piece(content: StreamReader) -> bytes:
    try:
        async with asyncio.timeout(LONGEST_STALL):
            return await content.readany()
    except TimeoutError:
        message = f"No more of the body came for {LONGEST_STALL:g} s."
        raise GatewayError(408, message, code="request_timeout", headers={"Connection": "close"}) from None


async def read_json(request: web.Request, limit: int) -> Json:
    return json_object(await read_bytes(request, limit))


def json_object(data: bytes) -> Json:
    try:
        if isinstance(body := loads(data), dict):
            check_numbers(body | {"messages": ()})  # which are long, and have no numbers to speak of
            return body
    except ValueError as error:
        raise GatewayError(400, f"The body is not valid JSON: {error}.") from None
    raise GatewayError(400, "The body must be a JSON object.")


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=dumps(value), status=status, headers={"Content-Type": "application/json"})


def error_response(error: GatewayError, word: Callable[[Any], Any] = error_body) -> web.Response:
    """`word` puts the error in the terms of the route's API."""
    response = json_response(word(error), error.status)
    response.headers.update(error.headers)
    if error.headers.get("Connection") == "close":
        response.force_close()
    return response


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    log.error("A request failed unexpectedly", exc_info=error)
    return GatewayError(500, "The gateway failed unexpectedly; its log has the cause.")
