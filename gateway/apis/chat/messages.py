"""One message of Chat Completions as typed parts, and back."""

from typing import Any

from gateway.apis.options import detail_of, name_of
from gateway.apis.reading import text_of
from gateway.core.jsontext import Json, given
from gateway.core.messages.message import (
    ASSISTANT,
    TOOL,
    Content,
    File,
    Image,
    Message,
    Opaque,
    Part,
    Raw,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
)

CHAT = "chat"
REASONING_NAMES = ("reasoning_content", "reasoning")  # providers differ

_READ_AS_PARTS = frozenset({"role", "content", "tool_calls", "tool_call_id"})
_KEPT_BY_CLIENTS = frozenset({"annotations", "audio", "function_call"})
_ARGUMENTS_IN = {"function": "arguments", "custom": "input"}


def read_sent(message: Json) -> Message:
    """A message that a client sent."""
    role, content = message["role"], message.get("content")
    if len(message) == 2 and type(content) is str:  # as nearly all of a long history are
        return Message(role, [Text(content)], Raw(CHAT, message))
    parts, fields = _split(message)
    return Message(role, parts, Raw(CHAT, message, fields or None))


def read_reply(message: Json) -> Message:
    """A model's message. Any field of it that we don't know may be a signature, which clients drop."""
    parts, fields = _split(message)
    if not fields:
        return Message(ASSISTANT, parts)
    private = {name: value for name, value in fields.items() if value and name not in _KEPT_BY_CLIENTS}
    kept = {name: value for name, value in fields.items() if name not in private}
    return Message(ASSISTANT, parts, Raw(CHAT, fields=kept or None, private_fields=private or None))


def write(message: Message, *, for_client: bool = False) -> Json:
    """Reasoning from another API is shown to a client. An upstream would refuse it, and doesn't get it."""
    raw, written = message.raw, dict[str, Any](role=message.role)
    if raw is not None and raw.api == CHAT:
        if raw.verbatim is not None:
            return raw.verbatim
        written |= (raw.fields or {}) | (raw.private_fields or {})
    if (result := message.result) is not None:
        return written | {"tool_call_id": result.call_id, "content": result.text}

    content: list[Content] = []
    for part in message.parts:
        match part:
            case ToolCall():
                written.setdefault("tool_calls", []).append(write_call(part))
            case Refusal():
                written["refusal"] = part.text
            case Reasoning() if part.label or for_client:
                written[part.label or REASONING_NAMES[0]] = part.text
            case Text() | Image() | File() | Opaque():
                content.append(part)
    written["content"] = _write_content(content)
    return written


def write_call(call: ToolCall) -> Json:
    extras = call.extras or {}
    written = {"id": call.id, "type": call.kind} | extras
    if call.kind in _ARGUMENTS_IN:
        written[call.kind] = {"name": call.name, _ARGUMENTS_IN[call.kind]: call.arguments} | extras.get(
            call.kind, {}
        )
    return written


def write_part(part: Content) -> Any:
    match part:
        case Text():
            return {"type": "text", "text": part.text} | (part.extras or {})
        case Image(raw=None):
            return {"type": "image_url", "image_url": given({"url": part.url, "detail": part.detail})}
        case File(raw=None):
            return {"type": "file", "file": given({"file_data": part.data, "filename": part.name})}
    return part.raw


def arguments_of(call: Json) -> str:
    detail = detail_of(call)
    text = detail.get("arguments", detail.get("input"))
    return text if isinstance(text, str) else ""


def _split(message: Json) -> tuple[list[Part], Json]:
    """A message's parts, and the fields that no part stands for."""
    fields = {name: value for name, value in message.items() if name not in _READ_AS_PARTS}
    content = message.get("content")
    if message["role"] == TOOL:
        pieces = _read_content(content) if isinstance(content, list) else None
        return [ToolResult(message["tool_call_id"], text_of(content), pieces)], fields

    parts: list[Part] = [
        Reasoning(fields.pop(name), name) for name in REASONING_NAMES if _is_text(fields.get(name))
    ]
    parts += map(_as_refusal_if_it_is, _read_content(content))
    if _is_text(fields.get("refusal")):
        parts.append(Refusal(fields.pop("refusal")))
    parts += map(_read_call, message.get("tool_calls") or ())
    return parts, fields


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _read_content(content: Any) -> list[Content]:
    pieces = content if isinstance(content, list) else [content]
    return [
        Text(one) if isinstance(one, str) else _read_part(one)
        for one in pieces
        if isinstance(one, str | dict)
    ]


def _read_part(part: Json) -> Content:
    kind = part.get("type")
    if "text" in part:
        extras = {
            name: value
            for name, value in part.items()
            if name != "text" and (name, value) != ("type", "text")
        }
        return Text(text_of([part]), extras or None)
    if kind == "image_url":
        image = detail_of(part) or {"url": part.get("image_url")}
        if isinstance(image.get("url"), str):
            return Image(image["url"], _text_in(image, "detail"), raw=part)
    if kind == "file":
        file = detail_of(part)
        return File(
            _text_in(file, "file_data"), _text_in(file, "filename"), _text_in(file, "file_id"), raw=part
        )
    return Opaque(str(kind), part)


def _text_in(holder: Json, name: str) -> str | None:
    return holder[name] if isinstance(holder.get(name), str) else None


def _as_refusal_if_it_is(part: Content) -> Part:
    if isinstance(part, Opaque) and part.kind == "refusal":
        return Refusal(text_of(part.raw.get("refusal")))
    return part


def _read_call(call: Json) -> ToolCall:
    kind = "function" if "function" in call else str(call.get("type"))
    extras = {name: value for name, value in call.items() if name not in ("id", "type", *_ARGUMENTS_IN)}
    if kind in _ARGUMENTS_IN:
        inner = {
            name: value
            for name, value in detail_of(call).items()
            if name not in ("name", _ARGUMENTS_IN[kind])
        }
        extras |= {kind: inner} if inner else {}
    return ToolCall(call.get("id") or "", name_of(call), arguments_of(call), kind, extras or None)


def _write_content(parts: list[Content]) -> str | list[Any] | None:
    """One text goes as a string, since some servers take nothing else."""
    if not parts:
        return None
    first = parts[0]
    if len(parts) == 1 and isinstance(first, Text) and not first.extras:
        return first.text
    return list(map(write_part, parts))
