"""The one path of every result: the output check, typed parts, and redaction.

`calls.keeping` then stores it.
"""

import contextlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gateway.core.errors import Outcome, ToolFailure, excerpt
from gateway.core.jsontext import (
    Json,
    dumps,
    loads,
    loads_exactly,
    loads_own,
    to_text,
    with_infinities_as_text,
)
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.regexes import Regex
from gateway.core.policy.settings import Redact
from gateway.core.redaction import BLANK, Redactor
from gateway.core.results.blanking import Blanker, TooSlow, blanked_at_once
from gateway.core.results.images import MAX_IMAGES, is_for_models
from gateway.core.results.parts import (
    BlobPart,
    JsonPart,
    NotePart,
    ResourcePart,
    Result,
    StoredPart,
    TextPart,
    Whole,
)
from gateway.core.schemas.compiled import Schema
from gateway.core.tasks import off_the_loop
from gateway.core.tool_server import Blob, Data, Output, Part, Resource

_LEAST_ROOM_FOR_AN_ERROR = 1000
_TOO_SLOW = "The tool ran, but its answer is withheld: a `redact` pattern takes far too long to search it."
_SHORT_WITH_PATTERNS, _SHORT = 4000, 100_000  # characters. A longer result is dealt with off the event loop.


@dataclass(frozen=True)
class ResultPath:
    redactor: Redactor
    max_chars: int
    redact: Sequence[Redact] = ()

    async def breach_in(self, output: Output, tool: Names, schema: Schema | None) -> ToolFailure | None:
        """How an output breaks its tool's output schema, if it does."""
        if schema is None or schema.accepts(value := _described_value(output, schema)):
            return None
        return await off_the_loop(lambda: self._breach(schema, value, tool))

    async def of_output(self, output: Output, tool: Names) -> Whole:
        patterns = self._patterns(tool)
        parts, files = _typed(output)
        for token, content in files.items():
            blank = partial(self.redactor.result_bytes, content, tool.server)
            files[token] = blank() if len(content) < _SHORT else await off_the_loop(blank, size=len(content))
        size = sum(len(part.text) for part in parts)
        redact = partial(self._redacted, parts, tool.server, patterns, size)
        is_short = size < (_SHORT_WITH_PATTERNS if patterns else _SHORT)
        try:
            parts = redact() if is_short else await off_the_loop(redact, size=size)
        except TooSlow:
            return Whole(Result.of_failure(Outcome.INVALID_OUTPUT, _TOO_SLOW))
        return Whole(Result(Outcome.OK.value, parts), files)

    async def of_failure(self, failure: ToolFailure, tool: Names) -> Result:
        size, patterns = len(failure.message), self._patterns(tool)
        try:
            if patterns and size >= _SHORT_WITH_PATTERNS:
                return await off_the_loop(lambda: self._of_failure(failure, patterns), size=size)
            return self._of_failure(failure, patterns)
        except TooSlow:
            return Result.of_failure(failure.outcome, _TOO_SLOW)

    def of_refusal(self, failure: ToolFailure) -> Result:
        """For a call that was not sent, so that no word of the failure is the tool's."""
        return self._of_failure(failure, ())

    def of_progress(self, progress: Json, tool: Names) -> Json:
        redacted: Json = self.redactor.result_value(progress, tool.server)
        if not (patterns := self._patterns(tool)):
            return redacted
        return {
            name: said if isinstance(said, int | float | None) else blanked_at_once(str(said), patterns)
            for name, said in redacted.items()
        }

    async def for_a_transcript(self, text: str) -> str:
        """A question or an answer, without credentials or what the patterns that name no tool match."""
        patterns = [rule.pattern for rule in self.redact if rule.tool == "*"]

        def redact() -> str:
            blanked = Blanker(patterns, len(text)).message(self.redactor.result(text))
            return excerpt(blanked, self.max_chars)

        try:
            return (
                redact() if len(text) < _SHORT_WITH_PATTERNS else await off_the_loop(redact, size=len(text))
            )
        except TooSlow:
            return BLANK

    def _patterns(self, tool: Names) -> list[Regex]:
        return [rule.pattern for rule in self.redact if matches(rule.tool, tool, restricts=True)]

    def _redacted(
        self, parts: list[StoredPart], server: str, patterns: Sequence[Regex], size: int
    ) -> list[StoredPart]:
        parts = [self._without_credentials(part, server) for part in parts]
        if not patterns:
            return parts
        blanker = Blanker(patterns, size)
        return [_blanked(part, blanker) for part in parts]

    def _breach(self, schema: Schema, value: Any, tool: Names) -> ToolFailure | None:
        """How a value breaks its output schema. None if it only has decimals too long for the validator.

        A problem quotes a piece of the value, and a piece of a secret can't be recognised afterwards.
        """
        value, patterns = loads_own(dumps(with_infinities_as_text(value))), self._patterns(tool)
        if schema.accepts(value):
            return None
        value = self.redactor.result_value(value, tool.server)
        may_quote = not patterns or blanked_at_once(text := to_text(value), patterns) == text
        problems = (may_quote and schema.problems(value)) or ["it holds a secret, so it is not quoted"]
        message = f"The tool ran, but its result breaks its output schema: {'; '.join(problems)}."
        return ToolFailure(Outcome.INVALID_OUTPUT, message)

    def _of_failure(self, failure: ToolFailure, patterns: Sequence[Regex]) -> Result:
        """The message is cut, not the JSON around it."""
        message, room = self.redactor.error(failure.message), max(self.max_chars, _LEAST_ROOM_FOR_AN_ERROR)
        if patterns:
            message = Blanker(patterns, len(message)).message(message)
        if len(message) > room:
            message = message[:room] + f"\n[truncated: only the first {room} characters are shown]"
        return Result.of_failure(failure.outcome, message)

    def _without_credentials(self, part: StoredPart, server: str) -> StoredPart:
        if isinstance(part, BlobPart) or (text := self.redactor.result(part.text, server)) == part.text:
            return part
        if isinstance(part, JsonPart):  # it must stay JSON
            return JsonPart(to_text(self.redactor.result_value(loads_exactly(part.text.encode()), server)))
        return NotePart(text) if isinstance(part, NotePart) else TextPart(text)


