"""The short way through aiohttp must read HTTP as the session does."""

import asyncio
import gzip

import aiohttp
import pytest
from yarl import URL

from gateway.http_client.channel import Channel
from gateway.http_client.client import read_body

OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(b"hi", mtime=0)


@pytest.fixture
async def exchange():
    """Asks twice of a server with one answer. Gives the bodies, and each connection's requests."""

    async def run(answer, *, closes=False, headers=None):
        connections = []

        async def serve(reader, writer):
            connections.append(requests := [])
            while request := await reader.read(1 << 16):
                requests.append(request)
                writer.write(answer)
                if closes:
                    break
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1") as server:
            url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/a b?c=d")
            channel, bodies = Channel(str(url), {"authorization": "ours"}), []
            try:
                for _ in range(2):
                    response = await channel.send("POST", url, b"{}", headers or {"Authorization": "theirs"})
                    try:
                        bodies.append(await read_body(response.content, 100))
                    finally:
                        response.release()
            finally:
                await channel.close()
        return bodies, connections

    return run


@pytest.mark.parametrize(
    ("answer", "closes"),
    [
        (OK + b"Content-Length: 2\r\n\r\nhi", False),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", False),
        (OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED), False),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nhi", False),
        (OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi", True),
        (b"HTTP/1.0 200 OK\r\n\r\nhi", True),
    ],
)
async def test_each_framing_is_read_and_a_connection_is_kept_if_it_can_be(exchange, answer, closes):
    bodies, connections = await exchange(answer, closes=closes)
    assert bodies == [b"hi", b"hi"] and len(connections) == 1 + closes
    request = connections[0][0]
    assert request.startswith(b"POST /a%20b?c=d HTTP/1.1\r\n") and request.endswith(
        b"Content-Length: 2\r\n\r\n{}"
    )
    assert b"Authorization: ours" in request and b"theirs" not in request


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0\r\n\r\n", OK + b"Content-Length: 9\r\n\r\nhi"])
async def test_a_broken_answer_is_a_client_error(exchange, answer):
    with pytest.raises(aiohttp.ClientError):
        await exchange(answer, closes=True)


@pytest.mark.parametrize("value", ["a\r\nB: c", "a\nb", "a\rb"])
async def test_a_header_cannot_hold_another(exchange, value):
    with pytest.raises(ValueError, match="line break"):
        await exchange(b"", headers={"X-Note": value})
