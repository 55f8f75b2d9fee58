"""Requests to one server, by the shortest way through aiohttp.

A session spends most of a small request on what we never use: redirects, cookies, tracing and payload
types. So the usual request is written straight to a connection from a `Pool`, and read by aiohttp's parser.
Anything unusual goes through the session.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import aiohttp
from aiohttp.http import SERVER_SOFTWARE, HttpProcessingError
from msgspec import Struct
from yarl import URL

from gateway.http_client.client import NotHttp, open_session, proxy_for
from gateway.http_client.pool import Loan, Pool

# Headers that hold lists, with their separators. A request's value is appended to the channel's. For any
# other header, the channel's value wins.
_LISTS = {"Cookie": "; ", "Anthropic-Beta": ","}


class Response(Struct, frozen=True):
    """A response whose headers have arrived. Its body is still to be read from `content`."""

    status: int
    headers: Mapping[str, str]
    content: aiohttp.StreamReader
    release: Callable[[], object]  # call it when done; a connection with bytes to come is closed


class Channel:
    """Sends HTTP requests to one server, over connections that are kept open between requests."""

    def __init__(self, url: str, headers: Mapping[str, str], *, ca_file: Path | None = None) -> None:
        """`headers` go with every request, and win over the request's own. Those in `_LISTS` are joined."""
        base = URL(url)
        self.headers = {name.title(): value for name, value in headers.items()}
        self._session = open_session(url, ca_file=ca_file)
        self._usual = {
            "Host": base.host_port_subcomponent or "",
            "Accept": "*/*",
            "Accept-Encoding": "gzip, deflate",
            "User-Agent": SERVER_SOFTWARE,
        }
        self._authority = base.scheme, base.raw_authority
        is_direct = proxy_for(base) is None and base.user is None and base.password is None
        self._pool = Pool(self._session, base.origin()) if is_direct else None

    async def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        await self._session.close()

    async def send(
        self, method: str, url: URL, data: bytes | aiohttp.FormData | None, headers: Mapping[str, str]
    ) -> Response:
        """Send a request once, without following redirects. Header names must be title-cased.

        The caller must `release` the response.
        """
        own, headers = headers, {**headers, **self.headers}
        for name, separator in _LISTS.items():
            if name in own and name in self.headers:
                headers[name] += separator + own[name]
        if (
            self._pool is None
            or method == "HEAD"
            or not isinstance(data, bytes)
            or (url.scheme, url.raw_authority) != self._authority
        ):
            answer = await self._session.request(
                method,
                url,
                data=data,
                headers=headers,
                allow_redirects=False,
                skip_auto_headers=("Content-Type",) if data is None else None,
            )
            return Response(answer.status, answer.headers, answer.content, answer.release)
        fields = {**self._usual, **headers, "Content-Length": str(len(data))}
        lines = "\r\n".join(map(": ".join, fields.items()))
        if not lines.count("\r") == lines.count("\n") == len(fields) - 1:
            raise ValueError("a header holds a line break")
        head = f"{method} {url.raw_path_qs} HTTP/1.1\r\n{lines}\r\n\r\n".encode(errors="surrogateescape")

        connection = self._pool.reuse() or await self._pool.connect()
        try:
            protocol = connection.protocol
            if protocol is None or protocol.transport is None or protocol.transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.transport.write(head + data)
            message, content = await protocol.read()
            while 100 <= message.code < 200:
                message, content = await protocol.read()
        except BaseException as error:
            connection.close()
            if isinstance(error, HttpProcessingError):
                raise NotHttp from None
            raise
        return Response(message.code, message.headers, content, Loan(self._pool, connection).release)
