"""Messages as they are spelled for hashing.

The hashes are stored, so this spelling is part of the store's format and must never change: every
conversation would become unknown. It is the shape in which the first release held its messages.
"""

from collections.abc import Iterator
from typing import Any

from gateway.core.jsontext import Json, dumps, given, parser
from gateway.core.messages.message import (
    ASSISTANT,
    NOBODY,
    Content,
    File,
    Image,
    Message,
    Opaque,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
)

_parse_as_javascript = parser(parse_int=float)
_ARGUMENTS_IN = {"function": "arguments", "custom": "input"}


def in_full(message: Message) -> Json:
    """All that a message says, for telling one request from another."""
    if message.raw is not None and message.raw.verbatim is not None:
        return message.raw.verbatim
    if (result := message.result) is not None:
        return {"role": message.role, "tool_call_id": result.call_id, "content": result.text}
    spelled: Json = {"role": message.role, "content": _content(message)}
    for part in message.parts:
        if isinstance(part, ToolCall):
            spelled.setdefault("tool_calls", []).append(_call(part))
        elif isinstance(part, Reasoning):
            spelled[part.label] = part.text
        elif isinstance(part, Refusal):
            spelled |= {"refusal": part.text, "content": message.text}
    return spelled


def beside_text(message: Message) -> bytes:
    """What a message has besides its text, in a form that no client's way of keeping it changes."""
    result = message.result
    attachments = [] if message.role == ASSISTANT else list(_attachments(message))
    calls = [[call.id or None, call.name, _value_of(call.arguments)] for call in message.calls]
    rest = [attachments, calls, result and result.call_id]
    return dumps(rest, sort=True) if any(rest) else b""


def _attachments(message: Message) -> Iterator[Any]:
    if (result := message.result) is not None:  # one that came as items is known by its text alone
        yield from (
            _without_nulls(part.raw) for part in result.parts or () if not isinstance(part, Text) and part.raw
        )
    else:
        yield from (
            _without_nulls(_part(part)) for part in message.parts if isinstance(part, Image | File | Opaque)
        )


def _content(message: Message) -> Any:
    parts = [part for part in message.parts if isinstance(part, Text | Image | File | Opaque)]
    if message.role == NOBODY:
        return _part(parts[0])
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return list(map(_part, parts)) or None


def _part(part: Content) -> Any:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image(raw=None):
            return {"type": "image_url", "image_url": given({"url": part.url, "detail": part.detail})}
        case File(raw=None):
            return {"type": "file", "file": given({"file_data": part.data, "filename": part.name})}
    return part.raw


def _call(call: ToolCall) -> Json:
    if call.kind not in _ARGUMENTS_IN:
        return {"id": call.id, "type": call.kind} | (call.extras or {})
    return {
        "id": call.id,
        "type": call.kind,
        call.kind: {"name": call.name, _ARGUMENTS_IN[call.kind]: call.arguments},
    }


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_nulls(item)
        for key, item in value.items()
        if item is not None and key != "cache_control"
    }


def _value_of(arguments: str) -> Any:
    """Numbers as JavaScript holds them, since it writes `1.0` as `1` and rounds long integers."""
    try:
        return _parse_as_javascript(arguments.strip() or "{}")
    except ValueError:
        return arguments
