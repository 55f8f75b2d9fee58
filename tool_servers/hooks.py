"""What a hook is given, and what it may raise."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class HookCall:
    """A call that is about to be sent, or has just been. Changing it changes nothing."""

    tool: str  # its name on its own server
    server: str
    arguments: dict[str, Any]
    key: str  # the name of the client's key
    agent: str
    user: str
    groups: list[str] | None  # None: they did not fit in the user's token
    claims: dict[str, Any]


class Deny(Exception):
    """Raise this to refuse a call, or a user's text. The model or the client is told the reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Ask(Exception):
    """Raise this in `before_call` to have a person approve the call."""

    def __init__(self, reason: str, approver: Literal["user", "operator"] = "user") -> None:
        if approver not in ("user", "operator"):
            raise ValueError('the approver must be "user" or "operator"')
        super().__init__(reason)
        self.reason = reason
        self.approver = approver
