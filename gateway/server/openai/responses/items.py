"""Input items as Chat Completions messages."""

from collections.abc import Iterable
from typing import Any

from gateway.core.conversation.fingerprints import without_thinking
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages import text_of, tool_message
from gateway.server.shared.checks import objects, optional, require

# A reasoning item's opaque `encrypted_content` names the field that its text came in, since a provider
# takes reasoning back only under its own name for it.
REASONING_FIELDS = {"gateway:reasoning_content": "reasoning_content", "gateway:reasoning": "reasoning"}

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_CALLS = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}


def to_messages(items: Iterable[Json]) -> list[Json]:
    """The text, calls and reasoning of one answer are separate items, and become one message."""
    messages: list[Json] = []
    reasoning: Json = {}
    for at, item in enumerate(items):
        param = f"input[{at}]"
        kind = optional(item.get("type"), f"{param}.type", str) or "message"
        answer = messages[-1] if messages and messages[-1]["role"] == "assistant" else None
        if kind == "reasoning":
            if name := REASONING_FIELDS.get(str(item.get("encrypted_content"))):
                reasoning = {name: text_of(item.get("summary"))}
            continue
        if kind in _CALLS:
            if answer is None:
                messages.append(answer := {"role": "assistant", "content": None})
            answer.setdefault("tool_calls", []).append(_call(item, param, *_CALLS[kind]))
        elif kind.removesuffix("_output") in _CALLS:
            messages.append(_result(item, param))
        elif kind != "message":
            raise bad_request(f"{param}.type", f"is `{excerpt(kind)}`, which can't be served here")
        elif answer and item.get("role") == "assistant" and _continues(answer, item):
            answer["content"] = text_of(answer["content"]) + text_of(_message(item, param)["content"])
        else:
            messages.append(_message(item, param))
        if messages[-1]["role"] == "assistant":
            messages[-1] |= reasoning
        reasoning = {}
    return messages


def _continues(answer: Json, item: Json) -> bool:
    """pydantic-ai sends reasoning back as a message of its own, in `<think>` tags."""
    texts = (text_of(answer["content"]), text_of(item.get("content")))
    return "tool_calls" in answer or not all(map(without_thinking, texts))


def _message(item: Json, param: str) -> Json:
    if (role := _ROLES.get(require(item.get("role"), f"{param}.role", str))) is None:
        raise bad_request(f"{param}.role", f"must be one of {', '.join(_ROLES)}")
    content = require(item.get("content"), f"{param}.content", str, list)
    if isinstance(content, list):
        parts = [
            _part(part, f"{param}.content[{at}]")
            for at, part in enumerate(objects(content, f"{param}.content"))
        ]
        if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            return {"role": role, "content": text_of(parts), "refusal": "".join(refusals)}
        is_text = all(part["type"] == "text" for part in parts) and (len(parts) <= 1 or role != "user")
        content = text_of(parts) if is_text else parts  # some servers take only a string
    return {"role": role, "content": content}


def _part(part: Json, param: str) -> Json:
    match part.get("type"):
        case "input_text" | "output_text" | "text":
            return {"type": "text", "text": require(part.get("text"), f"{param}.text", str)}
        case "refusal":
            return {"type": "refusal", "refusal": require(part.get("refusal"), f"{param}.refusal", str)}
        case "input_image":
            url = require(part.get("image_url"), f"{param}.image_url", str)
            return {"type": "image_url", "image_url": {"url": url} | given(part, "detail")}
        case "input_file":
            require(part.get("file_data"), f"{param}.file_data", str)
            return {"type": "file", "file": given(part, "file_data", "filename")}
        case "input_audio":
            return part
    raise bad_request(f"{param}.type", f"is `{excerpt(str(part.get('type')))}`, which can't be served here")


def _call(item: Json, param: str, kind: str, text: str) -> Json:
    detail = {name: require(item.get(name), f"{param}.{name}", str) for name in ("name", text)}
    return {"id": require(item.get("call_id"), f"{param}.call_id", str), "type": kind, kind: detail}


def _result(item: Json, param: str) -> Json:
    output: Any = require(item.get("output"), f"{param}.output", str, list)
    if isinstance(output, list):  # a tool message holds only text
        parts = objects(output, f"{param}.output")
        output = "\n".join(
            text_of([part]) if "text" in part else "[binary data, not shown]" for part in parts
        )
    return tool_message(require(item.get("call_id"), f"{param}.call_id", str), output)


def given(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
