"""An upstream's output items: checked, completed where fields are left out, and read as one message."""

import secrets
from typing import Any

from gateway.core.jsontext import Json, to_text
from gateway.core.messages import as_streamed, text_of, with_calls
from gateway.core.native import NATIVE
from gateway.upstream.reading import distinct_call_id, expect, field_of, objects_of
from gateway.wire.items import as_native, call_of, is_call, is_output

_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
_CALL_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}


def is_held_call(item: Json) -> bool:
    """Whether the item is a call that the client may see only at the end of the round, if at all."""
    return item["type"] in _CALL_TEXTS or (
        item["type"] == "tool_search_call" and item.get("execution") != "server"
    )


def checked_item(value: Any, known_id: str | None = None) -> Json:
    """The item with all that the API promises of it. `known_id` is what the client has been told it is."""
    item = dict(expect(value, dict, "an output item"))
    kind = expect(item.get("type"), str, "an item's `type`")
    item["id"] = (
        known_id or field_of(item, "id", str) or f"{_ID_PREFIXES.get(kind, 'item')}_{secrets.token_hex(16)}"
    )
    if kind == "message":
        item = {"role": "assistant", "status": "completed"} | item
        item["content"] = list(map(_checked_part, objects_of(item, "content")))
    elif kind == "reasoning":
        item["summary"] = objects_of(item, "summary")
        objects_of(item, "content")
    elif text_field := _CALL_TEXTS.get(kind):
        text = item.get(text_field)
        item["name"] = field_of(item, "name", str)
        item[text_field] = text if isinstance(text, str) else "" if text is None else to_text(text)
    return item


def texts_of(item: Json) -> Json:
    """What the item says, under the names of a Chat Completions message."""
    if item["type"] == "message":
        refusals = (part.get("refusal") for part in item["content"])
        return {"content": text_of(item["content"]), "refusal": text_of(list(refusals))}
    if item["type"] == "reasoning":
        parts = item["summary"] or item.get("content") or ()
        return {"reasoning_content": as_streamed(*(text_of([part]) for part in parts))}
    return {}


def as_message(items: list[Json], issuer: str) -> Json:
    """The items as one reply. Each call gets an id of its own, in its item too."""
    seen: set[str] = set()
    for item in filter(is_held_call, items):
        item["call_id"] = distinct_call_id(item.get("call_id"), seen)
    answered = {item["call_id"] for item in items if is_output(item)} - seen
    calls = {
        item["call_id"]: call_of(item) for item in items if is_call(item) and item["call_id"] not in answered
    }
    said = list(map(texts_of, items))
    message: Json = {"role": "assistant", "content": None}
    for field in ("content", "refusal", "reasoning_content"):
        if text := as_streamed(*(texts.get(field, "") for texts in said)):
            message[field] = text
    return with_calls(message, list(calls.values())) | {NATIVE: as_native(items) | {"issuer": issuer}}


def final_answer(items: list[Json]) -> str:
    """What the messages say that the model has marked as its answer."""
    marked = (item for item in items if item["type"] == "message" and item.get("phase") == "final_answer")
    return as_streamed(*(text_of(item["content"]) for item in marked))


def _checked_part(part: Json) -> Json:
    if part.get("type") == "output_text":
        part = {"annotations": [], "logprobs": []} | part | {"text": field_of(part, "text", str)}
    return part
