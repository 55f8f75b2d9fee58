"""Asking the user in a chat message, and knowing that message when the client sends it back."""

import json
import re
from collections.abc import Sequence

from gateway.core.journal.record import Call
from gateway.core.jsontext import Json
from gateway.core.messages import text_of

ID_PREFIX = "apr-"  # no underscore, which Markdown would escape
_ID = re.compile(ID_PREFIX + "[0-9a-f]{24}")
_YES = re.compile(r"(?:yes|y|approve)[\s.!?,;:\u2026\u3002\uff01\uff1f]*", re.IGNORECASE | re.ASCII)


def word(calls: Sequence[Call]) -> str:
    approvals = [call.approval for call in calls if call.approval]
    reasons = " ".join(dict.fromkeys(approval.reason for approval in approvals))
    fences = (f"```\n{_shown(call)}\n```" for call in calls)
    request = f"Reply `yes` to go ahead. Anything else declines. ({approvals[0].id})"
    return "\n\n".join([f"Your approval is needed. {reasons}", *fences, request])


def id_in(message: Json) -> str | None:
    return ids[-1] if (ids := _ID.findall(text_of(message.get("content")))) else None


def shows(message: Json, calls: Sequence[Call]) -> bool:
    """Whether the question still says what would run. Clients may have reflowed it."""
    text = "".join(text_of(message.get("content")).split())
    return all("".join(_shown(call).split()) in text for call in calls)


def is_yes(message: Json) -> bool:
    content = message.get("content")
    only_text = not isinstance(content, list) or all(
        isinstance(part, dict) and "text" in part for part in content
    )
    return message["role"] == "user" and only_text and bool(_YES.fullmatch(text_of(content).strip()))


def _shown(call: Call) -> str:
    """Still the exact value, but nothing in it can close the fence, hide, or reorder what is shown."""
    text = json.dumps(call.findings.arguments, ensure_ascii=False, indent=2).replace("`", "\\u0060")
    visible = (char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return f"{call.name} {''.join(visible)}"
