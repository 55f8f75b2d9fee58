"""Blanking what the `redact` patterns match in one result."""

import bisect
import contextlib
import json
import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.core.jsontext import loads
from gateway.core.policy.regexes import Regex
from gateway.core.redaction import BLANK

_SECONDS = 2.0  # of CPU
_SECONDS_AT_ONCE, _LONGEST_AT_ONCE = 0.02, 16_384
_DEEPEST = 4  # strings within strings
_OPENING = re.compile(rb"[{\[]")
_UP_TO_A_CLOSING_QUOTE = rb'(?<!\\)"((?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+)'
_STRING = re.compile(_UP_TO_A_CLOSING_QUOTE + rb'"(\s*:)?')  # with a colon, it is a key
_BETWEEN_QUOTES = re.compile(_UP_TO_A_CLOSING_QUOTE + rb'(?=")')  # in prose, any quote may open a string
_PIECE_OF_A_STRING = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u....|\\.|[^\\]+")
_LEAD_IN = re.compile(rb'(?m)^([^\n:"]*:) ')


class _Match(NamedTuple):
    begin: int
    end: int
    pattern: Regex | None = None  # None: there was no time to search here


class Blanker:
    """Every search sees the text as it came, so one match can't hide part of another.

    Once its time is spent it blanks all that it has not searched, so no pattern is ever skipped.
    """

    def __init__(self, patterns: Sequence[Regex], seconds: float = _SECONDS) -> None:
        self._patterns = patterns
        self._deadline = time.thread_time() + seconds

    def text(self, text: str) -> str:
        return _blanked(text, self._search(text.encode(errors="replace")))

    def message(self, text: str) -> str:
        """A failure or a traceback, where the tool's own first line follows a lead-in like `ValueError: `."""
        matches = self._search(data := text.encode(errors="replace"))
        if starts := {lead_in.end() for lead_in in _LEAD_IN.finditer(data)}:
            on_new_lines = self._as_it_stands(_LEAD_IN.sub(rb"\1\n", data))
            matches += (match for match in on_new_lines if match.begin in starts or match.pattern is None)
        return _blanked(text, matches)

    def _search(self, data: bytes, depth: int = 0) -> list[_Match]:
        """The whole is searched, which takes in keys, and so is each quoted string, without its escapes."""
        whole = self._as_it_stands(data)
        if b'"' not in data or depth == _DEEPEST:
            return whole
        start = _start_of_json(data)
        within: list[_Match] = []
        for string in _BETWEEN_QUOTES.finditer(data) if start is None else _STRING.finditer(data, start):
            if self._is_late:
                return [*whole, *within, _Match(string.start(), len(data))]
            within += _as_written(self._search(_unescaped(string[1]), depth + 1), string)
        if start is None or not whole or self._is_late:
            return whole + within
        values = [string.span(1) for string in _STRING.finditer(data, start) if not string[2]]
        for pattern in {match.pattern for match in whole if match.pattern}:
            known = {match.begin for match in within if match.pattern is pattern}
            within += self._kept_to_their_values(pattern, data, values, known)
        return within

    def _kept_to_their_values(
        self, pattern: Regex, data: bytes, values: list[tuple[int, int]], known: set[int]
    ) -> Iterator[_Match]:
        """JSON has no spaces, so a pattern like `key=\\S+` would take all that follows the string it is in.

        `known` has the places at which a match was found already, within a string.
        """
        position = 0
        while position < len(data) and (match := next(self._matches(pattern, data, position), None)):
            at = bisect.bisect(values, (match.begin, len(data))) - 1
            if match.pattern and at >= 0 and match.begin < (closing := values[at][1]):
                if match.begin in known:
                    position = min(match.end, closing)
                    continue
                if match.end > closing and pattern.begins(data[match.begin : closing + 1]):
                    match = match._replace(end=closing)
            yield match
            position = match.end

    def _as_it_stands(self, data: bytes) -> list[_Match]:
        return [match for pattern in self._patterns for match in self._matches(pattern, data)]

    def _matches(self, pattern: Regex, data: bytes, position: int = 0) -> Iterator[_Match]:
        spans = pattern.spans(data, position)
        while not self._is_late:
            if (span := next(spans, None)) is None:
                return
            begin, position = span
            if begin < position:
                yield _Match(begin, position, pattern)
        yield _Match(position, len(data))

    @property
    def _is_late(self) -> bool:
        return time.thread_time() >= self._deadline


def blanked_at_once(text: str, patterns: Sequence[Regex]) -> str:
    """For progress and the log, which can't wait for a thread, and so get little text and little time."""
    return Blanker(patterns, _SECONDS_AT_ONCE).message(text) if len(text) <= _LONGEST_AT_ONCE else BLANK


def _blanked(text: str, matches: list[_Match]) -> str:
    if not matches:
        return text
    data, pieces, position = text.encode(errors="replace"), list[bytes](), 0
    for begin, end in sorted(match[:2] for match in matches):
        if begin >= position:
            pieces += data[position:begin], BLANK.encode()
        position = max(position, end)
    return b"".join([*pieces, data[position:]]).decode(errors="replace")


def _start_of_json(data: bytes) -> int | None:
    """Where the text ends in an object or an array. A failure has a few words before the tool's own."""
    if opening := _OPENING.search(data):
        with contextlib.suppress(ValueError):
            loads(data[opening.start() :])
            return opening.start()
    return None


def _unescaped(written: bytes) -> bytes:
    return str(json.loads(b'"%b"' % written)).encode(errors="replace") if b"\\" in written else written


def _as_written(matches: list[_Match], string: re.Match[bytes]) -> list[_Match]:
    """From places in a string's value to places in the JSON."""
    if not matches:
        return []
    in_value, in_json = [0], [string.start(1)]
    for piece in _PIECE_OF_A_STRING.findall(string[1]):
        in_value.append(in_value[-1] + len(_unescaped(piece)))
        in_json.append(in_json[-1] + len(piece))

    def place(offset: int) -> int:
        at = bisect.bisect(in_value, offset) - 1
        return in_json[at] + offset - in_value[at]

    return [_Match(place(begin), place(end), pattern) for begin, end, pattern in matches]
