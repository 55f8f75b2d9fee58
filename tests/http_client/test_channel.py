"""The short way through aiohttp must read HTTP as the session does."""

import asyncio
import gzip

import aiohttp
import pytest
from yarl import URL

from gateway.http_client import pool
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
                        bodies.append(await read_body(response.content, 10_000_000))
                    finally:
                        response.release()
                        response.release()  # as a caller's own clean-up may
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


async def test_an_idle_connection_is_not_used_once_it_has_expired(exchange, monkeypatch):
    monkeypatch.setattr(pool, "KEEPALIVE", 0)
    bodies, connections = await exchange(OK + b"Content-Length: 2\r\n\r\nhi")
    assert bodies == [b"hi", b"hi"] and len(connections) == 2


async def test_an_answer_that_nobody_asked_for_is_not_taken_for_the_next(exchange):
    length = b"Content-Length: 2\r\n\r\n"
    bodies, _ = await exchange(OK + length + b"hi" + OK + length + b"no")
    assert bodies == [b"hi", b"hi"]


LARGE = bytes(5_000_000)


@pytest.mark.parametrize(
    "framed",
    [
        b"Content-Length: %d\r\n\r\n%b" % (len(LARGE), LARGE),
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b"
        % (len(zipped := gzip.compress(LARGE)), zipped),
        b"Transfer-Encoding: chunked\r\n\r\n" + (b"64\r\n%b\r\n" % bytes(100)) * 50_000 + b"0\r\n\r\n",
    ],
    ids=["whole", "zipped", "in small chunks"],
)
async def test_a_connection_that_had_to_pause_reads_to_the_end_and_serves_again(exchange, framed):
    bodies, connections = await exchange(OK + framed)
    assert bodies == [LARGE, LARGE] and len(connections) == 1
