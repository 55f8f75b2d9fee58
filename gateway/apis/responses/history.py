"""A client's input items as messages. Each message keeps the items that it was made from."""

from collections.abc import Iterable
from typing import Any

from gateway.apis.checks import objects, optional, require
from gateway.apis.reading import text_of
from gateway.apis.responses.items import (
    REASONING_FIELDS,
    call_of,
    is_call,
    is_output,
    raw_of,
    reasoning_digest,
)
from gateway.core.digests import digest
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.memory.fingerprints import without_thinking
from gateway.core.messages.message import (
    ASSISTANT,
    NOBODY,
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

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_CALL_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}
_FROM_THE_CLIENT = ("message", "mcp_approval_response")
_INLINE_FIELDS = {"input_image": "image_url", "input_file": "file_data"}
_NOT_SHOWN = "[binary data, not shown]"
_PORTABLE_CALLS = (*_CALL_TEXTS, "tool_search_call")


def to_messages(items: Iterable[Json]) -> list[Message]:
    """Convert input items to messages.

    The text, calls and reasoning of one answer are separate items, and together become one message.
    """
    messages: list[Message] = []
    answer: list[tuple[str, Json]] = []  # each with its place in the request
    for at, item in enumerate(items):
        param = f"input[{at}]"
        kind = optional(item.get("type"), f"{param}.type", str) or "message"
        if (
            _is_said(kind, item)
            or kind == "reasoning"
            or _is_other_output(kind, item, has_begun=bool(answer))
        ):
            answer.append((param, item))
            continue
        messages += _answer(answer)
        answer = []
        if kind == "message":
            messages.append(_message(item, param))
        elif kind.removesuffix("_output") in _CALL_TEXTS or is_output(item):
            messages.append(_result(item, param))
        else:
            messages.append(_lone_item(item, param))
    return messages + _answer(answer)


def _is_said(kind: str, item: Json) -> bool:
    """Whether an item is an assistant's message or one of its tool calls."""
    return kind in _CALL_TEXTS or is_call(item) or (kind == "message" and item.get("role") == "assistant")


def _is_other_output(kind: str, item: Json, *, has_begun: bool) -> bool:
    """Whether an item of a kind that we don't translate is part of the model's answer.

    A hosted tool's call always is. Another item is only if it has an id and an answer `has_begun`, because
    before that it may be the client's own.
    """
    if (
        kind in _FROM_THE_CLIENT
        or kind.removesuffix("_output") in _CALL_TEXTS
        or is_output(item)
        or "role" in item
    ):
        return False
    return kind.endswith("_call") or (has_begun and "id" in item)  # a hosted tool's call may have lost its id


def _answer(items: list[tuple[str, Json]]) -> list[Message]:
    """The items of one answer as one message. If none of them says anything, each stands by itself."""
    if not any(_is_said(item.get("type") or "message", item) for _, item in items):
        return [_lone_item(item, param) for param, item in items if item["type"] != "reasoning"]
    raw = raw_of([item for _, item in items])
    said: list[Message] = []
    others: list[Part] = []
    for param, item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            said.append(_message(item, param))
        elif _is_said(kind, item):
            others.append(_call(item, param))
        elif kind == "reasoning" and (label := REASONING_FIELDS.get(str(item.get("encrypted_content")))):
            others.append(Reasoning(text_of(item.get("summary")), label))
        if (is_call(item) and kind not in _PORTABLE_CALLS) or (
            kind != "reasoning" and reasoning_digest(item)
        ):
            raw.obstacle = _obstacle(item, param)
    answer = Message(ASSISTANT, [*(part for message in said for part in message.parts), *others], raw)
    return [answer.with_text(_joined(message.text for message in said)) if said else answer]


def _joined(texts: Iterable[str]) -> str:
    """Join the texts of one answer's messages, with blank lines between them.

    pydantic-ai sends reasoning back as a message of its own, in `<think>` tags. That adds no blank line.
    """
    pieces, has_spoken = [], False
    for text in texts:
        speaks = bool(without_thinking(text))
        pieces.append("\n\n" + text if speaks and has_spoken else text)
        has_spoken |= speaks
    return "".join(pieces)


