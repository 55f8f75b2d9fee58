"""Carries a run's events to the client, whole or streamed, in whichever API's encoding."""

from collections.abc import Awaitable
from contextlib import aclosing, closing
from typing import Protocol

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.events import Answered, CallUpdated, ChunkReceived, RunResumed, TextAdded
from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.core.run import loop
from gateway.server.openai.client_request import ClientRequest
from gateway.server.openai.stream import EventStream
from gateway.server.shared.bodies import as_gateway_error, json_response


class Encoder(Protocol):
    async def whole(self, answer: Answered) -> Json: ...

    def piece(self, event: ChunkReceived | CallUpdated) -> bytes: ...

    def more(self, added: TextAdded) -> bytes: ...

    async def ending(self, answer: Answered) -> bytes: ...

    def failure(self, error: GatewayError) -> bytes:
        """How a stream that has begun ends in an error."""


def deliver(client: ClientRequest, request: RunRequest, encoder: Encoder) -> Awaitable[web.StreamResponse]:
    return (_streamed if request.streamed else _whole)(client, request, encoder)


async def _whole(client: ClientRequest, request: RunRequest, encoder: Encoder) -> web.StreamResponse:
    async with aclosing(loop.run(request, client.snapshot, client.watcher)) as events:
        async for event in events:
            if isinstance(event, Answered):
                response = await client.send(json_response(await encoder.whole(event)))
            elif isinstance(event, RunResumed):
                client.run_id = event.run_id
    return response


async def _streamed(client: ClientRequest, request: RunRequest, encoder: Encoder) -> web.StreamResponse:
    silent = True
    with closing(EventStream(client)) as stream:
        try:
            async with aclosing(loop.run(request, client.snapshot, client.watcher)) as events:
                async for event in events:
                    if isinstance(event, TextAdded):
                        if not stream.write_now(data := encoder.more(event)):
                            await stream.write(data)
                    elif isinstance(event, RunResumed):
                        client.run_id = event.run_id
                    else:
                        if silent and not isinstance(event, CallUpdated):
                            silent = False
                            client.watcher.first_token()
                        if isinstance(event, Answered):
                            await stream.end(await encoder.ending(event))
                        elif data := encoder.piece(event):
                            await stream.write(data)
        except Exception as error:
            if not stream.begun or isinstance(error, ConnectionError):
                raise
            client.error = as_gateway_error(error)
            await stream.end(encoder.failure(client.error))
    return stream.response
