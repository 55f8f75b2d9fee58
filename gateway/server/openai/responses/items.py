"""Input items as Chat Completions messages. Each message keeps the items that it was made from."""

from collections.abc import Iterable
from typing import Any

from gateway.core.conversation.fingerprints import without_thinking
from gateway.core.digests import digest
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages import text_of, tool_message
from gateway.core.native import ITEM_ROLE, NATIVE, without_native
from gateway.server.shared.checks import objects, optional, require
from gateway.wire.items import REASONING_FIELDS, as_native, call_of, is_call, is_output, seal_of

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_CALL_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}
_FROM_THE_CLIENT = ("message", "mcp_approval_response")
_NOT_SHOWN = "[binary data, not shown]"
_PORTABLE_CALLS = (*_CALL_TEXTS, "tool_search_call")


def to_messages(items: Iterable[Json]) -> list[Json]:
    """The text, calls and reasoning of one answer are separate items, and become one message."""
    messages: list[Json] = []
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
    return kind in _CALL_TEXTS or is_call(item) or (kind == "message" and item.get("role") == "assistant")


def _is_other_output(kind: str, item: Json, *, has_begun: bool) -> bool:
    """Whether an item that we don't translate is part of an answer. Before one, it may be the client's."""
    if (
        kind in _FROM_THE_CLIENT
        or kind.removesuffix("_output") in _CALL_TEXTS
        or is_output(item)
        or "role" in item
    ):
        return False
    return kind.endswith("_call") or (has_begun and "id" in item)  # a hosted tool's call may have lost its id


def _answer(items: list[tuple[str, Json]]) -> list[Json]:
    if not any(_is_said(item.get("type") or "message", item) for _, item in items):
        return [_lone_item(item, param) for param, item in items if item["type"] != "reasoning"]
    native = as_native([item for _, item in items])
    answer: Json = {"role": "assistant", "content": None}
    contents = []
    for param, item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            answer |= without_native(_message(item, param))
            contents.append(answer["content"])
        elif _is_said(kind, item):
            answer.setdefault("tool_calls", []).append(_call(item, param))
        elif kind == "reasoning" and (name := REASONING_FIELDS.get(str(item.get("encrypted_content")))):
            answer[name] = text_of(item.get("summary"))
        if (is_call(item) and kind not in _PORTABLE_CALLS) or (kind != "reasoning" and seal_of(item)):
            native["obstacle"] = _obstacle(item, param)
    if len(contents) > 1:
        answer["content"] = _joined(map(text_of, contents))
    return [answer | {NATIVE: native}]


def _joined(texts: Iterable[str]) -> str:
    """pydantic-ai sends reasoning back as a message of its own, in `<think>` tags: that gets no gap."""
    pieces, has_spoken = [], False
    for text in texts:
        speaks = bool(without_thinking(text))
        pieces.append("\n\n" + text if speaks and has_spoken else text)
        has_spoken |= speaks
    return "".join(pieces)


def _message(item: Json, param: str) -> Json:
    if (role := _ROLES.get(require(item.get("role"), f"{param}.role", str))) is None:
        raise bad_request(f"{param}.role", f"must be one of {', '.join(_ROLES)}")
    content, native = require(item.get("content"), f"{param}.content", str, list), as_native([item])
    if isinstance(content, list):
        parts = _parts(content, f"{param}.content", native)
        if refusals := [part["refusal"] for part in parts if part.get("type") == "refusal"]:
            return {"role": role, "content": text_of(parts), "refusal": "".join(refusals), NATIVE: native}
        is_text = all(part.get("type") == "text" for part in parts) and (
            len(parts) <= 1 or role == "assistant"
        )
        content = text_of(parts) if is_text else parts  # some servers take only a string
    return {"role": role, "content": content, NATIVE: native}


def _parts(content: list[Any], param: str, native: Json) -> list[Json]:
    """A part that has no counterpart stays as it is, and is noted in `native` as an obstacle."""
    parts = []
    for at, part in enumerate(objects(content, param)):
        if (translated := _part(part, f"{param}[{at}]")) is None:
            inline = {"input_image": "image_url", "input_file": "file_data"}.get(str(part.get("type")))
            native["obstacle"] = (
                [f"{param}[{at}].{inline}", "is required, unless the upstream speaks Responses"]
                if inline
                else _obstacle(part, f"{param}[{at}]")
            )
        parts.append(translated or part)
    return parts


def _part(part: Json, param: str) -> Json | None:
    match part.get("type"):
        case "input_text" | "output_text" | "text":
            return {"type": "text", "text": require(part.get("text"), f"{param}.text", str)}
        case "refusal":
            return {"type": "refusal", "refusal": require(part.get("refusal"), f"{param}.refusal", str)}
        case "input_image" if optional(part.get("image_url"), f"{param}.image_url", str):
            return {"type": "image_url", "image_url": {"url": part["image_url"]} | given(part, "detail")}
        case "input_file" if optional(part.get("file_data"), f"{param}.file_data", str):
            return {"type": "file", "file": given(part, "file_data", "filename")}
        case "input_audio":
            return part
    return None


def _call(item: Json, param: str) -> Json:
    if text_field := _CALL_TEXTS.get(item["type"]):
        for name in ("name", text_field, "call_id"):
            require(item.get(name), f"{param}.{name}", str)
    return call_of(item)


def _result(item: Json, param: str) -> Json:
    call_id, native = require(item.get("call_id"), f"{param}.call_id", str), as_native([item])
    if item["type"] == "tool_search_output":
        names = [text_of(tool.get("name")) for tool in objects(item.get("tools"), f"{param}.tools")]
        output = f"Now among your tools: {', '.join(names)}." if names else "No tool matches."
    elif item["type"].removesuffix("_output") not in _CALL_TEXTS:
        output, native["obstacle"] = digest(item), _obstacle(item, param)
    elif isinstance(output := require(item.get("output"), f"{param}.output", str, list), list):
        parts = [_result_part(part, f"{param}.output") for part in objects(output, f"{param}.output")]
        output = "\n".join(part.get("text", _NOT_SHOWN) for part in parts)
        if any(part["type"] == "image_url" for part in parts):
            native["content"] = parts
    return tool_message(call_id, output) | {NATIVE: native}


def _result_part(part: Json, param: str) -> Json:
    if part.get("type") == "input_image" and (image := _part(part, param)):
        return image
    return {"type": "text", "text": text_of([part]) if "text" in part else _NOT_SHOWN}


def _lone_item(item: Json, param: str) -> Json:
    """Its content is only for telling it from another."""
    native = as_native([item])
    if item["type"] != "additional_tools":
        native["obstacle"] = _obstacle(item, param)
    return {"role": ITEM_ROLE, "content": seal_of(item) or digest(item), NATIVE: native}


def _obstacle(item: Json, param: str) -> list[str]:
    return [
        f"{param}.type",
        f"is `{excerpt(str(item.get('type')))}`, which only a Responses upstream can be sent",
    ]
