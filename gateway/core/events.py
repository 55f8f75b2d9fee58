"""What a run tells its client as it goes. Each API encodes these in its own way."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec import Struct, field

from gateway.core.jsontext import Json


@dataclass(slots=True)
class ChunkReceived:
    """The model said something: a Chat Completions chunk with no calls, finish or usage in it."""

    chunk: Json

    @classmethod
    def of(cls, delta: Json, **choice: object) -> "ChunkReceived":
        return cls({"choices": [{"index": 0, "delta": delta, "finish_reason": None, **choice}]})

    @property
    def has_text(self) -> bool:
        return any(choice["delta"].get("content") for choice in self.chunk["choices"])


class TextAdded(Struct, gc=False):
    """The model said more: a chunk like an earlier one, but for one text and any `obfuscation`."""

    like: Json
    field: str
    text: str
    padding: str | None


class NativeEvent(Struct, gc=False):
    """The model said something in the client's own API. Each item has an id, and ends in its `done`."""

    event: Json
    item_id: str | None = None  # of the item that it is about


@dataclass(frozen=True, slots=True)
class ReplyMissed:
    """An earlier attempt's reply, whole, for a client with a NativeRequest. Its calls are not to be shown."""

    message: Json


@dataclass(frozen=True, slots=True)
class CallUpdated:
    """A gateway call began, waited, made progress or ended."""

    call: Json


class Answered(Struct):
    """How a run ends. In a stream the message's text has gone out already, and its calls have not.

    It is stored for a request with an Idempotency-Key, so its field names are part of the format.
    """

    message: Json
    finish: str
    usage: Json | None = None
    envelope: Json = field(default_factory=dict)  # the upstream's other top-level fields
    choice: Json = field(default_factory=dict)  # and those of its first choice
    calls: list[Json] = field(default_factory=list)  # the trace, if it was asked for
    earlier: list[tuple[int, str]] = field(default_factory=list)  # each known message's index, and its run
    shown: list[Json] = field(default_factory=list)  # the hidden replies that a native client sees


Delta = ChunkReceived | TextAdded | NativeEvent  # a piece of what the model says
Event = Delta | ReplyMissed | CallUpdated
Tell = Callable[[Event], Awaitable[None]]  # it waits while the client is slow to read
