"""A message of a conversation, as typed parts.

The core reads and changes only the parts. Whatever else came with a message is kept in its `Raw`, which only
the codec of the API that it came in can read. So unknown fields survive, and a message that nobody has
changed goes on exactly as it came.

Messages are stored in the journal, so the tags and field names here are part of the stored format.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.jsontext import Json

USER = "user"
ASSISTANT = "assistant"
TOOL = "tool"
SYSTEM_ROLES = ("system", "developer")
NOBODY = "gateway_item"  # the role of something in a history that nobody said, such as a compaction


class _Part(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Text(_Part, frozen=True, tag="text"):
    text: str
    extras: Json | None = None  # other fields that came with it, such as a mark for the provider's cache


class Refusal(_Part, frozen=True, tag="refusal"):
    """The model's words for why it won't answer."""

    text: str


class Reasoning(_Part, frozen=True, tag="reasoning"):
    text: str
    label: str = ""  # the name under which its provider takes it back. With none, it is only for showing.


class Image(_Part, frozen=True, tag="image"):
    url: str  # often a data: URL. It is empty for a stored image that has not been loaded.
    detail: str | None = None
    stand_in: str | None = None  # in a tool's result: what is said instead, where the image can't be shown
    stored_as: str | None = None  # for a gateway tool's image: its name in the store
    raw: Json | None = None  # the part as it came


class File(_Part, frozen=True, tag="file"):
    data: str | None = None  # base64, or a data: URL
    name: str | None = None
    id: str | None = None  # in the provider's account
    raw: Json | None = None  # the part as it came


class Opaque(_Part, frozen=True, tag="opaque"):
    """A part that the gateway has no type for. Only an API that knows it can be sent it."""

    kind: str
    raw: Any


Content = Text | Image | File | Opaque


class ToolCall(_Part, frozen=True, tag="call"):
    id: str
    name: str
    arguments: str  # as the model wrote them
    kind: str = "function"  # only a function can be a gateway tool
    extras: Json | None = None  # other fields that came with it, such as a signature


class ToolResult(_Part, frozen=True, tag="result"):
    call_id: str
    text: str  # the whole result, for a model that takes only text
    parts: list[Content] | None = None  # the same in pieces, if it came so or has images
    failed: bool = False

    def with_note(self, note: str) -> "ToolResult":
        """With a paragraph of the gateway's own at its end."""
        parts = self.parts and [*self.parts, Text(note)]
        return replace(self, text=paragraphs(self.text, note), parts=parts)


Part = Content | Refusal | Reasoning | ToolCall | ToolResult


class Raw(Struct, omit_defaults=True, gc=False):
    """What came with a message besides its parts, in the terms of the API that it came in."""

    api: str
    verbatim: Json | None = None  # the whole message, for as long as none of its parts has been changed
    fields: Json | None = None  # its other fields that a client keeps
    private_fields: Json | None = None  # those that clients drop and providers want back, such as signatures
    items: list[Json] | None = None  # the whole message, in an API where that is a list of items or blocks
    issuer: str | None = None  # the upstream that said it. No other may be sent its signatures.
    encrypted: tuple[str, ...] = ()  # a digest of each encrypted item, by which its issuer is found again
    obstacle: tuple[str, str] | None = None  # why no other API can be sent it: the field, and the problem


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    role: str
    parts: list[Part]
    raw: Raw | None = None

    @classmethod
    def saying(cls, role: str, text: str) -> Self:
        return cls(role, [Text(text)])

    @property
    def text(self) -> str:
        """Its text parts, joined with nothing between. For a tool's message, the result."""
        if len(self.parts) == 1 and type(self.parts[0]) is Text:
            return self.parts[0].text
        return "".join(part.text for part in self.parts if isinstance(part, Text | ToolResult))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if type(part) is ToolCall]

    @property
    def result(self) -> ToolResult | None:
        """What a message with the role `tool` holds."""
        first = self.parts[0] if self.parts else None
        return first if type(first) is ToolResult else None

    def items_in(self, api: str) -> list[Json] | None:
        """The message as that API's own items, if it came as such."""
        return self.raw.items if self.raw is not None and self.raw.api == api else None

    def with_parts(self, parts: list[Part]) -> "Message":
        """With other calls or reasoning. Its items stay, and their codec brings them into line."""
        raw = self.raw
        if raw is not None and raw.verbatim is not None:
            raw = replace(raw, verbatim=None)
        return Message(self.role, parts, raw)

    def with_calls(self, calls: Sequence[ToolCall]) -> "Message":
        """With these calls in place of its own."""
        if list(calls) == self.calls:
            return self
        return self.with_parts([*(part for part in self.parts if type(part) is not ToolCall), *calls])

    def with_text(self, text: str | None) -> "Message":
        """With one text, or none, in place of all its text parts."""
        others: list[Part] = [part for part in self.parts if type(part) is not Text]
        return self.with_parts(others if text is None else [Text(text), *others])

    def rewritten(self, rewrite: Callable[[str], str]) -> "Message":
        """With each text rewritten, both in its parts and in what came with it."""
        parts = [
            replace(part, text=rewrite(part.text)) if type(part) is Text else part for part in self.parts
        ]
        if parts == self.parts:
            return self
        raw = self.raw and replace(
            self.raw, verbatim=None, items=with_texts_rewritten(self.raw.items, rewrite)
        )
        return Message(self.role, parts, raw)


def with_texts_rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """A wire's JSON with each text rewritten. Every API calls one `text`, or `content` where it is alone."""
    if isinstance(value, list):
        return [with_texts_rewritten(item, rewrite) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: rewrite(item)
        if name in ("text", "content") and isinstance(item, str)
        else with_texts_rewritten(item, rewrite)
        for name, item in value.items()
    }


def paragraphs(*texts: str) -> str:
    """The texts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, texts))
