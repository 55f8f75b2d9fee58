"""Keeps the numbers in an MCP message from changing on their way through the SDK.

The SDK reads every decimal as a float, which rounds a long one. And Python's servers write `NaN` and
`Infinity`, which are not JSON, so a strict reader would drop the answer and leave its call to time out.
"""

import re

from gateway.core.jsontext import dumps, float_or_fragment, may_not_fit_a_float, parser, to_text

STRUCTURED_TEXT = "tool-gateway/structuredText"  # in a result's `_meta`: its structuredContent as JSON text

_parse = parser(parse_float=float_or_fragment, parse_constant=str)


def protected(message: bytes) -> bytes:
    """The message with NaN and Infinity as strings, and with an exact copy of any structuredContent."""
    if not (b"NaN" in message or b"Infinity" in message or may_not_fit_a_float(message)):
        return message
    try:
        parsed = _parse(message.decode(errors="replace"))
    except ValueError:
        return message
    result = parsed.get("result") if isinstance(parsed, dict) else None
    if isinstance(result, dict) and result.get("structuredContent") is not None:
        result["_meta"] = {STRUCTURED_TEXT: to_text(result["structuredContent"])}
    return dumps(parsed)


def protected_events(lines: bytes) -> bytes:
    """The same for whole lines of an event stream."""
    return _DATA_LINE.sub(lambda line: line[1] + protected(line[2]), lines)


_DATA_LINE = re.compile(rb"(?m)^(data: ?)(\{[^\r\n]*)")
