"""Telling what a person said from what their client added around it."""

from collections.abc import Callable
from typing import Any

from gateway.core.jsontext import Json
from gateway.core.messages import text_of
from gateway.core.native import ITEM_ROLE

REMINDER = "<system-reminder>"
SYSTEM_ROLES = ("system", "developer")

Unwrap = Callable[[str], str]  # takes a known client's template off the text of a user's message

_END_OF_REMINDER = "</system-reminder>"


def without_reminders(content: Any) -> Any:
    """A message's content without the text parts that are wholly reminders. With nothing left, it is []."""
    if isinstance(content, list):
        return [part for part in content if not _is_reminder(text_of([part]))]
    return [] if isinstance(content, str) and _is_reminder(content) else content


def is_aside(message: Json) -> bool:
    """Whether the message is the client's own note, and no part of the exchange between user and model."""
    if message["role"] == "user":
        content = message.get("content")
        if isinstance(content, str):
            return "<" in content and _is_reminder(content)
        return bool(content) and without_reminders(content) == []
    return message["role"] in SYSTEM_ROLES or message["role"] == ITEM_ROLE


def last_spoken(messages: list[Json], before: int) -> int | None:
    """The index of the last message before this index that is no aside."""
    for at in reversed(range(before)):
        if not is_aside(messages[at]):
            return at
    return None


def own_words(message: Json, unwrap: Unwrap | None = None) -> str:
    content = without_reminders(message.get("content"))
    if unwrap is None:
        return text_of(content)
    return "".join(unwrap(text_of([part])) for part in (content if isinstance(content, list) else [content]))


def last_line(message: Json) -> str:
    """What is left of a user's message whatever a client puts before it."""
    return own_words(message).rstrip().rpartition("\n")[2].strip()


def _is_reminder(text: str) -> bool:
    if not text.lstrip().startswith(REMINDER):
        return False
    *blocks, rest = text.split(_END_OF_REMINDER)
    return not rest.strip() and all(block.lstrip().startswith(REMINDER) for block in blocks)
