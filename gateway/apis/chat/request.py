"""A client's Chat Completions request, checked and read."""

from typing import Any

from gateway.apis.chat.messages import CHAT, read_sent
from gateway.apis.checks import check_count, objects, optional, require
from gateway.apis.options import check_options, request_with
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.core.messages.message import NOBODY, TOOL
from gateway.core.messages.request import ModelRequest

_SPEAKERS = ("user", "assistant", "system")


def read_request(body: Json, size: int) -> ModelRequest:
    """Raises a 400 that names the field at fault. `size` is the body's, in bytes."""
    check_options(body)
    if not require(body.get("messages"), "messages", list):
        raise bad_request("messages", "must not be empty")
    check_count(body["messages"], "messages", size)
    for index, message in enumerate(body["messages"]):
        # Histories are long, so the usual message is let through without a closer look.
        is_short = type(message) is dict and len(message) == 2
        if not (is_short and type(message.get("content")) is str and message.get("role") in _SPEAKERS):
            _check_message(message, f"messages[{index}]")
    return request_with(CHAT, body, list(map(read_sent, body["messages"])))


def _check_message(message: Any, param: str) -> None:
    role = require(require(message, param, dict).get("role"), f"{param}.role", str)
    optional(message.get("content"), f"{param}.content", str, list)
    if role == NOBODY:
        raise bad_request(param, "has a role that is reserved for the gateway")
    if role == TOOL:
        require(message.get("tool_call_id"), f"{param}.tool_call_id", str)
    for index, call in enumerate(objects(message.get("tool_calls"), f"{param}.tool_calls")):
        optional(call.get("id"), f"{param}.tool_calls[{index}].id", str)
