"""What a run tells its client as it goes, and how it ends. Each API's codec encodes these in its own way."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.core.jsontext import Json
from gateway.core.messages.message import Message

CUT_OFF = ("length", "content_filter")  # the ways to finish in which a reply is not whole


class Delta(Struct, gc=False):
    """The model said a little more.

    A codec may make a subclass that also holds the event as it came, for a client of the same API.
    """

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    reasoning_label: str = ""  # as in `Reasoning`
    model: str | None = None  # as the upstream names it

    def corrected(self, text: str, rewrite: Callable[[str], str]) -> "Delta":
        """With this in place of its own text. `rewrite` is for any earlier text that its event repeats."""
        return replace(self, text=text)


class Gap(Delta):
    """The blank line between the texts of two rounds, for a client that gets both as one text."""

    text: str = "\n\n"


class ReplyMissed(Struct, frozen=True):
    """A whole reply from an earlier attempt, which this client has not seen. Its calls are not shown."""

    message: Message


class CallUpdated(Struct, frozen=True):
    """A gateway call began, waited, made progress or ended."""

    call: Json


class Envelope(Struct, frozen=True, omit_defaults=True):
    """What an upstream said around a reply's message."""

    model: str | None = None
    service_tier: str | None = None
    logprobs: list[Any] | None = None
    api: str = ""  # whose codec can read the next two
    fields: Json | None = None  # about the answer as a whole
    message_fields: Json | None = None  # about this message alone

    def for_another_message(self) -> "Envelope":
        return Envelope(self.model, self.service_tier, None, self.api, self.fields)


class Answered(Struct, omit_defaults=True):
    """How a run ends. In a stream the message's text has gone out already, and its calls have not.

    It is stored for a request with an Idempotency-Key, so its field names are part of the stored format.
    """

    message: Message
    finish: str
    usage: Json | None = None
    envelope: Envelope = Envelope()
    calls: list[Json] | None = None  # the trace, if it was asked for
    earlier: list[tuple[int, str]] = field(default_factory=list)  # each known message's index, and its run
    preamble: list[Message] = field(default_factory=list)  # what the client sees of the hidden rounds


Event = Delta | ReplyMissed | CallUpdated
Tell = Callable[[Event], Awaitable[None]]  # it waits while the client is slow to read


def add_usage(total: Any, more: Any) -> Any:
    """Sum two counts of tokens, nested details included."""
    if total is None or more is None:
        return more if total is None else total
    if type(total) in (int, float) and type(more) in (int, float):
        return total + more
    if isinstance(total, dict) and isinstance(more, dict):
        return {key: add_usage(total.get(key), more.get(key)) for key in total | more}
    return more
