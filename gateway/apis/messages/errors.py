"""An error in Anthropic's shape, and the headers of an answer under Anthropic's names."""

from collections.abc import Mapping

from gateway.apis.messages.blocks import MESSAGES
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json

# Each of Anthropic's headers, and OpenAI's name for it.
HEADER_NAMES = {"request-id": "x-request-id"} | {
    f"anthropic-ratelimit-{unit}-{what}": f"x-ratelimit-{what}-{unit}"
    for unit in ("requests", "tokens")
    for what in ("limit", "remaining")
}

_OWN_NAMES = {other: own for own, other in HEADER_NAMES.items()}
_TOO_LONG = "prompt is too long"  # a 400 that begins so makes Claude Code compact its conversation
_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def status_of(error: GatewayError) -> int:
    return 400 if error.prompt_is_too_long else error.status


def error_object(error: GatewayError) -> Json:
    """An upstream's refusal in this API goes on as it came."""
    refusal, message = error.refusal, error.message
    needs_rewording = error.prompt_is_too_long and not (
        refusal and (refusal.message or "").startswith(_TOO_LONG)
    )
    if refusal is not None and refusal.api == MESSAGES and not needs_rewording:
        return {"type": "error", **refusal.body}
    if needs_rewording:
        message = f"{_TOO_LONG}: {message}"
    kind = _TYPES.get(status := status_of(error), "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def with_own_names(headers: Mapping[str, str]) -> dict[str, str]:
    return {_OWN_NAMES.get(name.lower(), name): value for name, value in headers.items()}
