"""The loop's events as one response, whole or streamed."""

import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.events import (
    Answered,
    CallUpdated,
    ChunkReceived,
    Event,
    NativeEvent,
    ReplyMissed,
    TextAdded,
)
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json, given
from gateway.core.native import native_of
from gateway.core.request import RunRequest
from gateway.server.openai.narration import narrate
from gateway.server.openai.responses.echo import echo
from gateway.server.openai.responses.output import OutputItems, is_native
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.stream import DONE, KEEP_ALIVE, frame
from gateway.wire.items import CHAT_USAGE_NAMES

_USAGE_NAMES = {chat: own for own, chat in CHAT_USAGE_NAMES.items()}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseEncoder:
    def __init__(
        self,
        client: ClientRequest,
        request: RunRequest,
        body: Json,
        keep: Callable[[Json, Answered], Awaitable[None]],
    ) -> None:
        self._client = client
        self._request = request
        self._echo = echo(body)
        self._declared = request.native.tools if request.native else {}
        self._keep = keep
        self._output = OutputItems(self._name, self._emit)
        self._frames: list[bytes] = []
        self._numbers = itertools.count()
        self._begun = False

    async def whole(self, answer: Answered) -> Json:
        for message in answer.shown:
            self._output.add_reply(message)
        if not is_native(answer.message):
            self._output.add_reply(answer.message)
        return await self._finish(answer)

    def piece(self, event: Event) -> bytes:
        match event:
            case NativeEvent():
                self._output.add_event(event)
            case TextAdded():
                self._output.add_delta({event.field: event.text})
            case ChunkReceived():
                self._output.add_delta(event.chunk["choices"][0].get("delta") or {})
            case ReplyMissed():
                self._output.add_reply(event.message)
            case CallUpdated():
                if self._client.key.show_calls:
                    self._output.add_delta(narrate(event.call))
                # The trace rides on an ordinary event: some clients refuse a type that they don't know.
                if self._request.traced:
                    self._report_progress({"gateway": {"calls": [event.call]}})
        return self._take()

    def keep_alive(self) -> bytes:
        """An event, since a comment doesn't stop Codex's idle timer."""
        self._report_progress({})
        return KEEP_ALIVE + self._take()

    async def ending(self, answer: Answered) -> bytes:
        response = await self._finish(answer)
        self._emit(f"response.{response['status']}", {"response": response})
        return self._take() + DONE

    def failure(self, error: GatewayError) -> bytes:
        """The first event has both shapes, since SDKs raise only on the one of Chat Completions."""
        said = error.as_json()["error"]
        said = {"type": "server_error", **said, "code": str(said.get("code") or "server_error")}
        said.setdefault("param", None)
        self._begin()
        self._queue(
            "error", {"code": said["code"], "message": said.get("message"), "param": None, "error": said}
        )
        # Codex acts on a prompt that is too long, and on a rate limit.
        is_acted_on = error.status == 400 or said["code"] == "rate_limit_exceeded"
        code = said["code"] if is_acted_on else "server_error"
        failed = {"error": {"code": code, "message": error.message}}
        self._emit("response.failed", {"response": self._response("failed") | failed})
        return self._take() + DONE

    async def _finish(self, answer: Answered) -> Json:
        reason = _INCOMPLETE.get(answer.finish)
        status = "incomplete" if reason else "completed"
        self._output.finish(answer.message, self._declared, status)
        response = self._response(status) | given(answer.envelope, "model", "service_tier")
        response |= (
            {"incomplete_details": {"reason": reason}} if reason else {"completed_at": int(time.time())}
        )
        response |= given(native_of(answer.envelope))
        response |= {
            "output": self._output.items,
            "usage": _usage(answer.usage or {}, is_native(answer.message)),
        }
        await self._keep(response, answer)
        return response | {"gateway": {"calls": answer.calls}} if self._request.traced else response

    def _response(self, status: str) -> Json:
        created = int(time_of(self._client.run_id))
        head = {"id": self._name("resp"), "object": "response", "created_at": created, "status": status}
        return (
            head
            | {"output": []}
            | dict.fromkeys(["completed_at", "usage", "error", "incomplete_details"])
            | self._echo
        )

    def _report_progress(self, more: Json) -> None:
        self._emit("response.in_progress", {"response": self._response("in_progress"), **more})

    def _name(self, prefix: str) -> str:
        return prefix + self._client.run_id.removeprefix("run")

    def _emit(self, kind: str, fields: Json) -> None:
        if self._request.streamed:
            self._begin()
            self._queue(kind, fields)

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            for kind in ("response.created", "response.in_progress"):
                self._emit(kind, {"response": self._response("in_progress")})

    def _queue(self, kind: str, fields: Json) -> None:
        event = {"type": kind, **fields, "sequence_number": next(self._numbers)}
        self._frames.append(b"event: %b\n%b" % (kind.encode(), frame(event)))

    def _take(self) -> bytes:
        frames, self._frames = self._frames, []
        return b"".join(frames)


def _usage(usage: Json, keeps_unknown: bool) -> Json:
    """`keeps_unknown`: the upstream counted in this API's terms, so its other fields mean something here."""

    def counts(holder: Any, *names: str) -> Json:
        holder = holder if isinstance(holder, dict) else {}
        known = {name: count if type(count := holder.get(name)) is int else 0 for name in names}
        return holder | known if keeps_unknown else known

    totals = counts(usage, "prompt_tokens", "completion_tokens", "total_tokens")
    totals["prompt_tokens_details"] = counts(
        usage.get("prompt_tokens_details"), "cached_tokens", "cache_write_tokens"
    )
    totals["completion_tokens_details"] = counts(usage.get("completion_tokens_details"), "reasoning_tokens")
    totals["total_tokens"] = totals["total_tokens"] or totals["prompt_tokens"] + totals["completion_tokens"]
    return {_USAGE_NAMES.get(name, name): value for name, value in totals.items()}
