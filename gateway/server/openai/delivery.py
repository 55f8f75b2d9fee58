"""Carries a run's events to the client, whole or streamed, in whichever API's encoding."""

import asyncio
from collections.abc import Awaitable
from contextlib import closing
from typing import Protocol

from aiohttp import web

from gateway.core.errors import ClientGone, GatewayError
from gateway.core.events import Answered, CallUpdated, Event
from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.core.run.loop import Run
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.stream import EventStream


class Encoder(Protocol):
    async def whole(self, answer: Answered) -> Json: ...

    def piece(self, event: Event) -> bytes: ...

    def keep_alive(self) -> bytes: ...

    async def ending(self, answer: Answered) -> bytes: ...

    def failure(self, error: GatewayError) -> bytes:
        """How a stream that has begun ends in an error."""


def deliver(client: ClientRequest, request: RunRequest, encoder: Encoder) -> Awaitable[web.StreamResponse]:
    return (_streamed if request.streamed else _whole)(client, request, encoder)


async def _whole(client: ClientRequest, request: RunRequest, encoder: Encoder) -> web.StreamResponse:
    with await Run.open(request, client.snapshot, client.journals, client.watcher) as run:
        client.run_id = run.id
        response = await client.send(json_response(await encoder.whole(await run.answer())))
        run.delivered()
    return response


async def _streamed(client: ClientRequest, request: RunRequest, encoder: Encoder) -> web.StreamResponse:
    has_spoken = False

    def note_first_token() -> None:
        nonlocal has_spoken
        if not has_spoken:
            has_spoken = True
            client.watcher.first_token()

    def tell(event: Event) -> Awaitable[None]:
        if not has_spoken and not isinstance(event, CallUpdated):
            note_first_token()
        return stream.write(data) if (data := encoder.piece(event)) else asyncio.sleep(0)

    with closing(EventStream(client, encoder.keep_alive)) as stream:
        try:
            with await Run.open(request, client.snapshot, client.journals, client.watcher) as run:
                client.run_id = run.id
                answer = await run.answer(tell)
                note_first_token()
                await stream.end(await encoder.ending(answer))
                run.delivered()
        except Exception as error:
            if not stream.begun or isinstance(error, ClientGone | ConnectionError):
                raise
            await stream.end(encoder.failure(client.failed(error)))
    return stream.response
