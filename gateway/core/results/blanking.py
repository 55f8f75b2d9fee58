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

# The CPU that each pattern may take, which is some twenty times what the usual one needs.
_SECONDS, _SECONDS_A_CHARACTER = 5.0, 2e-5
_SECONDS_AT_ONCE, _LONGEST_AT_ONCE = 0.02, 16_384
_DEEPEST = 4  # strings within strings
_OPENING = re.compile(rb"[{\[]")
_UP_TO_A_CLOSING_QUOTE = rb'(?<!\\)"(?P<text>(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+)'
_STRING = re.compile(_UP_TO_A_CLOSING_QUOTE + rb'"(?P<colon>\s*:)?')
_BETWEEN_QUOTES = re.compile(_UP_TO_A_CLOSING_QUOTE + rb'(?=")')  # in prose, any quote may open a string
_PIECE_OF_A_STRING = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u....|\\.|[^\\]+")
_LEAD_IN = re.compile(rb'(?m)^([^\n:"]*:) ')

Span = tuple[int, int]


class TooSlow(Exception):
    """A pattern's matches overlap so much that finding them all takes time in the square of the text."""


class Blanker:
    """Every pattern sees the text as it came, so one's match can't hide part of another's."""

    def __init__(self, patterns: Sequence[Regex], size: int, seconds: float | None = None) -> None:
        """`size` is how much text it will be given.

        Past its time, which grows with that, it raises TooSlow.
        """
        self._patterns = patterns
        seconds = seconds or len(patterns) * (_SECONDS + size * _SECONDS_A_CHARACTER)
        self._deadline = time.thread_time() + seconds
        self._next_look = 0.0

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        return _blanked(text, [span for pattern in self._patterns for span in self._search(pattern, data)])

    def message(self, text: str) -> str:
        """A failure or a traceback, where the tool's own first line follows a lead-in like `ValueError: `."""
        data = text.encode(errors="replace")
        starts = {lead_in.end() for lead_in in _LEAD_IN.finditer(data)}
        on_new_lines = _LEAD_IN.sub(rb"\1\n", data)
        spans: list[Span] = []
        for pattern in self._patterns:
            spans += self._search(pattern, data)
            if starts:
                on_own_line = self._spans(pattern, on_new_lines)
                spans += (span for span in on_own_line if span[0] in starts)
        return _blanked(text, spans)

    def _search(self, pattern: Regex, data: bytes, depth: int = 0) -> list[Span]:
        """The whole is searched, which takes in keys, and so is each quoted string, without its escapes."""
        whole = list(self._spans(pattern, data))
        if b'"' not in data or depth == _DEEPEST:
            return whole
        start = _start_of_json(data)
        within: list[Span] = []
        in_values: list[Span] = []
        strings = _BETWEEN_QUOTES.finditer(data) if start is None else _STRING.finditer(data, start)
        may_run_on = start is not None and any(data.find(b'"', *span) >= 0 for span in whole)
        for string in strings if pattern.is_anchored or may_run_on else _with_escapes(strings, data):
            self._mind_the_time()
            spans = _as_written(self._search(pattern, _unescaped(string["text"]), depth + 1), string)
            within += spans
            if start is not None and not string["colon"]:
                in_values += spans
        return within + self._without_run_ons(pattern, data, whole, in_values)

    def _without_run_ons(
        self, pattern: Regex, data: bytes, whole: list[Span], in_values: list[Span]
    ) -> list[Span]:
        """JSON has no spaces, so a pattern like `key=\\S+` would take all that follows the value it is in.

        Such a match gives way to the one found within the value, and what it ran over is searched again.
        """
        found_within = {begin for begin, _ in in_values}
        kept = [span for span in whole if span[0] not in found_within]
        if len(kept) == len(whole):
            return whole
        rest = bytearray(data)
        for begin, end in in_values:
            rest[begin:end] = b" " * (end - begin)
        return [*kept, *self._spans(pattern, bytes(rest))]

    def _spans(self, pattern: Regex, data: bytes) -> Iterator[Span]:
        for begin, end in pattern.spans(data):
            self._mind_the_time()
            if begin < end:
                yield begin, end

    def _mind_the_time(self) -> None:
        """The wall clock is much cheaper to read than the thread's."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + 0.001
        if time.thread_time() >= self._deadline:
            raise TooSlow


def blanked_at_once(text: str, patterns: Sequence[Regex]) -> str:
    """For progress and the log, which can't wait for a thread, and so get little text and little time."""
    if len(text) <= _LONGEST_AT_ONCE:
        with contextlib.suppress(TooSlow):
            return Blanker(patterns, len(text), _SECONDS_AT_ONCE).message(text)
    return BLANK


def _blanked(text: str, spans: list[Span]) -> str:
    if not spans:
        return text
    data, blanked, position = text.encode(errors="replace"), bytearray(), 0
    for begin, end in sorted(spans):
        if begin >= position:
            blanked += data[position:begin] + BLANK.encode()
        position = max(position, end)
    return (blanked + data[position:]).decode(errors="replace")


def _start_of_json(data: bytes) -> int | None:
    """Where the text ends in an object or an array. A failure has a few words before the tool's own."""
    if opening := _OPENING.search(data):
        with contextlib.suppress(ValueError):
            loads(data[opening.start() :])
            return opening.start()
    return None


def _with_escapes(strings: Iterator[re.Match[bytes]], data: bytes) -> Iterator[re.Match[bytes]]:
    """For a pattern with no anchor, only an escape can hide a match from the search of the whole."""
    if b"\\" in data:
        yield from (string for string in strings if b"\\" in string["text"])


def _unescaped(written: bytes) -> bytes:
    return str(json.loads(b'"%b"' % written)).encode(errors="replace") if b"\\" in written else written


def _as_written(spans: list[Span], string: re.Match[bytes]) -> list[Span]:
    """From places in a string's value to places in the JSON."""
    if not spans:
        return []
    in_value, in_json = [0], [string.start("text")]
    for piece in _PIECE_OF_A_STRING.findall(string["text"]):
        in_value.append(in_value[-1] + len(_unescaped(piece)))
        in_json.append(in_json[-1] + len(piece))

    def place(offset: int) -> int:
        at = bisect.bisect(in_value, offset) - 1
        return in_json[at] + offset - in_value[at]

    return [(place(begin), place(end)) for begin, end in spans]
