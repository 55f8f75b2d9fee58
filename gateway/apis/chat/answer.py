"""A run's events and its answer as one completion, whole or as chunks."""

import secrets

from gateway.apis.chat.deltas import Chunk, ChunkLike, chunk_with
from gateway.apis.chat.messages import CHAT, REASONING_NAMES, write, write_call
from gateway.apis.frames import DONE, KEEP_ALIVE, escaped, frame
from gateway.apis.openai_errors import error_object
from gateway.core.errors import GatewayError
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json, given
from gateway.core.messages.events import Answered, Delta, Envelope, ReplyMissed
from gateway.core.messages.message import ASSISTANT, Message
from gateway.core.messages.request import ModelRequest


class ChatEncoder:
    def __init__(self, request: ModelRequest, run_id: str) -> None:
        self.run_id = run_id
        self._request = request
        self._head: Json = {}  # the fields that every chunk of the stream repeats
        self._like: Json | None = None  # the chunk that `_template` was made from
        self._template = b""
        self._introduced: set[int] = set()  # the choices whose role has been sent
        self._has_caught_up_on_text = False

    async def whole(self, answer: Answered) -> Json:
        fields, of_choice = _fields_of(answer.envelope)
        message = {"refusal": None} | write(answer.message, for_client=True)
        choice = {
            "index": 0,
            "logprobs": None,
            **of_choice,
            "message": message,
            "finish_reason": answer.finish,
        }
        body = self._new_head("chat.completion") | fields
        body["choices"] = [choice, *fields.get("choices", ())]
        if answer.usage is not None:
            body["usage"] = answer.usage
        return body

    def piece(self, event: Delta | ReplyMissed) -> bytes:
        if type(event) is ChunkLike:  # from a template, so that only the text is encoded
            if event.like is not self._like:
                self._like, self._template = event.like, self._template_of(event)
            text = escaped(event.text or event.reasoning)
            return self._template % (text if event.padding is None else (text, event.padding.encode()))
        if isinstance(event, Chunk):
            return self._frame(event.chunk)
        if isinstance(event, ReplyMissed):
            return self._missed(event.message)
        reasoning_name = event.reasoning_label or REASONING_NAMES[0]
        said = {"content": event.text, reasoning_name: event.reasoning, "refusal": event.refusal}
        return self._frame(chunk_with(_not_empty(said)), event.model)

    def aside(self, fields: Json) -> bytes:
        return self._frame(chunk_with({}) | fields)

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE

    async def ending(self, answer: Answered) -> bytes:
        fields, of_choice = _fields_of(answer.envelope)
        calls = [write_call(call) | {"index": index} for index, call in enumerate(answer.message.calls)]
        chunks = [chunk_with({"tool_calls": [call]}) for call in calls]
        if not chunks and 0 not in self._introduced:
            chunks.append(chunk_with({"content": ""}))
        finish = of_choice | {"index": 0, "delta": {}, "finish_reason": answer.finish}
        chunks.append(fields | {"choices": [finish]})
        wants_usage = (self._request.options.get("stream_options") or {}).get("include_usage")
        if answer.usage is not None and wants_usage:
            chunks.append({"choices": [], "usage": answer.usage})
        return b"".join(self._frame(chunk, answer.envelope.model) for chunk in chunks) + DONE

    def failure(self, error: GatewayError) -> bytes:
        return frame(error_object(error))

    def _missed(self, message: Message) -> bytes:
        said = _not_empty(
            write(message.with_calls([]), for_client=True) | {"role": None, "content": message.text}
        )
        if "content" in said:
            gap = "\n\n" if self._has_caught_up_on_text else ""
            said["content"], self._has_caught_up_on_text = gap + said["content"], True
        return self._frame(chunk_with(said)) if said else b""

    def _frame(self, chunk: Json, model: str | None = None) -> bytes:
        if not self._head:
            self._head = self._new_head("chat.completion.chunk", model or chunk.get("model"))
        for choice in chunk["choices"]:
            if choice["index"] not in self._introduced:
                self._introduced.add(choice["index"])
                choice["delta"] = {"role": ASSISTANT, **(choice.get("delta") or {})}
        return frame(chunk | self._head)

    def _template_of(self, added: ChunkLike) -> bytes:
        """A frame with `%b` where the text goes, and another where any padding does."""
        (choice,), slot = added.like["choices"], secrets.token_hex(16)
        delta = {name: None for name, value in choice["delta"].items() if value is None} | {added.field: slot}
        chunk = added.like | {"choices": [choice | {"delta": delta}]}
        if added.padding is not None:
            chunk["obfuscation"] = slot
        template = self._frame(chunk).replace(b"%", b"%%")
        return template.replace(escaped(slot), b"%b", 1).replace(slot.encode(), b"%b")

    def _new_head(self, kind: str, model: str | None = None) -> Json:
        return {
            "id": "chatcmpl-" + self.run_id.removeprefix("run_"),
            "object": kind,
            "created": int(time_of(self.run_id)),
            "model": model or self._request.model,
        }


def _fields_of(envelope: Envelope) -> tuple[Json, Json]:
    """The upstream's other fields at the top of the completion, and those of its first choice."""
    if envelope.api == CHAT:
        return envelope.fields or {}, envelope.message_fields or {}
    of_choice = (
        {} if envelope.logprobs is None else {"logprobs": {"content": envelope.logprobs, "refusal": None}}
    )
    return given({"model": envelope.model, "service_tier": envelope.service_tier}), of_choice


def _not_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
