"""The loop's events as one response, whole or streamed."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.events import Answered, CallUpdated, ChunkReceived, TextAdded
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.server.openai.client_request import ClientRequest
from gateway.server.openai.responses.items import given
from gateway.server.openai.responses.output import OutputItems
from gateway.server.openai.stream import frame

_DEFAULTS: Json = {
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "metadata": {},
    "store": True,
    "truncation": "disabled",
    **dict.fromkeys(["instructions", "previous_response_id", "max_output_tokens", "reasoning"]),
    **dict.fromkeys(["temperature", "top_p", "user", "safety_identifier"]),
}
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
        self._echo = _DEFAULTS | given(body, "model", *_DEFAULTS)
        self._keep = keep
        self._output = OutputItems(self._name, self._emit)
        self._frames: list[bytes] = []
        self._numbers = itertools.count()
        self._begun = False

    async def whole(self, answer: Answered) -> Json:
        self._output.add(answer.message)
        return await self._finish(answer)

    def piece(self, event: ChunkReceived | CallUpdated) -> bytes:
        if isinstance(
            event, CallUpdated
        ):  # on an ordinary event: some clients refuse a type that they don't know
            self._emit(
                "in_progress", {"response": self._response("in_progress"), "gateway": {"calls": [event.call]}}
            )
        else:
            self._output.add(event.chunk["choices"][0].get("delta") or {})
        return self._take()

    def more(self, added: TextAdded) -> bytes:
        self._output.add({added.field: added.text})
        return self._take()

    async def ending(self, answer: Answered) -> bytes:
        response = await self._finish(answer)
        self._emit(response["status"], {"response": response})
        return self._take()

    def failure(self, error: GatewayError) -> bytes:
        """The first event has both shapes, since SDKs raise only on the one of Chat Completions."""
        said = error.as_json()["error"]
        said = {"type": "server_error", **said, "code": str(said.get("code") or "server_error")}
        self._begin()
        self._queue(
            "error", {"code": said["code"], "message": said.get("message"), "param": None, "error": said}
        )
        failed = {"error": {"code": "server_error", "message": error.message}}
        self._emit("failed", {"response": self._response("failed") | failed})
        return self._take()

    async def _finish(self, answer: Answered) -> Json:
        reason = _INCOMPLETE.get(answer.finish)
        status = "incomplete" if reason else "completed"
        self._output.finish(answer.message.get("tool_calls", []), status)
        response = self._response(status) | given(answer.envelope, "model", "service_tier")
        response |= {"output": self._output.items, "usage": _usage(answer.usage or {})}
        response["incomplete_details"] = {"reason": reason} if reason else None
        await self._keep(response, answer)
        return response | {"gateway": {"calls": answer.calls}} if self._request.traced else response

    def _response(self, status: str) -> Json:
        head = {
            "id": self._name("resp"),
            "object": "response",
            "created_at": int(time_of(self._client.run_id)),
        }
        return (
            head
            | {"status": status, "output": [], "usage": None, "error": None, "incomplete_details": None}
            | self._echo
        )

    def _name(self, prefix: str) -> str:
        return prefix + self._client.run_id.removeprefix("run")

    def _emit(self, kind: str, fields: Json) -> None:
        if self._request.streamed:
            self._begin()
            self._queue(f"response.{kind}", fields)

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            for kind in ("created", "in_progress"):
                self._emit(kind, {"response": self._response("in_progress")})

    def _queue(self, kind: str, fields: Json) -> None:
        event = {"type": kind, "sequence_number": next(self._numbers), **fields}
        self._frames.append(b"event: %b\n%b" % (kind.encode(), frame(event)))

    def _take(self) -> bytes:
        frames, self._frames = self._frames, []
        return b"".join(frames)


def _usage(usage: Json) -> Json:
    def count(*path: str) -> int:
        value: Any = usage
        for step in path:
            value = value.get(step) if isinstance(value, dict) else None
        return value if isinstance(value, int) else 0

    return {
        "input_tokens": count("prompt_tokens"),
        "input_tokens_details": {
            name: count("prompt_tokens_details", name) for name in ("cached_tokens", "cache_write_tokens")
        },
        "output_tokens": count("completion_tokens"),
        "output_tokens_details": {"reasoning_tokens": count("completion_tokens_details", "reasoning_tokens")},
        "total_tokens": count("total_tokens") or count("prompt_tokens") + count("completion_tokens"),
    }