def _typed(output: Output) -> tuple[list[StoredPart], dict[str, bytes]]:
    """An output's parts, and the bytes of each binary one under a new token."""
    parts: list[StoredPart] = []
    files: dict[str, bytes] = {}
    for part in output.parts:
        if isinstance(part, Blob):
            token = secrets.token_hex(16)
            is_shown = len(files) < MAX_IMAGES and is_for_models(part.content)
            parts.append(BlobPart(part.media_type, len(part.content), token if is_shown else None, token))
            files[token] = part.content
        elif part != "":
            parts.append(_stored(part))
    return parts + [NotePart(note) for note in output.notes], files


def text_of_parts(parts: Iterable[Part]) -> str:
    """For a failure's message, which is only text."""
    return "\n".join(_stored(part).text for part in parts if part != "")


def _stored(part: Part) -> StoredPart:
    match part:
        case Data(value):
            return JsonPart(to_text(value))
        case Blob(media_type, content):
            return BlobPart(media_type, len(content))
        case Resource(uri, media_type):
            return ResourcePart(uri, media_type)
    return TextPart(part)


def _blanked(part: StoredPart, blanker: Blanker) -> StoredPart:
    if isinstance(part, BlobPart) or (text := blanker.text(part.text)) == part.text:
        return part
    if isinstance(part, JsonPart):
        with contextlib.suppress(ValueError):
            loads(text)
            return JsonPart(text)
    return NotePart(text) if isinstance(part, NotePart) else TextPart(text)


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
