"""How a call ended, as typed parts.

These are stored in the journal, so their tags and names are the format.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from gateway.core.errors import Outcome
from gateway.core.jsontext import loads_own, to_text

EMPTY = "(the tool returned nothing)"  # some providers refuse an empty message


class TextPart(Struct, frozen=True, tag="text"):
    text: str


class JsonPart(Struct, frozen=True, tag="json"):
    text: str


class NotePart(Struct, frozen=True, tag="note"):
    """What came beside a tool's own answer, such as the address of what it made."""

    text: str


class ResourcePart(Struct, frozen=True, omit_defaults=True, tag="resource"):
    """Says that the next part is the content of a named resource."""

    uri: str
    media_type: str | None = None

    @property
    def text(self) -> str:
        return f"[resource: {self.uri}]"


class BlobPart(Struct, frozen=True, omit_defaults=True, tag="blob"):
    """Binary data. The bytes are stored apart, as a file."""

    media_type: str | None
    size: int
    image: str | None = None  # the name that it is stored under, if it is an image that models take
    file: str | None = None  # its token in the store; None if it was not kept
    link: str | None = None

    @property
    def text(self) -> str:
        what = f"{self.media_type or 'unknown type'}, {self.size} bytes"
        if self.link is None:
            return f"[binary data, not shown: {what}]"
        return f"[A file ({what}). The user can open it at {self.link} if you give them that link.]"


class KeptPart(Struct, frozen=True, omit_defaults=True, tag="kept"):
    """Stands for all the text of a long result, which is stored apart."""

    text: str  # a preview
    size: int  # of the whole, in characters
    is_json: bool = False


StoredPart = TextPart | JsonPart | NotePart | ResourcePart | BlobPart | KeptPart


class Result(Struct, frozen=True, omit_defaults=True):
    """Every reader, whether model, client or operator, gets a rendering of this."""

    outcome: str  # an Outcome, or one that a newer replica knows
    parts: list[StoredPart]
    is_cut: bool = False  # some of it could not be kept

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts]) or EMPTY

    @property
    def is_json(self) -> bool:
        return len(self.parts) == 1 and isinstance(self.parts[0], JsonPart)

    @property
    def images(self) -> list[str]:
        return [part.image for part in self.parts if isinstance(part, BlobPart) and part.image]

    @property
    def files(self) -> list[BlobPart]:
        return [part for part in self.parts if isinstance(part, BlobPart) and part.file]

    @property
    def kept(self) -> KeptPart | None:
        first = self.parts[0] if self.parts else None
        return first if isinstance(first, KeptPart) else None

    @property
    def bytes_apart(self) -> int:
        """How much of it is stored outside the journal. A character counts as a byte."""
        return sum(part.size for part in self.parts if isinstance(part, KeptPart | BlobPart))

    @property
    def error_message(self) -> str:
        """Of a result whose outcome is not `ok`."""
        return str(loads_own(self.text)["error"]["message"])

    def without_notes(self) -> "Result":
        """The tool's own answer, unless it gave none."""
        own: list[StoredPart] = [part for part in self.parts if not isinstance(part, NotePart)]
        return Result(self.outcome, own or self.parts)

    @classmethod
    def of_failure(cls, outcome: Outcome, message: str) -> "Result":
        return cls(outcome.value, [JsonPart(to_text({"error": {"type": outcome, "message": message}}))])


class Whole(NamedTuple):
    """A result with nothing left out: all its text, and the bytes of each of its files by token."""

    result: Result
    files: Mapping[str, bytes] = {}
