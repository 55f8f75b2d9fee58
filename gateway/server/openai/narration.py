"""Gateway calls told to a person. With `show_calls` they are reasoning that the model never gets back."""

import re
from typing import Any

from gateway.core.errors import Outcome, excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.messages import REASONING_NAMES

_SIGN = "\u2699\ufe0e"  # a gear, in a form that models don't write
_PLACES_OF_REASONING = (*REASONING_NAMES, "content", "text", "thinking", "provider_specific_fields")
_LINE = re.compile(rf"\n?(?:> |&gt; )?{_SIGN} [^\n<]*\n*")  # some clients keep reasoning as a quotation
# Characters that could end the line, or a `<think>`.
_UNSAFE = re.compile(r"[<\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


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


def narrate(call: Json) -> Json:
    """One step of a call, as a delta."""
    said = describe(call)
    if call["status"] != "done" and "progress" not in call:
        said += " " + _UNSAFE.sub(" ", excerpt(to_text(call["arguments"])))
    return {"reasoning_content": f"\n{_SIGN} {said}\n"}


def without_narration(messages: list[Json]) -> list[Json]:
    return [_without_lines(message) if message["role"] == "assistant" else message for message in messages]


def _without_lines(message: Json) -> Json:
    """A client may keep reasoning in a field of its own, or in the content."""
    for name in _PLACES_OF_REASONING:
        if (kept := _cleaned(message.get(name))) != message.get(name):
            message = message | {name: kept}
            if name != "content" and not kept:
                del message[name]
    return message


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
