"""The one path of every result: typed parts, the output check, redaction, the cut, and then what is stored.

`Result` and its parts are stored in the journal, so their tags and field names are part of the format.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json, dumps, loads, loads_own, to_text, with_infinities_as_text
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.regexes import Regex
from gateway.core.policy.settings import Redact
from gateway.core.redaction import Redactor
from gateway.core.results.blanking import Blanker, blanked_at_once
from gateway.core.results.images import MAX_IMAGES, as_data_url
from gateway.core.schemas.compiled import Schema
from gateway.core.tasks import off_the_loop
from gateway.core.tool_server import Blob, Data, Output, Part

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
    image: str | None = None  # the digest that it is stored under, if it is an image that models take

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


@dataclass(frozen=True)
class ResultPath:
    redactor: Redactor
    max_chars: int
    redact: Sequence[Redact] = ()

    async def of_output(
        self, output: Output, tool: Names, schema: Schema | None
    ) -> tuple[Result, dict[str, str]]:
        """The result, and the data URL of each image that it names, by digest."""
        patterns = self._patterns(tool)
        if schema is not None and not schema.accepts(value := _described_value(output, schema)):
            breach = await off_the_loop(lambda: self._breach(schema, value, tool))
            if breach is not None:
                return await self.of_failure(breach, tool), {}
        if patterns:
            return await off_the_loop(lambda: self._of_output(output, tool, Blanker(patterns)))
        return self._of_output(output, tool, None)

    async def of_failure(self, failure: ToolFailure, tool: Names) -> Result:
        if patterns := self._patterns(tool):
            return await off_the_loop(lambda: self._of_failure(failure, Blanker(patterns)))
        return self._of_failure(failure, None)

    def of_refusal(self, failure: ToolFailure) -> Result:
        """For a call that was not sent, so that no word of the failure is the tool's."""
        return self._of_failure(failure, None)

    def of_progress(self, progress: Json, tool: Names) -> Json:
        redacted: Json = self.redactor.result_value(progress, tool.server)
        if not (patterns := self._patterns(tool)):
            return redacted
        return {
            name: said if isinstance(said, int | float | None) else blanked_at_once(str(said), patterns)
            for name, said in redacted.items()
        }

    def _patterns(self, tool: Names) -> list[Regex]:
        return [rule.pattern for rule in self.redact if matches(rule.tool, tool, restricts=True)]

    def _of_output(
        self, output: Output, tool: Names, blanker: Blanker | None
    ) -> tuple[Result, dict[str, str]]:
        parts: list[StoredPart] = []
        images: dict[str, str] = {}
        room = MAX_IMAGES
        for part in output.parts:
            if isinstance(part, Blob) and room and (url := as_data_url(part.content)):
                images[image := digest(url)], room = url, room - 1
                parts.append(BlobPart(part.media_type, len(part.content), image))
            elif part != "":
                parts.append(self._redacted(part, tool.server))
        parts += [NotePart(self.redactor.result(note, tool.server)) for note in output.notes]
        if blanker is not None:
            parts = [_blanked(part, blanker) for part in parts]
        return Result(Outcome.OK.value, self._cut(parts)), images

    def _breach(self, schema: Schema, value: Any, tool: Names) -> ToolFailure | None:
        """How a value breaks its output schema. None if it only has decimals too long for the validator.

        A problem quotes a piece of the value, and a piece of a secret can't be recognised afterwards.
        """
        value, patterns = loads_own(dumps(with_infinities_as_text(value))), self._patterns(tool)
        if schema.accepts(value):
            return None
        value = self.redactor.result_value(value, tool.server)
        may_quote = not patterns or Blanker(patterns).text(text := to_text(value)) == text
        problems = (may_quote and schema.problems(value)) or ["it holds a secret, so it is not quoted"]
        message = f"The tool ran, but its result breaks its output schema: {'; '.join(problems)}."
        return ToolFailure(Outcome.INVALID_OUTPUT, message)

    def _of_failure(self, failure: ToolFailure, blanker: Blanker | None) -> Result:
        """The message is cut, not the JSON around it."""
        message, room = self.redactor.error(failure.message), max(self.max_chars, _LEAST_ROOM_FOR_AN_ERROR)
        if blanker is not None:
            message = blanker.message(message)
        if len(message) > room:
            message = message[:room] + _cut_note(room)
        return Result.of_failure(failure.outcome, message)

    def _redacted(self, part: Part, server: str) -> StoredPart:
        stored = _stored(part)
        if (text := self.redactor.result(stored.text, server)) == stored.text:
            return stored
        return (
            JsonPart(to_text(self.redactor.result_value(part.value, server)))
            if isinstance(part, Data)
            else TextPart(text)
        )

    def _cut(self, parts: list[StoredPart]) -> list[StoredPart]:
        room = self.max_chars
        for at, part in enumerate(parts):
            if len(part.text) > room:
                images = [later for later in parts[at + 1 :] if isinstance(later, BlobPart) and later.image]
                kind = NotePart if isinstance(part, NotePart) else TextPart
                return [*parts[:at], kind(part.text[: max(room, 0)] + _cut_note(self.max_chars)), *images]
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


def _blanked(part: StoredPart, blanker: Blanker) -> StoredPart:
    if isinstance(part, BlobPart) or (text := blanker.text(part.text)) == part.text:
        return part
    if isinstance(part, JsonPart):
        try:
            loads(text)
        except ValueError:
            return TextPart(text)
    return type(part)(text)


def _described_value(output: Output, schema: Schema) -> Any:
    """The value that the output schema is about."""
    if output.structured is not None:
        return output.structured
    if len(output.parts) == 1 and isinstance(output.parts[0], Data):
        return output.parts[0].value
    if not schema.accepts(text := text_of_parts(output.parts)):
        with contextlib.suppress(ValueError):
            return loads(text)  # JSON under another content type
    return text


def _cut_note(max_chars: int) -> str:
    return f"\n[truncated: only the first {max_chars} characters are shown]"
