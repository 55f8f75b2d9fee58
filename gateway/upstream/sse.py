"""Server-sent events from bytes, however the reads fall."""

import re

from gateway.apis.reading import BrokenReply

MAX_EVENT_BYTES = 16 * 1024 * 1024
_ONE_NAMED_EVENT = re.compile(rb"event: (?!error\n)[\w.]+\ndata: (\{[^\r\n]*\})\n\n")


class EventParser:
    """Lines are split as bytes, so that U+2028 and characters cut between reads stay whole."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data = bytearray()
        self._has_data = False
        self._is_error = False
        self._after_cr = False
        self._is_clear = True  # nothing is left over from earlier pieces

    def feed(self, piece: bytes) -> list[bytes]:
        """The data of each event that this piece completes. An oversized event is a BrokenReply."""
        is_one_event = piece[:7] == b"data: {" and piece[-3:] == b"}\n\n" and piece.find(10) == len(piece) - 2
        if is_one_event and self._is_clear and 13 not in piece:  # as nearly every piece is
            return [piece[6:-2]]
        if self._is_clear and (named := _ONE_NAMED_EVENT.fullmatch(piece)):
            return [named[1]]
        if self._after_cr and piece:
            piece, self._after_cr = piece.removeprefix(b"\n"), False
        if not piece:
            return []
        lines = piece.splitlines()
        self._after_cr = piece[-1] == 13
        rest = b"" if piece[-1] in b"\r\n" else lines.pop()
        if self._partial and lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        events = [event for line in lines if (event := self._take(line))]
        if len(self._partial) + len(self._data) > MAX_EVENT_BYTES:
            raise BrokenReply(f"one event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        self._is_clear = not (self._partial or self._has_data or self._is_error or self._after_cr)
        return events

    def finish(self) -> list[bytes]:
        """The last event, where a server has left out the blank line after it."""
        return self.feed(b"\n\n\n")

    def _take(self, line: bytes) -> bytes | None:
        if not line:
            data, is_error = bytes(self._data).strip(), self._is_error
            self._data.clear()
            self._has_data = self._is_error = False
            return b'{"error":%b}' % data if is_error and data else data
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if name == b"data":
            self._data += (b"\n" if self._has_data else b"") + value.removeprefix(b" ")
            self._has_data = True
        elif name == b"event":
            self._is_error = value.strip() == b"error"
        return None
