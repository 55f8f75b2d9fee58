"""The one path of every result: typed parts, the output check, redaction, the cut, and then what is stored.

`Result` and its parts are stored in the journal, so their tags and field names are part of the format.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json, loads, to_text
from gateway.core.redaction import Redactor
from gateway.core.tools.images import MAX_IMAGES, as_data_url
from gateway.core.tools.schemas import Schema
from gateway.core.tools.types import Blob, Data, Output, Part

EMPTY = "(the tool returned nothing)"  # some providers refuse an empty message
_LEAST_ROOM_FOR_AN_ERROR = 1000


class TextPart(Struct, frozen=True, tag="text"):
    text: str


class JsonPart(Struct, frozen=True, tag="json"):
    text: str


class NotePart(Struct, frozen=True, tag="note"):
    """What came beside a tool's own answer, such as the address of what it made."""

    text: str


class BlobPart(Struct, frozen=True, omit_defaults=True, tag="blob"):
    media_type: str | None
    size: int
    image: str | None = None  # the digest that it is stored under, if a model may be shown it

    @property
    def text(self) -> str:
        return f"[binary data, not shown: {self.media_type or 'unknown type'}, {self.size} bytes]"


StoredPart = TextPart | JsonPart | NotePart | BlobPart


class Result(Struct, frozen=True):
    """How a call ended. Every reader, whether model, client or operator, gets a rendering of this."""

    outcome: str  # an Outcome, or one that a newer replica knows
    parts: list[StoredPart]

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts]) or EMPTY

    @property
    def is_json(self) -> bool:
        return len(self.parts) == 1 and isinstance(self.parts[0], JsonPart)

    @property
    def images(self) -> list[str]:
        return [part.image for part in self.parts if isinstance(part, BlobPart) and part.image]

    def without_notes(self) -> "Result":
        """The tool's own answer, unless it gave none."""
        return Result(
            self.outcome, [part for part in self.parts if not isinstance(part, NotePart)] or self.parts
        )

    @classmethod
    def of_failure(cls, outcome: Outcome, message: str) -> "Result":
        return cls(outcome.value, [JsonPart(to_text({"error": {"type": outcome, "message": message}}))])


class ResultPath:
    def __init__(self, redactor: Redactor, max_chars: int, *, keeps_images: bool) -> None:
        self._keeps_images = keeps_images
        self._redactor = redactor
        self._max_chars = max_chars

    def of_output(self, output: Output, schema: Schema | None) -> tuple[Result, dict[str, str]]:
        """The result, and the data URL of each image that it names, by digest."""
        if schema is not None and schema.problems(value := _described_value(output, schema)):
            # A problem quotes a piece of the value, and a piece of a credential can't be recognised.
            problems = schema.problems(self._redactor.result_value(value)) or ["it holds a credential"]
            message = f"The tool ran, but its result breaks its output schema: {'; '.join(problems)}."
            return self.of_failure(ToolFailure(Outcome.INVALID_OUTPUT, message)), {}
        parts: list[StoredPart] = []
        images: dict[str, str] = {}
        room = MAX_IMAGES if self._keeps_images else 0
        for part in output.parts:
            if isinstance(part, Blob) and room and (url := as_data_url(part.content)):
                images[image := digest(url)], room = url, room - 1
                parts.append(BlobPart(part.media_type, len(part.content), image))
            elif part != "":
                parts.append(self._redacted(part))
        parts += [NotePart(self._redactor.result(note)) for note in output.notes]
        return Result(Outcome.OK.value, self._cut(parts)), images

    def of_failure(self, failure: ToolFailure) -> Result:
        """The message is cut, not the JSON around it."""
        message, room = self._redactor.error(failure.message), max(self._max_chars, _LEAST_ROOM_FOR_AN_ERROR)
        if len(message) > room:
            message = message[:room] + _cut_note(room)
        return Result.of_failure(failure.outcome, message)

    def of_progress(self, progress: Json) -> Json:
        redacted: Json = self._redactor.result_value(progress)
        return redacted

    def _redacted(self, part: Part) -> StoredPart:
        stored = _stored(part)
        if (text := self._redactor.result(stored.text)) == stored.text:
            return stored
        return (
            JsonPart(to_text(self._redactor.result_value(part.value)))
            if isinstance(part, Data)
            else TextPart(text)
        )

    def _cut(self, parts: list[StoredPart]) -> list[StoredPart]:
        room = self._max_chars
        for at, part in enumerate(parts):
            if len(part.text) > room:
                images = [later for later in parts[at + 1 :] if isinstance(later, BlobPart) and later.image]
                kind = NotePart if isinstance(part, NotePart) else TextPart
                return [*parts[:at], kind(part.text[: max(room, 0)] + _cut_note(self._max_chars)), *images]
            room -= len(part.text) + len("\n")
        return parts


def text_of_parts(parts: Iterable[Part]) -> str:
    """For a failure's message, which is only text."""
    return "\n".join(_stored(part).text for part in parts if part != "")


def _stored(part: Part) -> StoredPart:
    match part:
        case Data(value):
            return JsonPart(to_text(value))
        case Blob(media_type, content):
            return BlobPart(media_type, len(content))
    return TextPart(part)


def _described_value(output: Output, schema: Schema) -> Any:
    """The value that the output schema is about."""
    if output.structured is not None:
        return output.structured
    if len(output.parts) == 1 and isinstance(output.parts[0], Data):
        return output.parts[0].value
    if schema.problems(text := text_of_parts(output.parts)):
        with contextlib.suppress(ValueError):
            return loads(text)  # JSON under another content type
    return text


def _cut_note(max_chars: int) -> str:
    return f"\n[truncated: only the first {max_chars} characters are shown]"
