"""A run's events and its answer as one message of Anthropic's, whole or as a stream.

However many rounds a run takes, its client sees one message. The blocks of all the rounds are numbered in one
row, and the client's own calls come last.
"""

from gateway.apis.frames import escaped, frame
from gateway.apis.messages.blocks import MESSAGES, UNSIGNED, own_request, tool_use
from gateway.apis.messages.errors import error_object
from gateway.apis.messages.events import BlockEvent, growth_of, start_of
from gateway.apis.messages.usage import write_usage
from gateway.apis.writing import words_of
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.messages.events import Answered, Delta, Envelope, ReplyMissed
from gateway.core.messages.message import ASSISTANT, Message, Reasoning
from gateway.core.messages.request import ModelRequest

_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_TEXT_FRAME = (
    b"event: content_block_delta\n"
    b'data: {"type":"content_block_delta","index":%d,"delta":{"type":"text_delta","text":%b}}\n\n'
)


class MessagesEncoder:
    def __init__(self, request: ModelRequest, run_id: str, *, narrates: bool = False) -> None:
        """Reasoning from another API is shown only if the client asked to think, or the key `narrates`."""
        own = own_request(request)
        assert own is not None
        self.run_id = run_id
        self._model = request.model
        self._shows_reasoning = narrates or (own.fields.get("thinking") or {}).get("type") not in (
            None,
            "disabled",
        )
        self._frames: list[bytes] = []
        self._has_begun = False
        self._has_text = False  # of a whole reply, so that the next one's needs a blank line
        self._has_shown_blocks = False  # of an upstream's own
        self._count = 0
        self._indexes: dict[object, int] = {}  # of the open blocks. One of our making is under its type.
        self._text_index: int | None = None  # of the open block that text goes to

    async def whole(self, answer: Answered) -> Json:
        blocks = [block for reply in (*answer.preamble, answer.message) for block in self._blocks_of(reply)]
        ending, beside, usage = _ending_of(answer)
        content = {"content": blocks + _calls_of(answer.message), "usage": usage}
        return self._head(answer.envelope.model) | beside | ending | content

    def piece(self, event: Delta | ReplyMissed) -> bytes:
        if type(event) is Delta and event.text and not event.reasoning and self._text_index is not None:
            return _TEXT_FRAME % (self._text_index, escaped(event.text))
        if isinstance(event, ReplyMissed):
            self._has_shown_blocks |= event.message.items_in(MESSAGES) is not None
            self._add_whole(self._blocks_of(event.message))
        elif isinstance(event, BlockEvent):
            self._begin(event.model)
            self._has_shown_blocks = True
            self._add(event.block, event.event)
        else:
            self._say(event)
        return self._take()

    def aside(self, fields: Json) -> bytes:
        self._queue({"type": "ping", **fields})
        return self._take()

    def keep_alive(self) -> bytes:
        return self.aside({})

    async def ending(self, answer: Answered) -> bytes:
        self._begin(answer.envelope.model)
        was_held = answer.message.items_in(MESSAGES) is not None and not self._has_shown_blocks
        self._add_whole([*(self._blocks_of(answer.message) if was_held else ()), *_calls_of(answer.message)])
        ending, beside, usage = _ending_of(answer)
        self._queue({**beside, "type": "message_delta", "delta": ending, "usage": usage})
        self._queue({"type": "message_stop"} | ({"gateway": {"calls": answer.calls}} if answer.calls else {}))
        return self._take()

    def failure(self, error: GatewayError) -> bytes:
        self._queue(error_object(error))
        return self._take()

    def _blocks_of(self, reply: Message) -> list[Json]:
        """A whole reply without its calls. A blank line parts its text from an earlier reply's."""
        if (blocks := reply.items_in(MESSAGES)) is None:
            thought = "".join(part.text for part in reply.parts if isinstance(part, Reasoning))
            blocks = [_thinking(thought)] if thought and self._shows_reasoning else []
            blocks += [{"type": "text", "text": words}] if (words := words_of(reply)) else []
        blocks = [block for block in blocks if block["type"] != "tool_use"]
        for at, block in enumerate(blocks):
            if block["type"] == "text" and block["text"]:
                blocks[at] = block | {"text": "\n\n" * self._has_text + block["text"]}
                self._has_text = True
                break
        return blocks

    def _say(self, delta: Delta) -> None:
        """Put what came in another API into blocks of our own making."""
        if delta.reasoning and self._shows_reasoning:
            self._begin(delta.model)
            if "thinking" not in self._indexes:
                self._add("thinking", start_of(_thinking("")))
            self._add("thinking", _grown("thinking", delta.reasoning))
        if text := delta.text + delta.refusal:
            self._begin(delta.model)
            if self._text_index is None:
                self._add("text", start_of({"type": "text"}))
            self._frames.append(_TEXT_FRAME % (self._text_index, escaped(text)))

    def _add_whole(self, blocks: list[Json]) -> None:
        self._begin(None)
        self._close(*self._indexes)
        for block in blocks:
            for event in (start_of(block), *growth_of(block), {"type": "content_block_stop"}):
                self._add(None, event)

    def _add(self, block: object, event: Json) -> None:
        """Queue one of a block's events, under the index by which the client knows that block."""
        if event["type"] == "content_block_start":
            self._close("text", "thinking")
            self._indexes[block], self._count = self._count, self._count + 1
            if event["content_block"]["type"] == "text":
                self._text_index = self._indexes[block]
        self._queue(event | {"index": self._indexes[block]})
        if event["type"] == "content_block_stop" and self._indexes.pop(block) == self._text_index:
            self._text_index = None

    def _close(self, *blocks: object) -> None:
        for block in filter(self._indexes.__contains__, blocks):
            if block == "thinking":
                self._add(block, _grown("signature", UNSIGNED))
            self._add(block, {"type": "content_block_stop"})

    def _begin(self, model: str | None) -> None:
        """The counts of tokens are known only at the end, and come with `message_delta`."""
        if not self._has_begun:
            self._has_begun = True
            empty: Json = {
                "content": [],
                "stop_reason": None,
                "stop_sequence": None,
                "usage": write_usage(None),
            }
            self._queue({"type": "message_start", "message": self._head(model) | empty})

    def _head(self, model: str | None) -> Json:
        message_id = "msg" + self.run_id.removeprefix("run")
        return {"id": message_id, "type": "message", "role": ASSISTANT, "model": model or self._model}

    def _queue(self, event: Json) -> None:
        self._frames.append(b"event: %b\n%b" % (event["type"].encode(), frame(event)))

    def _take(self) -> bytes:
        frames, self._frames = self._frames, []
        return b"".join(frames)


def _thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": UNSIGNED}


def _grown(name: str, text: str) -> Json:
    return {"type": "content_block_delta", "delta": {"type": f"{name}_delta", name: text}}


def _calls_of(answer: Message) -> list[Json]:
    as_they_came = {one["id"]: one for one in answer.items_in(MESSAGES) or () if one["type"] == "tool_use"}
    return [as_they_came.get(call.id) or tool_use(call, call.id) for call in answer.calls]


def _ending_of(answer: Answered) -> tuple[Json, Json, Json]:
    """The message's fields that are known only at its end, those that go beside them, and its usage."""
    envelope = answer.envelope if answer.envelope.api == MESSAGES else Envelope()
    fields, own = envelope.fields or {}, envelope.message_fields or {}
    ending = {"stop_reason": _STOP_REASONS.get(answer.finish, "end_turn"), "stop_sequence": None}
    if own.get("stop_reason") != "tool_use" and answer.finish != "tool_calls":  # ours goes by whose calls
        ending |= own
    usage = write_usage(answer.usage, fields.get("usage"))
    return fields.get("message", {}) | ending, fields.get("beside", {}), usage
