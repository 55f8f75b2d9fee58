"""Carries a run's events and its answer to the client, whole or streamed, in whichever API's encoding."""

import asyncio
from collections.abc import Awaitable
from contextlib import closing

from aiohttp import web

from gateway.apis.encoder import AnswerEncoder
from gateway.core.errors import ClientGone
from gateway.core.jsontext import Json
from gateway.core.messages.events import CallUpdated, Event
from gateway.core.request import RunRequest
from gateway.core.run.loop import Run
from gateway.server.clients.narration import narrate
from gateway.server.clients.open_webui import StatusLine
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.stream import EventStream


class Delivery:
    def __init__(
        self,
        client: ClientRequest,
        request: RunRequest,
        encoder: AnswerEncoder,
        status_line: StatusLine | None = None,
    ) -> None:
        self._client = client
        self._request = request
        self._encoder = encoder
        self._status_line = status_line
        self._has_spoken = False

    def deliver(self) -> Awaitable[web.StreamResponse]:
        """Run the request, and tell the run whether its client got the whole answer."""
        return self._streamed() if self._request.ask.is_streamed else self._whole()

    async def _open(self) -> Run:
        client = self._client
        run = await Run.open(self._request, client.snapshot, client.journals, client.watcher)
        client.joined(run)
        self._encoder.run_id = run.id
        return run

    async def _whole(self) -> web.StreamResponse:
        with await self._open() as run:
            answer = await run.answer()
            body = await self._encoder.whole(answer)
            if self._request.traced:
                body = body | {"gateway": {"calls": answer.calls or []}}
            response = await self._client.send(json_response(body))
            run.delivered()
        return response

    async def _streamed(self) -> web.StreamResponse:
        encoder = self._encoder

        def tell(event: Event) -> Awaitable[None]:
            if isinstance(event, CallUpdated):
                data = self._step_of(event.call)
            else:
                if not self._has_spoken:
                    self._note_first_token()
                data = encoder.piece(event)
            return stream.write(data) if data else asyncio.sleep(0)

        with closing(EventStream(self._client, encoder.keep_alive)) as stream:
            try:
                with await self._open() as run:
                    answer = await run.answer(tell)
                    if not self._has_spoken:
                        self._note_first_token()
                    await stream.end(self._closing_status() + await encoder.ending(answer))
                    run.delivered()
            except Exception as error:
                if not stream.begun or isinstance(error, ClientGone | ConnectionError):
                    raise
                await stream.end(self._closing_status() + encoder.failure(self._client.failed(error)))
        return stream.response

    def _note_first_token(self) -> None:
        self._has_spoken = True
        self._client.watcher.first_token()

    def _step_of(self, call: Json) -> bytes:
        """One step of a gateway call, in each of the ways in which this client wants to see it."""
        frames = []
        is_for_people = call["parent"] is None or call["status"] == "waiting"  # a script may make a thousand
        if self._client.key.show_calls and is_for_people:
            frames.append(self._encoder.piece(narrate(call)))
        if self._status_line is not None and call["parent"] is None:
            frames += map(self._encoder.aside, self._status_line.after(call))
        if self._request.traced:
            frames.append(self._encoder.aside({"gateway": {"calls": [call]}}))
        return b"".join(frames)

    def _closing_status(self) -> bytes:
        if self._status_line is None:
            return b""
        return b"".join(map(self._encoder.aside, self._status_line.closing()))
