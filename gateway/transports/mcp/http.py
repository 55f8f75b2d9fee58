"""Carries the SDK's HTTP requests over the gateway's own client, with its limits and its proxy settings."""

from collections.abc import AsyncIterator, Callable

import aiohttp
import httpx2
from yarl import URL

from gateway.core.tools.types import MAX_REPLY_BYTES
from gateway.http_client.channel import Channel, Response
from gateway.http_client.client import NOT_CONNECTED, TooLarge, explain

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
    """A message never left. A failed GET is not this: it may be resuming a call that did."""


class Carrier(httpx2.AsyncBaseTransport):
    def __init__(self, url: str, stream_ended: Callable[[], None]) -> None:
        self._channel = Channel(url, {})
        self._stream_ended = stream_ended
        self.refusal: int | None = None  # the status of the latest POST, if it was an error

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {
            name.title(): value for name, value in request.headers.items() if name not in _LEFT_TO_AIOHTTP
        }
        url, data = URL(str(request.url), encoded=True), await request.aread() or None
        try:
            response = await self._channel.send(request.method, url, data, headers)
        except (aiohttp.ClientError, OSError) as error:
            not_sent = isinstance(error, NOT_CONNECTED) and request.method == "POST"
            raise (NotSent if not_sent else httpx2.ReadError)(explain(error), request=request) from None
        ok = response.status < 400
        if request.method == "POST":
            self.refusal = None if ok else response.status
        kept = [pair for pair in response.headers.items() if pair[0].lower() not in _OF_THE_CONNECTION]
        body = _Body(response, self._stream_ended if request.method == "GET" and ok else None)
        return httpx2.Response(response.status, headers=httpx2.Headers(kept, encoding="utf-8"), stream=body)

    async def aclose(self) -> None:
        await self._channel.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response, ended: Callable[[], None] | None) -> None:
        self._response = response
        self._ended = ended

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # An event stream may last for days; the SDK bounds each of its events.
        endless, size = "event-stream" in self._response.headers.get("Content-Type", ""), 0
        try:
            while piece := await self._response.content.readany():
                if (size := size + len(piece)) > MAX_REPLY_BYTES and not endless:
                    raise TooLarge(MAX_REPLY_BYTES)
                yield piece
        except (aiohttp.ClientError, OSError, TooLarge) as error:
            raise httpx2.ReadError(explain(error)) from None
        finally:
            if self._ended is not None:
                self._ended()

    async def aclose(self) -> None:
        self._response.release()
