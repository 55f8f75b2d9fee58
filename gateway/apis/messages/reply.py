"""A message of Anthropic's, whole or as events, made into one reply; and what of it the client may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.apis.custom_tools import custom_input
from gateway.apis.messages.blocks import MESSAGES, own_request
from gateway.apis.messages.events import BlockEvent, growth_of, plain_text_in, start_of
from gateway.apis.messages.usage import read_usage, surcharges_in
from gateway.apis.options import name_of
from gateway.apis.reading import (
    BrokenReply,
    DeltaBuilder,
    Said,
    distinct_call_id,
    expect,
    field_of,
    objects_of,
    parse,
    raise_if_error,
)
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given, object_in, to_text
from gateway.core.messages.events import CUT_OFF, Delta, Envelope
from gateway.core.messages.message import ASSISTANT, Message, Part, Raw, Reasoning, Text, ToolCall
from gateway.core.model import Prompt, Reply

_FINISHES = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "schema_enforcement_failed": "length",  # the answer is no whole value of its schema
    "refusal": "content_filter",
}
# For each kind of delta: the kind of block that it adds to, and the field that holds its text.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": (None, "partial_json"),
}
_SHOWN_AS: dict[str, Said] = {"text": "text", "thinking": "reasoning"}
_MAX_BLOCKS = 20_000
_READ_ELSEWHERE = frozenset({"id", "type", "role", "model", "content", "usage", "delta"})
_OF_THIS_MESSAGE = ("stop_reason", "stop_sequence", "stop_details")


@dataclass(slots=True, eq=False)
class _Draft:
    block: Json
    is_done: bool = False
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def whole(self) -> Json:
        block = dict(self.block)
        for name, pieces in self.pieces.items():
            if name != "partial_json":
                block[name] = field_of(block, name, str) + "".join(pieces)
        if "input" in block or "partial_json" in self.pieces:
            block["input"] = object_in(self.arguments)
        return block

    @property
    def arguments(self) -> str:
        """As the model wrote them, so that the loop can tell it what is wrong with them."""
        return "".join(self.pieces.get("partial_json", ())) or to_text(self.block.get("input", {}))


class MessagesDecoder:
    """Builds one round's reply.

    A Messages client is shown every block but the calls, and any other its text.
    """

    def __init__(self, upstream: str, issuer: str, prompt: Prompt) -> None:
        self.is_done = False
        self._upstream = upstream
        self._issuer = issuer
        self._prompt = prompt
        self._deltas = DeltaBuilder(hold_text=prompt.hold_text)
        self._drafts: list[_Draft] = []
        self._open: dict[int, _Draft] = {}  # by index
        self._usage: Json = {}
        self._stop_reason = ""
        self._is_ours = own_request(prompt.request) is not None
        self._shows_blocks = self._is_ours and prompt.request.is_streamed and not prompt.hold_text
        self._fields: Json = {}  # the message's others
        self._beside: Json = {}  # those that came in the last event, beside the message's

    def read_body(self, body: Json) -> Sequence[Delta]:
        raise_if_error(body)
        if "content" not in body:
            raise BrokenReply("its answer has no content")
        self._note(body)
        said: list[Delta] = []
        for block in objects_of(body, "content"):
            said += self._begin_block(block)
            said += self._end_block(self._drafts[-1])
        return said

    def read_event(self, data: bytes) -> Sequence[Delta]:
        index, text = plain_text_in(data) or (-1, "")
        if index in self._open and (pieces := self._open[index].pieces.get("text")) is not None:
            pieces.append(text)
            return self._deltas.say("text", text)
        event = {"type": "message_stop"} if data == b"[DONE]" else expect(parse(data), dict, "an event")
        match event.get("type"):
            case "content_block_delta":
                return self._add_delta(field_of(event, "index", int), field_of(event, "delta", dict))
            case "content_block_start":
                said = self._begin_block(expect(event.get("content_block"), dict, "`content_block`"))
                self._open[field_of(event, "index", int)] = self._drafts[-1]
                return said
            case "content_block_stop":
                if draft := self._open.pop(field_of(event, "index", int), None):
                    return self._end_block(draft)
            case "message_start":
                self._note(field_of(event, "message", dict))
            case "message_delta":
                self._note(field_of(event, "delta", dict) | given(event, "usage"))
                self._beside |= {name: event[name] for name in event.keys() - _READ_ELSEWHERE}
            case "message_stop":
                self.is_done = True
            case None | "error":
                raise_if_error(event)
        return ()

    def finish(self) -> tuple[Reply, Sequence[Delta]]:
        if not self._stop_reason:
            raise BrokenReply("its stream ended before the reply did")
        blocks, calls, seen = [], [], set[str]()
        for draft in self._drafts:
            block = draft.whole()
            if block["type"] == "tool_use":
                block |= {"id": distinct_call_id(block.get("id"), seen), "input": block.get("input", {})}
                calls.append(self._call_of(block, draft.arguments))
            if block["type"] != "thinking" or draft.is_done:  # half of one has no signature
                blocks.append(block)
        said = (Reasoning(_joined(blocks, "thinking")), Text(_joined(blocks, "text")))
        parts: list[Part] = [*(part for part in said if part.text), *calls]
        message = Message(ASSISTANT, parts, Raw(MESSAGES, items=blocks, issuer=self._issuer))
        reply = Reply(
            message, self._finish_reason(), read_usage(self._usage), self._envelope(), self._upstream
        )
        reply.surcharges = surcharges_in(self._usage)
        return reply, ()

    def _envelope(self) -> Envelope:
        if not self._is_ours:
            return Envelope(self._deltas.model)
        of_the_message = {name: self._fields.pop(name) for name in _OF_THIS_MESSAGE if name in self._fields}
        fields = {"message": self._fields, "beside": self._beside, "usage": self._usage}
        return Envelope(self._deltas.model, api=MESSAGES, fields=fields, message_fields=of_the_message)

    def _note(self, said: Json) -> None:
        """A count of tokens is the total so far, not an increment."""
        self._deltas.note_model(said.get("model"))
        self._stop_reason = field_of(said, "stop_reason", str) or self._stop_reason
        self._fields |= {name: value for name, value in said.items() if name not in _READ_ELSEWHERE}
        if isinstance(usage := said.get("usage"), dict):
            self._usage |= given(usage)

    def _begin_block(self, block: Json) -> Sequence[Delta]:
        if len(self._drafts) == _MAX_BLOCKS:
            raise BrokenReply(f"its reply has more than {_MAX_BLOCKS} blocks")
        kind = expect(block.get("type"), str, "a block's `type`")
        self._drafts.append(draft := _Draft(block))
        if kind in _SHOWN_AS:
            block[kind] = field_of(block, kind, str)
        if kind == "text":
            return [*self._shown(draft, start_of(block)), *self._deltas.say("text", block["text"])]
        if self._is_ours:
            return self._shown(draft, start_of(block), *growth_of(block))
        return self._deltas.say("reasoning", block[kind]) if kind == "thinking" else ()

    def _end_block(self, draft: _Draft) -> Sequence[Delta]:
        draft.is_done = True
        return self._shown(draft, {"type": "content_block_stop"})

    def _shown(self, draft: _Draft, *events: Json) -> Sequence[Delta]:
        """A call waits for the end of the run, since it may be the gateway's or need the user's approval."""
        if not self._shows_blocks or draft.block["type"] == "tool_use":
            return ()
        return [BlockEvent(model=self._deltas.model, event=event, block=draft) for event in events]

    def _add_delta(self, index: int, delta: Json) -> Sequence[Delta]:
        if (draft := self._open.get(index)) is None:
            raise BrokenReply("it added to a block that is not open")
        if delta.get("type") == "citations_delta":
            draft.block["citations"] = [*field_of(draft.block, "citations", list), delta.get("citation")]
        if (known := _DELTAS.get(field_of(delta, "type", str))) is None:
            if draft.block["type"] == "tool_use":  # passing it over could leave the call with half its input
                raise BrokenReply("it added to a call in a way that we don't know")
            if delta.get("type") != "citations_delta":  # a newer kind, such as a compaction's, sets fields
                draft.block |= {
                    name: value
                    for name, value in delta.items()
                    if name in draft.block.keys() - {"type", "text", "thinking"}
                }
            return self._shown(draft, {"type": "content_block_delta", "delta": delta})
        kind, name = known
        if kind not in (None, draft.block["type"]):
            raise BrokenReply("it added to a block of another kind")
        draft.pieces.setdefault(name, []).append(text := field_of(delta, name, str))
        if self._is_ours and name != "text":
            return self._shown(draft, {"type": "content_block_delta", "delta": delta})
        return self._deltas.say(_SHOWN_AS[name], text) if name in _SHOWN_AS else ()

    def _call_of(self, block: Json, arguments: str) -> ToolCall:
        """A client's custom tool was offered as a function of one string, and is given back as it was."""
        name, declared = field_of(block, "name", str), self._prompt.request.options.get("tools") or ()
        if any("custom" in tool and name_of(tool) == name for tool in declared):
            return ToolCall(block["id"], name, custom_input(arguments), "custom")
        return ToolCall(block["id"], name, arguments)

    def _finish_reason(self) -> str:
        finish = _FINISHES.get(self._stop_reason)
        calls = [draft for draft in self._drafts if draft.block["type"] == "tool_use"]
        if not calls or finish in CUT_OFF:
            return finish or "stop"
        if finish is None:
            raise BrokenReply(f"it stopped within its calls, with `{excerpt(self._stop_reason, 50)}`")
        if not all(draft.is_done for draft in calls):
            raise BrokenReply("it left a call unfinished")
        return "tool_calls"


def _joined(blocks: list[Json], kind: str) -> str:
    return "".join(block[kind] for block in blocks if block["type"] == kind)
