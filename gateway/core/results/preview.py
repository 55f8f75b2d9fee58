"""What the model is shown in place of a long result: enough to plan with, and plainly not the whole."""

import contextlib
import itertools
from functools import partial
from typing import Any

from gateway.core.jsontext import loads, to_text
from gateway.core.results.python_literals import as_json, is_printed_as_python

MAX_PREVIEW_CHARS = 4000
# How many keys of an object, items of an array and characters of a string are shown, and how deep. The first
# of these that fits is used.
_DETAILS = ((60, 3, 200, 6), (40, 2, 80, 5), (30, 1, 40, 4), (20, 1, 20, 2), (10, 0, 20, 1))


def preview(result_id: str, text: str, room: int) -> str:
    """At most `room` characters, unless that is too few for the opening, which has the id."""
    value = container_in(text)
    size = f"{len(text):,} characters"
    if not value and (lines := text.count("\n") + 1) > 1:
        size += f" in {lines:,} lines"
    opening = (
        f"[This is only a part of the result, which has {size}. It is kept whole under the id {result_id}; "
        "use read_result for the rest.]\n"
    )
    room = min(room, MAX_PREVIEW_CHARS) - len(opening)
    if value:
        for detail in _DETAILS:
            if len(shape := _shape(value, *detail)) <= room:
                return opening + shape
    return opening + _both_ends(text, room)


def container_in(text: str) -> Any:
    """The object or the array that a text spells, or None."""
    with contextlib.suppress(ValueError):
        if text[:100].lstrip().startswith(("{", "[")):
            return loads(as_json(text) if is_printed_as_python(text) else text)
    return None


def _shape(value: Any, keys: int, items: int, characters: int, depth: int) -> str:
    """The value as JSON, with remarks in angle brackets for all that is left out."""
    inner = partial(_shape, keys=keys, items=items, characters=characters, depth=depth - 1)
    if isinstance(value, dict):
        first = itertools.islice(value.items(), keys if depth else 0)
        shown = [f"{inner(key)}: {inner(item)}" for key, item in first]
        return "{" + ", ".join([*shown, *_remark(len(value), len(shown), "keys")]) + "}"
    if isinstance(value, list):
        shown = [inner(item) for item in value[: items if depth else 0]]
        return "[" + ", ".join([*shown, *_remark(len(value), len(shown), "items")]) + "]"
    if isinstance(value, str) and len(value) > characters:
        return f"{to_text(value[:characters])} <{len(value):,} characters in all>"
    return to_text(value)


def _remark(count: int, shown: int, what: str) -> list[str]:
    return [f"<{count:,} {what} in all>"] if count > shown else []


def _both_ends(text: str, room: int) -> str:
    """The first and last lines. A line is cut only where it would take up half of its end."""
    gap = "\n[...]\n"
    half = (room - len(gap)) // 2
    if half <= 0:
        return ""
    head, tail = text[:half], text[-half:]
    whole_head, whole_tail = head.rpartition("\n")[0], tail.partition("\n")[2]
    head = whole_head if len(whole_head) > half // 2 else head
    return head + gap + (whole_tail if len(whole_tail) > half // 2 else tail)
