"""Asking the user in a chat message, and knowing that message when the client sends it back."""

import json
import re
from collections.abc import Sequence

from gateway.core.journal.call import Call
from gateway.core.messages.message import Message
from gateway.core.policy.settings import QuestionWording

ID_PREFIX = "apr-"  # no underscore, which Markdown would escape
_ID = re.compile(ID_PREFIX + "[0-9a-f]{24}")


def word(calls: Sequence[Call], wording: QuestionWording) -> str:
    """One message that shows each call, and ends in the approval's id."""
    approvals = [call.approval for call in calls if call.approval]
    reasons = " ".join(dict.fromkeys(approval.reason for approval in approvals))
    fences = (f"```\n{_shown(call)}\n```" for call in calls)
    request = f"{wording.question} ({approvals[0].id})"
    return "\n\n".join([f"Your approval is needed. {reasons}", *fences, request])


def word_plainly(call: Call) -> str:
    """The question about one call, for a dialog that has buttons of its own."""
    assert call.approval is not None
    return f"Your approval is needed. {call.approval.reason}\n\n{_shown(call)}"


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def id_in(message: Message) -> str | None:
    return ids[-1] if (ids := _ID.findall(message.text)) else None


def shows(message: Message, calls: Sequence[Call]) -> bool:
    """Whether the question still says what would run. Clients may have reflowed it."""
    text = "".join(message.text.split())
    return all("".join(_shown(call).split()) in text for call in calls)


def _shown(call: Call) -> str:
    """A call's exact arguments, escaped so that nothing in them can close the fence, hide or reorder text."""
    text = json.dumps(call.report.arguments, ensure_ascii=False, indent=2).replace("`", "\\u0060")
    visible = (char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return f"{call.name} {''.join(visible)}"
