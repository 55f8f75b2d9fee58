"""An upstream's output items: checked, completed where fields are left out, and read as one message."""

import secrets
from typing import Any

from msgspec.structs import replace

from gateway.apis.reading import Said, distinct_call_id, expect, field_of, objects_of, text_of
from gateway.apis.responses.items import call_of, is_call, is_output, raw_of
from gateway.core.jsontext import Json, to_text
from gateway.core.messages.message import ASSISTANT, Message, Part, Reasoning, Refusal, Text, paragraphs

_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
_CALL_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}


def is_held_call(item: Json) -> bool:
    """Whether the item is a call that the client may see only at the end of the round, if at all."""
    return item["type"] in _CALL_TEXTS or (
        item["type"] == "tool_search_call" and item.get("execution") != "server"
    )


def checked_item(value: Any, known_id: str | None = None) -> Json:
    """A copy of an output item, checked, and with the required fields that the upstream left out.

    `known_id` is the id that the client has already been given for the item. It replaces the item's own.
    """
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


def texts_of(item: Json) -> dict[Said, str]:
    """What the item says, by kind."""
    if item["type"] == "message":
        refusals = (part.get("refusal") for part in item["content"])
        return {"text": text_of(item["content"]), "refusal": text_of(list(refusals))}
    if item["type"] == "reasoning":
        parts = item["summary"] or item.get("content") or ()
        return {"reasoning": paragraphs(*(text_of([part]) for part in parts))}
    return {}


def as_message(items: list[Json], issuer: str) -> Message:
    """The items as one reply. Each call gets an id of its own, in its item too."""
    seen: set[str] = set()
    for item in filter(is_held_call, items):
        item["call_id"] = distinct_call_id(item.get("call_id"), seen)
    answered = {item["call_id"] for item in items if is_output(item)} - seen
    calls = {
        item["call_id"]: call_of(item) for item in items if is_call(item) and item["call_id"] not in answered
    }
    said = list(map(texts_of, items))

    def joined(kind: Said) -> str:
        return paragraphs(*(texts.get(kind, "") for texts in said))

    spoken = (Reasoning(joined("reasoning")), Text(joined("text")), Refusal(joined("refusal")))
    parts: list[Part] = [*(part for part in spoken if part.text), *calls.values()]
    return Message(ASSISTANT, parts, replace(raw_of(items), issuer=issuer))


def final_answer(items: list[Json]) -> str:
    """The text of the messages whose `phase` the model has marked as `final_answer`."""
    marked = (item for item in items if item["type"] == "message" and item.get("phase") == "final_answer")
    return paragraphs(*(text_of(item["content"]) for item in marked))


def _checked_part(part: Json) -> Json:
    if part.get("type") == "output_text":
        part = {"annotations": [], "logprobs": []} | part | {"text": field_of(part, "text", str)}
    return part
