"""The loop's events as one response, whole or streamed."""

import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.apis.frames import DONE, KEEP_ALIVE, frame
from gateway.apis.openai_errors import error_object
from gateway.apis.responses.answer_items import OutputItems
from gateway.apis.responses.echo import echo
from gateway.apis.responses.items import CHAT_USAGE_NAMES, RESPONSES, own_request
from gateway.core.errors import GatewayError
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json, given
from gateway.core.messages.events import Answered, Delta, ReplyMissed
from gateway.core.messages.request import ModelRequest

_USAGE_NAMES = {chat: own for own, chat in CHAT_USAGE_NAMES.items()}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseEncoder:
    """Encodes one run's answer for a Responses client, as one JSON object or as server-sent events."""

    def __init__(
        self, request: ModelRequest, run_id: str, keep: Callable[[Json, Answered], Awaitable[None]]
    ) -> None:
        """`keep` is given the finished response before the client is, so that it can be stored."""
        own = own_request(request)
        assert own is not None
        self.run_id = run_id
        self._is_streamed = request.is_streamed
        self._echo = echo(own.fields)
        self._declared = own.tools
        self._keep = keep
        self._output = OutputItems(self._name, self._emit)
        self._frames: list[bytes] = []
        self._numbers = itertools.count()
        self._begun = False

    async def whole(self, answer: Answered) -> Json:
        for message in answer.preamble:
            self._output.add_reply(message)
        if answer.message.items_in(RESPONSES) is None:
            self._output.add_reply(answer.message)
        return await self._finish(answer)

    def piece(self, event: Delta | ReplyMissed) -> bytes:
        if isinstance(event, ReplyMissed):
            self._output.add_reply(event.message)
        else:
            self._output.add_delta(event)
        return self._take()

    def aside(self, fields: Json) -> bytes:
        """A `response.in_progress` event that carries extra fields, and adds nothing to the output."""
        self._emit("response.in_progress", {"response": self._response("in_progress"), **fields})
        return self._take()

    def keep_alive(self) -> bytes:
        """Bytes that keep an idle stream open. They hold an event, since Codex's timer ignores comments."""
        return KEEP_ALIVE + self.aside({})

    async def ending(self, answer: Answered) -> bytes:
        response = await self._finish(answer)
        if answer.calls is not None:
            response = response | {"gateway": {"calls": answer.calls}}
        self._emit(f"response.{response['status']}", {"response": response})
        return self._take() + DONE

    def failure(self, error: GatewayError) -> bytes:
        """The events that end a stream with an error: `error`, and then `response.failed`.

        The first has the error both in this API's shape and in that of Chat Completions, since SDKs raise an
        exception only for the latter.
        """
        said = error_object(error)["error"]
        said = {"type": "server_error", **said, "code": str(said.get("code") or "server_error")}
        said.setdefault("param", None)
        self._begin()
        self._queue(
            "error", {"code": said["code"], "message": said.get("message"), "param": None, "error": said}
        )
        # Codex acts on the codes for a prompt that is too long and for a rate limit, so those are kept.
        is_acted_on = error.status == 400 or said["code"] == "rate_limit_exceeded"
        code = said["code"] if is_acted_on else "server_error"
        failed = {"error": {"code": code, "message": error.message}}
        self._emit("response.failed", {"response": self._response("failed") | failed})
        return self._take() + DONE

    async def _finish(self, answer: Answered) -> Json:
        reason = _INCOMPLETE.get(answer.finish)
        status = "incomplete" if reason else "completed"
        self._output.finish(answer.message, self._declared, status)
        envelope, is_in_own_terms = answer.envelope, answer.message.items_in(RESPONSES) is not None
        response = self._response(status) | given(
            {"model": envelope.model, "service_tier": envelope.service_tier}
        )
        response |= (
            {"incomplete_details": {"reason": reason}} if reason else {"completed_at": int(time.time())}
        )
        if envelope.api == RESPONSES:
            response |= given(envelope.fields or {})
        response |= {
            "output": self._output.items,
            "usage": _usage(answer.usage or {}, is_in_own_terms),
        }
        await self._keep(response, answer)
        return response

    def _response(self, status: str) -> Json:
        created = int(time_of(self.run_id))
        head = {"id": self._name("resp"), "object": "response", "created_at": created, "status": status}
        return (
            head
            | {"output": []}
            | dict.fromkeys(["completed_at", "usage", "error", "incomplete_details"])
            | self._echo
        )

    def _name(self, prefix: str) -> str:
        return prefix + self.run_id.removeprefix("run")

    def _emit(self, kind: str, fields: Json) -> None:
        if self._is_streamed:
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
    """Convert token counts from the names of Chat Completions to those of Responses. Missing ones are 0.

    With `keeps_unknown`, other fields are kept too. That is for an upstream which itself speaks Responses.
    """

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
