"""Gateway calls told to a person. With `show_calls` they are reasoning that the model never gets back."""

import re
from typing import Any

from msgspec.structs import replace

from gateway.core.errors import Outcome, excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.messages.events import Delta
from gateway.core.messages.message import ASSISTANT, Message, Opaque, Part, Reasoning, Text

_SIGN = "\u2699\ufe0e"  # a gear, in a form that models don't write
_PLACES_OF_REASONING = (
    "reasoning_content",
    "reasoning",
    "content",
    "text",
    "thinking",
    "provider_specific_fields",
)
_LINE = re.compile(rf"\n?(?:> |&gt; )?{_SIGN} [^\n<]*\n*")  # some clients keep reasoning as a quotation
# Characters that could end the line or a `<think>`, or open an image.
_UNSAFE = re.compile(r"!(?=\[)|[<\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def describe(call: Json) -> str:
    """One step of a call, in one line."""
    name = excerpt(call["name"], 64)
    if call["status"] == "waiting":
        whose = "your" if call["waiting_for"] == "user" else "an operator's"
        said = f"{name} awaits {whose} approval"
    elif "progress" in call:
        said = f"{name}: {_progress(call['progress'])}"
    elif call["status"] == "running":
        said = f"Running {name}"
    elif call["outcome"] == Outcome.OK:
        said = f"{name} is done ({call['seconds']:.1f} s)"
    else:
        said = f"{name} failed: {call['outcome']}"
    return _UNSAFE.sub(" ", said)


def narrate(call: Json) -> Delta:
    """One step of a call, as a line of reasoning."""
    said = describe(call)
    if call["status"] != "done" and "progress" not in call:
        said += " " + _UNSAFE.sub(" ", excerpt(to_text(call["arguments"])))
    return Delta(reasoning=f"\n{_SIGN} {said}\n")


def without_narration(messages: list[Message]) -> list[Message]:
    """A history without the lines that `narrate` made, wherever its client has kept them."""
    return [_without_lines(message) if message.role == ASSISTANT else message for message in messages]


def _without_lines(message: Message) -> Message:
    parts = [cleaned for part in message.parts if (cleaned := _cleaned_part(part)) is not None]
    if parts != message.parts:
        message = message.with_parts(parts)
    raw = message.raw
    if raw is not None and raw.fields and _cleaned(raw.fields) != raw.fields:
        return Message(message.role, parts, replace(raw, verbatim=None, fields=_cleaned(raw.fields)))
    return message


def _cleaned_part(part: Part) -> Part | None:
    """None if the part was reasoning that held nothing else."""
    if isinstance(part, Opaque):
        return replace(part, raw=_cleaned(part.raw))
    if not isinstance(part, Text | Reasoning):
        return part
    text = _cleaned(part.text)
    return None if isinstance(part, Reasoning) and not text else replace(part, text=text)


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(part) for part in value]
    if isinstance(value, dict):
        return value | {name: _cleaned(value[name]) for name in _PLACES_OF_REASONING if name in value}
    return _LINE.sub("", value) if isinstance(value, str) and _SIGN in value else value


def _progress(progress: Json) -> str:
    amount = " of ".join(
        str(progress[name]) for name in ("progress", "total") if progress.get(name) is not None
    )
    return excerpt(", ".join(filter(None, [str(progress.get("message") or ""), amount])) or "at work")
