"""An error in the shape that both of OpenAI's APIs give it. The gateway's own routes use that shape too."""

from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, given

OPENAI = "openai"  # as the `api` of a refusal that has this shape

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_object(error: GatewayError) -> Json:
    """Always of the form `{"error": {...}}`."""
    refusal = error.refusal
    if refusal is not None and refusal.api == OPENAI and is_an_error_object(refusal.body):
        body: Json = refusal.body
        return body
    kind = _TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "server_error")
    said = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    if refusal is not None:
        said |= given({"message": refusal.message, "type": refusal.kind})
    return {"error": said}


def error_body(error: GatewayError) -> Any:
    """For an answer of its own. An upstream's refusal goes on as it came, however odd its shape."""
    refusal = error.refusal
    return refusal.body if refusal is not None and refusal.api == OPENAI else error_object(error)


def is_an_error_object(body: Any) -> bool:
    return isinstance(body, dict) and isinstance(body.get("error"), dict)
