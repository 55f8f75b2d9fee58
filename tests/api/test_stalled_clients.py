import asyncio
import contextlib
import json

import pytest

from tests.support.gateways import user
from tests.support.servers import Sends, chunk, eventually


@pytest.fixture
async def gateway(serve, monkeypatch):
    monkeypatch.setattr("gateway.server.shared.bodies.LONGEST_STALL", 0.5)
    return await serve(limits={"max_runs_in_flight": 1})


@contextlib.asynccontextmanager
async def posting(gateway, *, held_back=0, **fields):
    body = json.dumps({"model": "model", "messages": [user()], **fields})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    with contextlib.closing(writer):
        writer.write((head + body[: len(body) - held_back]).encode())
        yield reader


async def test_a_stalled_upload_loses_its_place(gateway):
    async with posting(gateway, held_back=5) as reader:
        assert b" 408 " in await reader.readline()
        assert (await gateway.tool("ping")).status == 200


async def test_a_stalled_reader_loses_its_place(gateway, model, stream):
    model.says(Sends([chunk({"content": "x" * 100_000})] * 200) if stream else "x" * 20_000_000)
    async with posting(gateway, stream=stream):
        await eventually(lambda: gateway.metric("gateway_requests_total", status="499"))
        assert (await gateway.tool("ping")).status == 200


async def test_a_client_that_waits_for_a_slow_model_is_not_stalled(gateway, model):
    model.says(Sends([chunk({"content": "x" * 5_000_000}), 1.5, chunk({"content": "!"}, "stop")]))
    assert "!" in (await gateway.chat(stream=True)).text
