"""Blanking what the `redact` patterns match in one result."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from gateway.core.jsontext import loads_own, to_text
from gateway.core.policy.regexes import Regex
from gateway.core.redaction import BLANK

_SECONDS = 2.0  # of CPU


class Blanker:
    """Once its time is spent it blanks all that it has not searched, so no pattern is ever skipped."""

    def __init__(self, patterns: Sequence[Regex], seconds: float = _SECONDS) -> None:
        self._patterns = patterns
        self._deadline = time.thread_time() + seconds

    def text(self, text: str) -> str:
        """Each pattern sees the text as it came, so one can't hide part of another's match."""
        data = text.encode(errors="replace")
        spans = sorted(span for pattern in self._patterns for span in self._spans(pattern, data))
        pieces, position = list[bytes](), 0
        for start, end in spans:
            if start >= position:
                pieces += data[position:start], BLANK.encode()
            position = max(position, end)
        return b"".join([*pieces, data[position:]]).decode(errors="replace") if spans else text

    def value(self, value: Any) -> Any:
        """A JSON value, which stays one. Its strings are searched without JSON's escapes."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def json(self, text: str) -> tuple[str, bool]:
        """Searches the strings and then the whole, where a pattern can take in a key. Is it JSON still?"""
        within = to_text(self.value(loads_own(text)))
        return (blanked := self.text(within)), blanked == within

    def _spans(self, pattern: Regex, data: bytes) -> Iterator[tuple[int, int]]:
        searched, matches = 0, pattern.spans(data)
        while time.thread_time() < self._deadline:
            if (span := next(matches, None)) is None:
                return
            start, searched = span
            if start < searched:
                yield span
        yield searched, len(data)
