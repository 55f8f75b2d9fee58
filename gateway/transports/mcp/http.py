"""Carries the SDK's HTTP requests over the gateway's own client, with its limits and its proxy settings."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

import aiohttp
import httpx2
from mcp.types import INTERNAL_ERROR
from msgspec.structs import replace
from yarl import URL

from gateway.core.jsontext import Json, object_in
from gateway.core.tool_server import MAX_REPLY_BYTES
from gateway.http_client.channel import Channel, Response
from gateway.http_client.client import NOT_CONNECTED, TooLarge, explain, read_body
from gateway.transports.mcp.exact_numbers import protected, protected_events

SESSION_HEADER, _VERSION_HEADER = "Mcp-Session-Id", "Mcp-Protocol-Version"

# A request that tests whether a session still exists. A session in which tools are called has answered it
# before.
_PROBE = b'{"jsonrpc":"2.0","id":0,"method":"tools/list"}'
_SOME_REQUEST = httpx2.Request("POST", "/")  # httpx wants one to name in its errors
_MAX_REFUSAL_BYTES = 1024 * 1024
_OF_ONE_MESSAGE = re.compile("Mcp-(Method|Name|Param-)")
_LEFT_TO_AIOHTTP = ("host", "accept-encoding", "connection", "content-length")
_OF_THE_CONNECTION = (
    "content-encoding",
    "content-length",
    "transfer-encoding",
    "date",
    "server",
    "set-cookie",
)


class NotSent(httpx2.ConnectError):
    """A POST failed to connect, so its message surely never reached the server.

    A failed GET never raises this, because it may be resuming a call that did reach the server.
    """


class Carrier(httpx2.AsyncBaseTransport):
    """The httpx transport of one MCP connection.

    It keeps the connection's cookies, since a load balancer may use them to tie the session to one node.
    """

    def __init__(self, url: str, ca_file: Path | None, stream_ended: Callable[[], None]) -> None:
        # Where the SDK's last message of the session went, after any redirect, and with which headers.
        self.session: tuple[URL, dict[str, str]] | None = None
        self._channel = Channel(url, {}, ca_file=ca_file)
        self._cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False)
        self._stream_ended = stream_ended

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {
            name.title(): value for name, value in request.headers.items() if name not in _LEFT_TO_AIOHTTP
        }
        url, data = URL(str(request.url), encoded=True), await request.aread() or None
        response = await self.send(request.method, url, data, headers)
        if request.method != "POST":
            return _as_httpx(
                response, self._stream_ended if request.method == "GET" and response.status < 400 else None
            )
        if response.status < 300 and _VERSION_HEADER in headers:
            self.session = (
                url,
                {name: value for name, value in headers.items() if not _OF_ONE_MESSAGE.match(name)},
            )
        if response.status < 400:
            return _as_httpx(response)
        error = {"jsonrpc": "2.0", "id": None, "error": await read_refusal(response)}
        kept = [pair for pair in _kept_headers(response) if pair[0].lower() != "content-type"]
        return httpx2.Response(response.status, headers=httpx2.Headers(kept, encoding="utf-8"), json=error)

    async def send(self, method: str, url: URL, data: bytes | None, headers: Mapping[str, str]) -> Response:
        """Send a request, and report a session that the server has lost as a 404, as the spec requires.

        Some servers answer 400 instead. So after a 400, a probe is sent to see whether the session still
        works.
        """
        response = await self._send(method, url, data, headers)
        if response.status == 400 and method == "POST" and SESSION_HEADER in headers:
            with contextlib.suppress(httpx2.RequestError):
                (probe := await self._send(method, url, _PROBE, headers)).release()
                if probe.status in (400, 404):  # so it was not the message that was refused
                    return replace(response, status=404)
        return response

    async def aclose(self) -> None:
        await self._channel.close()

    async def _send(self, method: str, url: URL, data: bytes | None, headers: Mapping[str, str]) -> Response:
        if self._cookies and (cookies := self._cookies.filter_cookies(url)):
            pairs = [f"{name}={cookie.coded_value}" for name, cookie in cookies.items()]
            headers = {**headers, "Cookie": "; ".join(filter(None, [headers.get("Cookie"), *pairs]))}
        try:
            response = await self._channel.send(method, url, data, headers)
        except (aiohttp.ClientError, OSError) as error:
            not_sent = isinstance(error, NOT_CONNECTED) and method == "POST"
            raise (NotSent if not_sent else httpx2.ReadError)(explain(error)) from None
        if "Set-Cookie" in response.headers:
            given = [value for name, value in response.headers.items() if name.lower() == "set-cookie"]
            self._cookies.update_cookies_from_headers(given, url)
        return response


def events_in(response: Response) -> httpx2.EventSource:
    (stream := _as_httpx(response)).request = _SOME_REQUEST
    return httpx2.EventSource(stream, max_event_size=MAX_REPLY_BYTES)


def _as_httpx(response: Response, ended: Callable[[], None] | None = None) -> httpx2.Response:
    headers = httpx2.Headers(_kept_headers(response), encoding="utf-8")
    return httpx2.Response(response.status, headers=headers, stream=_Body(response, ended))


async def read_refusal(response: Response) -> Json:
    """Read and release a failed response, and return it as a JSON-RPC error object.

    The error's message has the HTTP status, and the server's own message if it gave one.
    """
    error = None
    try:
        with contextlib.suppress(aiohttp.ClientError, OSError, TooLarge):
            body = await read_body(response.content, _MAX_REFUSAL_BYTES)
            error = object_in(body.decode(errors="replace")).get("error")
    finally:
        response.release()
    message = f"it answered {response.status}"
    if isinstance(error, dict) and isinstance(error.get("code"), int):
        return error | {"message": f"{message}: {error.get('message')}"}
    return {"code": INTERNAL_ERROR, "message": message}


def _kept_headers(response: Response) -> list[tuple[str, str]]:
    return [pair for pair in response.headers.items() if pair[0].lower() not in _OF_THE_CONNECTION]


async def _whole_lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Yields a stream in pieces that end at a line break, and at last whatever is left.

    A stream may last for days, so the limit is on the size of a line and not on the total.
    """
    unfinished = bytearray()
    while piece := await content.readany():
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
        if end:
            yield bytes(unfinished + piece[:end])
            unfinished.clear()
        unfinished += piece[end:]
        if len(unfinished) > MAX_REPLY_BYTES:
            raise TooLarge(MAX_REPLY_BYTES)
    yield bytes(unfinished)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response, ended: Callable[[], None] | None) -> None:
        self._response = response
        self._ended = ended

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            if "event-stream" in self._response.headers.get("Content-Type", ""):
                async for lines in _whole_lines(self._response.content):
                    yield protected_events(lines)
            else:
                yield protected(await read_body(self._response.content, MAX_REPLY_BYTES))
        except (aiohttp.ClientError, OSError, TooLarge) as error:
            raise httpx2.ReadError(explain(error)) from None
        finally:
            if self._ended is not None:
                self._ended()

    async def aclose(self) -> None:
        self._response.release()
