"""`POST /v1/chat/completions`."""

import secrets

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.events import Answered, CallUpdated, ChunkReceived, Event, TextAdded
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json
from gateway.core.native import without_native
from gateway.core.request import RunRequest
from gateway.server.openai.checks import check_chat
from gateway.server.openai.delivery import deliver
from gateway.server.openai.narration import narrate
from gateway.server.openai.open_webui import StatusLine
from gateway.server.openai.run_request import run_request
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.stream import DONE, KEEP_ALIVE, escaped, frame


async def create_completion(client: ClientRequest) -> web.StreamResponse:
    body = await client.json()
    check_chat(body, client.http.content.total_bytes)
    request = run_request(client, body)
    return await deliver(client, request, ChatEncoder(client, request))


class ChatEncoder:
    """However many rounds ran, the client sees one completion."""

    def __init__(self, client: ClientRequest, request: RunRequest) -> None:
        self._client = client
        self._request = request
        self._head: Json = {}
        self._like: Json | None = None
        self._template = b""
        self._introduced: set[int] = set()
        self._status = StatusLine() if client.key.client == "open-webui" else None

    async def whole(self, answer: Answered) -> Json:
        message = {"refusal": None} | without_native(answer.message)
        choice = {
            "index": 0,
            "logprobs": None,
            **answer.choice,
            "message": message,
            "finish_reason": answer.finish,
        }
        body = self._new_head("chat.completion") | answer.envelope
        body["choices"] = [choice, *answer.envelope.get("choices", ())]
        if answer.usage is not None:
            body["usage"] = answer.usage
        return body | self._trace(answer)

    def piece(self, event: Event) -> bytes:
        if isinstance(event, TextAdded):  # from a template, so that only the text is encoded
            if event.like is not self._like:
                self._like, self._template = event.like, self._template_of(event)
            text = escaped(event.text)
            return self._template % (text if event.padding is None else (text, event.padding.encode()))
        if isinstance(event, CallUpdated):
            return self._of_call(event.call)
        assert isinstance(event, ChunkReceived), "the other events are for a client with a NativeRequest"
        return self._frame(event.chunk)

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE

    async def ending(self, answer: Answered) -> bytes:
        calls = answer.message.get("tool_calls", ())
        chunks = [
            ChunkReceived.of({"tool_calls": [call | {"index": index}]}).chunk
            for index, call in enumerate(calls)
        ]
        if not chunks and 0 not in self._introduced:
            chunks.append(ChunkReceived.of({"content": ""}).chunk)
        finish = answer.choice | {"index": 0, "delta": {}, "finish_reason": answer.finish}
        chunks.append(answer.envelope | {"choices": [finish]})
        if answer.usage is not None and (self._request.body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": answer.usage})
        if "model" in answer.envelope and not self._head:
            chunks[0]["model"] = answer.envelope["model"]
        return self._closing_status() + b"".join(map(self._frame, chunks)) + DONE

    def failure(self, error: GatewayError) -> bytes:
        return self._closing_status() + frame(error.as_json())

    def _of_call(self, call: Json) -> bytes:
        """Each way of showing a call's step goes on an ordinary chunk."""
        frames = [self._frame(ChunkReceived.of(narrate(call)).chunk)] if self._client.key.show_calls else []
        frames += map(self._aside, self._status.after(call) if self._status else ())
        if self._request.traced:
            frames.append(self._aside({"gateway": {"calls": [call]}}))
        return b"".join(frames)

    def _closing_status(self) -> bytes:
        return b"".join(map(self._aside, self._status.closing())) if self._status else b""

    def _aside(self, fields: Json) -> bytes:
        return self._frame(ChunkReceived.of({}).chunk | fields)

    def _frame(self, chunk: Json) -> bytes:
        if not self._head:
            self._head = self._new_head("chat.completion.chunk", chunk.get("model"))
        for choice in chunk["choices"]:
            if choice["index"] not in self._introduced:
                self._introduced.add(choice["index"])
                choice["delta"] = {"role": "assistant", **(choice.get("delta") or {})}
        return frame(chunk | self._head)

    def _template_of(self, added: TextAdded) -> bytes:
        (choice,), slot = added.like["choices"], secrets.token_hex(16)
        delta = {name: None for name, value in choice["delta"].items() if value is None} | {added.field: slot}
        chunk = added.like | {"choices": [choice | {"delta": delta}]}
        if added.padding is not None:
            chunk["obfuscation"] = slot
        template = self._frame(chunk).replace(b"%", b"%%")
        return template.replace(escaped(slot), b"%b", 1).replace(slot.encode(), b"%b")

    def _new_head(self, kind: str, model: str | None = None) -> Json:
        return {
            "id": "chatcmpl-" + self._client.run_id.removeprefix("run_"),
            "object": kind,
            "created": int(time_of(self._client.run_id)),
            "model": model or self._request.body["model"],
        }

    def _trace(self, answer: Answered) -> Json:
        return {"gateway": {"calls": answer.calls}} if self._request.traced else {}
