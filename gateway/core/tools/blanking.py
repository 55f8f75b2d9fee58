"""Blanking what the `redact` patterns match in one result."""

import bisect
import contextlib
import json
import re
import time
from collections.abc import Iterator, Sequence

from gateway.core.jsontext import loads
from gateway.core.policy.regexes import Regex
from gateway.core.redaction import BLANK

_SECONDS = 2.0  # of CPU
_SECONDS_AT_ONCE, _LONGEST_AT_ONCE = 0.02, 16_384
_OPENING = re.compile(rb"[{\[]")
_STRING = re.compile(rb'"((?:[^"\\]++|\\.)*+)"')
_PIECE_OF_A_STRING = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u....|\\.|[^\\]+")

Span = tuple[int, int]


class Blanker:
    """Once its time is spent it blanks all that it has not searched, so no pattern is ever skipped."""

    def __init__(self, patterns: Sequence[Regex], seconds: float = _SECONDS) -> None:
        self._patterns = patterns
        self._deadline = time.thread_time() + seconds

    def text(self, text: str) -> str:
        """Every search sees the text as it came, so one match can't hide part of another."""
        data = text.encode(errors="replace")
        spans = self._in_text(data) if (start := _start_of_json(data)) is None else self._in_json(data, start)
        pieces, position = list[bytes](), 0
        for begin, end in sorted(spans):
            if begin >= position:
                pieces += data[position:begin], BLANK.encode()
            position = max(position, end)
        return b"".join([*pieces, data[position:]]).decode(errors="replace") if pieces else text

    def _in_text(self, data: bytes) -> list[Span]:
        return [span for pattern in self._patterns for span in self._spans(pattern, data)]

    def _in_json(self, data: bytes, start: int) -> list[Span]:
        """Each string is searched by itself, without its escapes, and so is the whole, to take in a key."""
        overall = {pattern: dict(self._spans(pattern, data)) for pattern in self._patterns}
        within: list[Span] = []
        for string in _STRING.finditer(data, start):
            if self._is_late:
                within.append((string.start(), len(data)))
                break
            plain = _unescaped(string[1])
            for pattern in self._patterns:
                for begin, end in _as_written(list(self._spans(pattern, plain)), string):
                    within.append((begin, end))
                    if not self._is_late:
                        overall[pattern].pop(begin, None)  # the same match, running on past its string
        return [*within, *(span for spans in overall.values() for span in spans.items())]

    def _spans(self, pattern: Regex, data: bytes) -> Iterator[Span]:
        searched, matches = 0, pattern.spans(data)
        while not self._is_late:
            if (span := next(matches, None)) is None:
                return
            start, searched = span
            if start < searched:
                yield span
        yield searched, len(data)

    @property
    def _is_late(self) -> bool:
        return time.thread_time() >= self._deadline


def blanked_at_once(text: str, patterns: Sequence[Regex]) -> str:
    """For progress and the log, which can't wait for a thread, and so get little text and little time."""
    return Blanker(patterns, _SECONDS_AT_ONCE).text(text) if len(text) <= _LONGEST_AT_ONCE else BLANK


def _start_of_json(data: bytes) -> int | None:
    """Where the text ends in an object or an array. A failure has a few words before the tool's own."""
    if opening := _OPENING.search(data):
        with contextlib.suppress(ValueError):
            loads(data[opening.start() :])
            return opening.start()
    return None


def _unescaped(written: bytes) -> bytes:
    return str(json.loads(b'"%b"' % written)).encode(errors="replace") if b"\\" in written else written


def _as_written(spans: list[Span], string: re.Match[bytes]) -> list[Span]:
    """From places in a string's value to places in the JSON."""
    if not spans:
        return []
    in_value, in_json = [0], [string.start(1)]
    for piece in _PIECE_OF_A_STRING.findall(string[1]):
        in_value.append(in_value[-1] + len(_unescaped(piece)))
        in_json.append(in_json[-1] + len(piece))

    def place(offset: int) -> int:
        at = bisect.bisect(in_value, offset) - 1
        return in_json[at] + offset - in_value[at]

    return [(place(begin), place(end)) for begin, end in spans]
