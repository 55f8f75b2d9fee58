"""The events that tell a streaming client of one output item's growth, for items that we put together."""

from collections.abc import Iterator

from gateway.apis.reading import text_of
from gateway.core.jsontext import Json

Step = tuple[str, Json]  # an event's type, and its fields besides the item's place

_GROWN = {
    "message": "content",
    "reasoning": "summary",
    "function_call": "arguments",
    "custom_tool_call": "input",
}
# For each kind of part: the name of its frame's events, of its text's events, and of its text and its index.
_PARTS = {
    "output_text": ("content_part", "output_text", "text", "content_index"),
    "refusal": ("content_part", "refusal", "refusal", "content_index"),
    "summary_text": ("reasoning_summary_part", "reasoning_summary_text", "text", "summary_index"),
}


def new_part(kind: str, text: str) -> Json:
    part = {"type": kind, _PARTS[kind][2]: text}
    return part | {"annotations": [], "logprobs": []} if kind == "output_text" else part


def part_begun(kind: str, index: int) -> Step:
    frame, _, _, index_name = _PARTS[kind]
    return f"response.{frame}.added", {index_name: index, "part": new_part(kind, "")}


def part_grown(kind: str, index: int, text: str) -> Step:
    _, name, _, index_name = _PARTS[kind]
    return f"response.{name}.delta", {index_name: index, "delta": text} | _logprobs(kind)


def part_ended(part: Json, index: int) -> list[Step]:
    frame, name, text_name, index_name = _PARTS[part["type"]]
    text = {index_name: index, text_name: part.get(text_name)} | _logprobs(part["type"])
    return [(f"response.{name}.done", text), (f"response.{frame}.done", {index_name: index, "part": part})]


def as_begun(item: Json) -> Json:
    """A finished item as its `output_item.added` event shows it: still empty, and in progress."""
    empty = {grown: item[grown][:0]} if (grown := _GROWN.get(item["type"])) else {}
    return item | empty | ({"status": "in_progress"} if "status" in item else {})


def growth_of(item: Json) -> Iterator[Step]:
    """The events that would have streamed a finished item, between its `added` and `done` events."""
    if (grown := _GROWN.get(item["type"])) is None:
        return
    if isinstance(item[grown], str):
        yield f"response.{item['type']}_{grown}.delta", {"delta": item[grown]}
        yield f"response.{item['type']}_{grown}.done", {"name": item["name"], grown: item[grown]}
        return
    for index, part in enumerate(item[grown]):
        if (kind := str(part.get("type"))) in _PARTS:
            yield part_begun(kind, index)
            yield part_grown(kind, index, text_of(part.get(_PARTS[kind][2])))
            yield from part_ended(part, index)


def _logprobs(kind: str) -> Json:
    return {"logprobs": []} if kind == "output_text" else {}
