"""A round's body as one upstream wants it."""

from gateway.config.settings import Upstream
from gateway.core.jsontext import Json


def adapt(body: Json, upstream: Upstream) -> Json:
    if body.get("stream"):  # tokens are counted whether or not the client asks for them
        body = body | {"stream_options": (body.get("stream_options") or {}) | {"include_usage": True}}
    if upstream.drop_fields or upstream.fill_fields:
        body = _without(body, upstream) | {
            "messages": [_message(message, upstream) for message in body["messages"]]
        }
    if upstream.rename_fields:
        body = {upstream.rename_fields.get(name, name): value for name, value in body.items()}
    return body


def _message(message: Json, upstream: Upstream) -> Json:
    if message["role"] == "assistant":
        message = message | {
            name: fill for name, fill in upstream.fill_fields.items() if message.get(name) is None
        }
    if message.get("tool_calls"):
        message = message | {"tool_calls": [_without(call, upstream) for call in message["tool_calls"]]}
    return _without(message, upstream)


def _without(fields: Json, upstream: Upstream) -> Json:
    return {name: value for name, value in fields.items() if name not in upstream.drop_fields}
