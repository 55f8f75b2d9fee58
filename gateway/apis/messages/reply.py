"""A message of Anthropic's, whole or as events, made into one reply; and what of it the client may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.apis.custom_tools import custom_input
from gateway.apis.messages.conversation import MESSAGES
from gateway.apis.options import name_of
from gateway.apis.reading import (
    BrokenReply,
    DeltaBuilder,
    Said,
    count_of,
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


@dataclass(slots=True)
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

    def read_body(self, body: Json) -> Sequence[Delta]:
        raise_if_error(body)
        if "content" not in body:
            raise BrokenReply("its answer has no content")
        self._note(body)
        said = [delta for block in objects_of(body, "content") for delta in self._begin_block(block)]
        for draft in self._drafts:
            draft.is_done = True
        return said

    def read_event(self, data: bytes) -> Sequence[Delta]:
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
                    draft.is_done = True
            case "message_start":
                self._note(field_of(event, "message", dict))
            case "message_delta":
                self._note(field_of(event, "delta", dict) | given(event, "usage"))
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
        return Reply(
            message, self._finish_reason(), _usage(self._usage), Envelope(self._deltas.model), self._upstream
        ), ()

    def _note(self, said: Json) -> None:
        """A count of tokens is the total so far, not an increment."""
        self._deltas.note_model(said.get("model"))
        self._stop_reason = field_of(said, "stop_reason", str) or self._stop_reason
        if isinstance(usage := said.get("usage"), dict):
            self._usage |= given(usage)

    def _begin_block(self, block: Json) -> Sequence[Delta]:
        if len(self._drafts) == _MAX_BLOCKS:
            raise BrokenReply(f"its reply has more than {_MAX_BLOCKS} blocks")
        kind = expect(block.get("type"), str, "a block's `type`")
        self._drafts.append(_Draft(block))
        if kind not in _SHOWN_AS:
            return ()
        block[kind] = field_of(block, kind, str)
        return self._deltas.say(_SHOWN_AS[kind], block[kind])

    def _add_delta(self, index: int, delta: Json) -> Sequence[Delta]:
        if (draft := self._open.get(index)) is None:
            raise BrokenReply("it added to a block that is not open")
        if delta.get("type") == "citations_delta":
            draft.block["citations"] = field_of(draft.block, "citations", list)
            draft.block["citations"].append(delta.get("citation"))
        if (known := _DELTAS.get(field_of(delta, "type", str))) is None:
            if draft.block["type"] == "tool_use":  # passing it over could leave the call with half its input
                raise BrokenReply("it added to a call in a way that we don't know")
            return ()
        kind, name = known
        if kind not in (None, draft.block["type"]):
            raise BrokenReply("it added to a block of another kind")
        draft.pieces.setdefault(name, []).append(text := field_of(delta, name, str))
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


def _usage(usage: Json) -> Json | None:
    """Anthropic's `input_tokens` leaves out what was read from the cache or written to it."""
    if not usage:
        return None
    read, written = count_of(usage, "cache_read_input_tokens"), count_of(usage, "cache_creation_input_tokens")
    prompt, completion = count_of(usage, "input_tokens") + read + written, count_of(usage, "output_tokens")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "completion_tokens_details": {
            "reasoning_tokens": count_of(usage.get("output_tokens_details"), "thinking_tokens")
        },
    }
