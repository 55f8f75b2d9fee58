"""Server-sent events, as the gateway writes them."""

from typing import Any

from gateway.core.jsontext import dumps

DONE = b"data: [DONE]\n\n"
KEEP_ALIVE = b": keep-alive\n\n"

_LINE_SEPARATORS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def frame(value: Any) -> bytes:
    """One event whose data is this value."""
    return b"data: %b\n\n" % escaped(value)


def escaped(value: Any) -> bytes:
    """JSON with no character in it that any client's line reader would take for the end of a line."""
    data = dumps(value)
    if not data.isascii():
        for separator, escape in _LINE_SEPARATORS:
            data = data.replace(separator, escape)
    return data
