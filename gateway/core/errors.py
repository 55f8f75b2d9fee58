"""Two kinds of failure: a tool's becomes a result that the model reads, a request's ends the request."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

HUNG_UP = 499  # nginx's name for it; no client ever sees this status


class Outcome(StrEnum):
    OK = "ok"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    DENIED = "denied"
    UNAVAILABLE = "unavailable"
    TIMEOUT = "timeout"
    EXECUTION_FAILED = "execution_failed"
    INVALID_OUTPUT = "invalid_output"
    OUTCOME_UNKNOWN = "outcome_unknown"
    PENDING = "pending"  # it awaits an operator, and the request does not
    SIGN_IN_REQUIRED = "sign_in_required"


NOT_SENT = (Outcome.UNAVAILABLE, Outcome.SIGN_IN_REQUIRED)  # how a call can end that was to be sent


class ToolFailure(Exception):
    """A call gave no result. `had_no_effect` means that the tool surely did nothing."""

    def __init__(self, outcome: Outcome, message: str, *, had_no_effect: bool = False) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.message = message
        self.had_no_effect = had_no_effect or outcome in NOT_SENT

    def __str__(self) -> str:
        return self.message


class ServerBusy(ToolFailure):
    """A call was not sent because its server has no room for it. The server itself is well."""

    def __init__(self, message: str) -> None:
        super().__init__(Outcome.UNAVAILABLE, message)


class UpstreamRefusal(NamedTuple):
    """What an upstream said in refusing a request."""

    api: str
    body: Any  # as it came, for a client of the same API
    message: str | None = None  # these two are for a client of another
    kind: str | None = None


class GatewayError(Exception):
    """A request failed. Each API's codec words this in its own way.

    `refusal` is an upstream's own answer, if the failure was one.
    """

    prompt_is_too_long = False  # the same round may succeed with less in it

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
        refusal: UpstreamRefusal | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.headers = dict(headers or {})
        self.refusal = refusal


class ShuttingDown(GatewayError):
    def __init__(self) -> None:
        headers = {"Retry-After": "1", "Connection": "close"}
        super().__init__(503, "The gateway is shutting down. Send the request again.", headers=headers)


class ClientGone(Exception):
    """The client can't be written to. Being no OSError, it is never taken for an upstream's fault."""


class SetupError(Exception):
    """Something that the operator gave us can't be used. The message names it and is shown as it is."""


def bad_request(param: str, problem: str) -> GatewayError:
    return GatewayError(400, f"`{param}` {problem}", param=param)


def excerpt(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[:length] + "..."
