"""Decodes an upstream's Chat Completions answer, streamed or whole, into one reply.

As it reads, it also gives the deltas that the client may see.
"""

from collections.abc import Sequence
from typing import Any

from gateway.apis.chat.chunk_template import ChunkTemplate
from gateway.apis.chat.deltas import Chunk, chunk_with
from gateway.apis.chat.fragments import CallFragments, Fields, tidy_calls
from gateway.apis.chat.messages import CHAT, arguments_of, read_reply
from gateway.apis.chat.text_calls import TextCalls
from gateway.apis.reading import (
    BrokenReply,
    expect,
    field_of,
    is_json,
    objects_of,
    parse,
    raise_if_error,
    text_of,
)
from gateway.core.jsontext import Json
from gateway.core.messages.events import CUT_OFF, Delta, Envelope
from gateway.core.messages.message import ASSISTANT
from gateway.core.model import Prompt, Reply, Surcharges

_CUT_OFF_ALIASES = {"max_tokens": "length", "model_length": "length", "safety": "content_filter"}
_FAILED = ("error", "abort", "insufficient_system_resource")


class ChatDecoder:
    """Builds one round's reply from the answer's first choice.

    With `n` above 1, no gateway tool is on offer, and the other choices go to the client unchanged. With
    `recover`, calls that the model wrote as text are read as calls.
    """

    def __init__(self, upstream: str, prompt: Prompt, *, recover: bool = False) -> None:
        self.is_done = False
        self._upstream = upstream
        self._prompt = prompt
        self._wants_several = prompt.request.wants_several_answers
        self._whole: Json | None = None  # the message, where it came in one piece
        self._message = Fields()
        self._calls = CallFragments()
        self._envelope: Json = {}
        self._choice: Json = {}
        self._usage: Json | None = None
        self._finish: str | None = None
        self._began = False
        self._template: ChunkTemplate | None = None
        self._text_calls = TextCalls(prompt.offered) if recover else None

    def read_event(self, data: bytes) -> Sequence[Delta]:
        if self._template is not None and (added := self._template.read(data)):
            self._message.pieces[added.field].append(added.text or added.reasoning)
            return (added,)
        if data == b"[DONE]":
            self.is_done = True
            return ()
        chunk = self._add_chunk(expect(parse(data), dict, "an event"))
        self._template = ChunkTemplate.of(data, chunk) if chunk and self._text_calls is None else None
        return (Chunk.of(chunk),) if chunk else ()

    def _add_chunk(self, chunk: Json) -> Json | None:
        raise_if_error(chunk)
        self._usage = chunk.pop("usage", None) or self._usage  # each is a snapshot, not an increment
        choices = objects_of(chunk, "choices")
        if shown := [choice for choice in choices if self._is_another(choice) or self._add_choice(choice)]:
            chunk["choices"] = shown
            return chunk
        self._envelope |= {key: value for key, value in chunk.items() if value and key != "choices"}
        return None

    def read_body(self, body: Json) -> Sequence[Delta]:
        raise_if_error(body)
        if not (choices := objects_of(body, "choices")):
            raise BrokenReply("its answer has no choices")
        self._envelope, self._usage = body, body.pop("usage", None)
        self._choice, body["choices"] = choices[0], choices[1:] if self._wants_several else []
        self._whole = expect(self._choice.pop("message", None), dict, "`message`")
        self._whole["tool_calls"] = objects_of(self._whole, "tool_calls")
        self._note_finish(self._choice.pop("finish_reason", None) or "stop")
        for other in () if self._wants_several else choices[1:]:  # some servers put the calls there
            if calls := objects_of(field_of(other, "message", dict), "tool_calls"):
                self._whole["tool_calls"] += calls
                self._note_finish(other.get("finish_reason"))
        self._sift(self._whole)
        if not self._prompt.request.is_streamed:
            return ()
        said = {name: value for name, value in self._whole.items() if name != "tool_calls"}
        return (Chunk.of(chunk_with(self._visible(said)) | {"model": body.get("model")}),)

    def finish(self) -> tuple[Reply, Sequence[Delta]]:
        message = self._whole or self._message.whole() | {"tool_calls": self._calls.whole()}
        calls = message.get("tool_calls") or []
        complete = self._finish is not None or (
            self.is_done and self._began and all(map(_is_complete, calls))
        )
        if not complete:
            raise BrokenReply("its stream ended before the reply did")
        rest = ""
        if self._text_calls is not None:
            rest, recovered = self._text_calls.finish(use_calls=not calls)
            calls = calls or recovered
            if rest:
                message["content"] = text_of(message.get("content")) + rest
        finish = self._final_reason(calls)
        message = message | {"role": ASSISTANT, "tool_calls": tidy_calls(calls)}
        if calls and not message.get("content"):
            message["content"] = None  # Claude refuses empty text beside calls
        usage = self._usage if isinstance(self._usage, dict) else None
        reply = Reply(read_reply(message), finish, usage, self._whole_envelope(), self._upstream)
        if self._prompt.request.options.get("web_search_options") is not None:
            reply.surcharges = Surcharges(searches=1)
        return reply, [Delta(rest)] if rest and not self._prompt.hold_text else ()

    def _whole_envelope(self) -> Envelope:
        model, tier = (text_of(self._envelope.get(name)) or None for name in ("model", "service_tier"))
        return Envelope(model, tier, None, CHAT, self._envelope, self._choice)

    def _is_another(self, choice: Json) -> bool:
        return self._wants_several and field_of(choice, "index", int) != 0

    def _note_finish(self, finish: object) -> None:
        """Record a finish reason, unless an earlier one has already said that the reply was cut off."""
        if finish and str(self._finish).lower() not in (*CUT_OFF, *_CUT_OFF_ALIASES):
            self._finish = expect(finish, str, "`finish_reason`")

    def _sift(self, said: Json) -> None:
        """Take any calls that were written as text out of what was said."""
        if self._text_calls is not None and isinstance(said.get("content"), str):
            said["content"] = self._text_calls.feed(said["content"])

    def _add_choice(self, choice: Json) -> bool:
        """Add a streamed choice to the reply, and strip it in place to what the client may see.

        Returns whether anything is left to show.
        """
        self._began = True
        delta = field_of(choice, "delta", dict)
        self._note_finish(finish := choice.get("finish_reason"))
        choice["index"], choice["finish_reason"] = 0, None
        for fragment in objects_of(delta, "tool_calls"):
            self._calls.add(fragment)
        delta.pop("tool_calls", None)
        self._sift(delta)
        self._message.add(delta)
        choice["delta"] = self._visible(delta)
        if any(choice["delta"].values()):
            return True
        if finish:
            self._choice |= {key: value for key, value in choice.items() if value and key != "delta"}
        return False

    def _visible(self, delta: Json) -> Json:
        delta.pop("role", None)
        if self._prompt.hold_text:
            delta.pop("content", None)
        return delta

    def _final_reason(self, calls: list[Json]) -> str:
        stated = str(self._finish or "stop")
        if stated.lower() in _FAILED:
            raise BrokenReply(f"it gave up with finish_reason `{stated}`")
        if (reason := _CUT_OFF_ALIASES.get(stated.lower(), stated.lower())) in CUT_OFF:
            return reason
        if not calls:
            return "stop" if reason == "tool_calls" else stated
        # vLLM says `tool_calls` even when the token limit cut the call short.
        options = self._prompt.request.options
        cap = options.get("max_completion_tokens") or options.get("max_tokens")
        spent = self._usage.get("completion_tokens") if isinstance(self._usage, dict) else None
        at_cap = isinstance(cap, int) and isinstance(spent, int) and spent >= cap
        return "length" if at_cap and not _is_complete(calls[-1]) else "tool_calls"


def _is_complete(call: Json) -> bool:
    arguments: Any = field_of(call, "function", dict).get("arguments")
    return isinstance(arguments, dict) or is_json(arguments_of(call))