def _message(item: Json, param: str) -> Message:
    if (role := _ROLES.get(require(item.get("role"), f"{param}.role", str))) is None:
        raise bad_request(f"{param}.role", f"must be one of {', '.join(_ROLES)}")
    content, raw = require(item.get("content"), f"{param}.content", str, list), raw_of([item])
    if isinstance(content, str):
        return Message(role, [Text(content)], raw)
    return Message(role, _parts(content, f"{param}.content", raw) or [Text("")], raw)


def _parts(content: list[Any], param: str, raw: Raw) -> list[Part]:
    """Convert a message's content to typed parts.

    A part that other APIs have no counterpart for is kept as an `Opaque`. It is also noted in `raw.obstacle`,
    as the reason why only a Responses upstream can be sent this message.
    """
    parts: list[Part] = []
    for at, part in enumerate(objects(content, param)):
        typed = _part(part, f"{param}[{at}]")
        parts.append(typed or Opaque(str(part.get("type")), part))
        if typed is not None:
            continue
        if inline := _INLINE_FIELDS.get(str(part.get("type"))):
            raw.obstacle = f"{param}[{at}].{inline}", "is required, unless the upstream speaks Responses"
        else:
            raw.obstacle = _obstacle(part, f"{param}[{at}]")
    return parts


def _part(part: Json, param: str) -> Content | Refusal | None:
    def text_in(name: str) -> str | None:
        return part[name] if isinstance(part.get(name), str) else None

    match part.get("type"):
        case "input_text" | "output_text" | "text":
            return Text(require(part.get("text"), f"{param}.text", str))
        case "refusal":
            return Refusal(require(part.get("refusal"), f"{param}.refusal", str))
        case "input_image" if optional(part.get("image_url"), f"{param}.image_url", str):
            return Image(part["image_url"], text_in("detail"))
        case "input_file" if optional(part.get("file_data"), f"{param}.file_data", str):
            return File(part["file_data"], text_in("filename"))
        case "input_audio":
            return Opaque("input_audio", part)  # Chat Completions has the very same part
    return None


def _call(item: Json, param: str) -> ToolCall:
    if text_field := _CALL_TEXTS.get(item["type"]):
        for name in ("name", text_field, "call_id"):
            require(item.get(name), f"{param}.{name}", str)
    return call_of(item)


def _result(item: Json, param: str) -> Message:
    call_id, raw = require(item.get("call_id"), f"{param}.call_id", str), raw_of([item])
    if item["type"] == "tool_search_output":
        names = [text_of(tool.get("name")) for tool in objects(item.get("tools"), f"{param}.tools")]
        result = ToolResult(
            call_id, f"Now among your tools: {', '.join(names)}." if names else "No tool matches."
        )
    elif item["type"].removesuffix("_output") not in _CALL_TEXTS:
        result, raw.obstacle = ToolResult(call_id, digest(item)), _obstacle(item, param)
    elif isinstance(output := require(item.get("output"), f"{param}.output", str, list), str):
        result = ToolResult(call_id, output)
    else:
        parts = [_result_part(part, f"{param}.output") for part in objects(output, f"{param}.output")]
        text = "\n".join(part.text if isinstance(part, Text) else _NOT_SHOWN for part in parts)
        result = ToolResult(call_id, text, parts if any(isinstance(part, Image) for part in parts) else None)
    return Message(TOOL, [result], raw)


def _result_part(part: Json, param: str) -> Content:
    if part.get("type") == "input_image" and isinstance(image := _part(part, param), Image):
        return image
    return Text(text_of([part]) if "text" in part else _NOT_SHOWN)


def _lone_item(item: Json, param: str) -> Message:
    """A message with no speaker, for an item that is not a message, a result or part of an answer.

    Its one part holds a digest of the item, which serves only to tell it from other such items.
    """
    raw = raw_of([item])
    if item["type"] != "additional_tools":
        raw.obstacle = _obstacle(item, param)
    return Message(NOBODY, [Opaque(item["type"], reasoning_digest(item) or digest(item))], raw)


def _obstacle(item: Json, param: str) -> tuple[str, str]:
    kind = excerpt(str(item.get("type")))
    return f"{param}.type", f"is `{kind}`, which only a Responses upstream can be sent"
