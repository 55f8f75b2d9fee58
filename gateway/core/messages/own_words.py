"""Telling what a person wrote from what their client added around it.

Coding agents add reminders to the user's messages, in `<system-reminder>` tags, and don't send the same ones
again on the next turn. A message that is only such a note, or is a system message, is an *aside*.
"""

from collections.abc import Callable, Sequence

from gateway.core.messages.message import NOBODY, SYSTEM_ROLES, USER, Message, Part, Text, ToolResult

REMINDER = "<system-reminder>"
Unwrap = Callable[[str], str]  # takes a known client's template off the text of a user's message
_END_OF_REMINDER = "</system-reminder>"


def is_aside(message: Message) -> bool:
    """Whether the message is the client's own note, and no part of the exchange between user and model."""
    if message.role != USER:
        return message.role in SYSTEM_ROLES or message.role == NOBODY
    return bool(message.parts) and all(map(_is_reminder, message.parts))


def last_spoken(messages: Sequence[Message], before: int) -> int | None:
    """The index of the last message before this index that is no aside."""
    for at in reversed(range(before)):
        if not is_aside(messages[at]):
            return at
    return None


def own_words(message: Message, unwrap: Unwrap | None = None) -> str:
    """A message's text without reminders and, given `unwrap`, without the client's template."""
    texts = (
        part.text for part in message.parts if isinstance(part, Text | ToolResult) and not _is_reminder(part)
    )
    return "".join(texts if unwrap is None else map(unwrap, texts))


def last_line(message: Message, unwrap: Unwrap | None = None) -> str:
    """The last line of a user's own words. It stays the same whatever a client puts before them."""
    return own_words(message, unwrap).rstrip().rpartition("\n")[2].strip()


def _is_reminder(part: Part) -> bool:
    """Whether the part is text that consists of reminders alone."""
    if not isinstance(part, Text | ToolResult) or not part.text.lstrip().startswith(REMINDER):
        return False
    *blocks, rest = part.text.split(_END_OF_REMINDER)
    return not rest.strip() and all(block.lstrip().startswith(REMINDER) for block in blocks)
