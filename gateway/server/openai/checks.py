"""Checks on the request fields that the gateway itself reads. The rest are the upstream's business."""

from typing import Any

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.core.messages import detail_of, name_of
from gateway.core.native import ITEM_ROLE, NATIVE
from gateway.server.shared.checks import objects, optional, require

_MAX_SHORT_MESSAGES = 20_000
_SHORT_MESSAGE = 200  # bytes
_SPEAKERS = ("user", "assistant", "system")
_CHAT_FIELDS: dict[str, tuple[type, ...]] = {
    "stream": (bool,),
    "stream_options": (dict,),
    "n": (int,),
    "tools": (list,),
    "tool_choice": (str, dict),
    "parallel_tool_calls": (bool,),
    "response_format": (dict,),
    "user": (str,),
    "safety_identifier": (str,),
}


def check_chat(body: Json, size: int) -> None:
    check_options(body)
    if not require(body.get("messages"), "messages", list):
        raise bad_request("messages", "must not be empty")
    check_count(body["messages"], "messages", size)
    for index, message in enumerate(body["messages"]):
        # Histories are long, so the usual message is let through without a closer look.
        is_short = type(message) is dict and len(message) == 2
        if not (is_short and type(message.get("content")) is str and message.get("role") in _SPEAKERS):
            _check_message(message, f"messages[{index}]")


def check_count(messages: list[Any], param: str, size: int) -> None:
    """A short message costs as much as a longer one, so a flood is refused. `size` is the body's."""
    if len(messages) > _MAX_SHORT_MESSAGES and size < _SHORT_MESSAGE * len(messages):
        limit = f"more than {_MAX_SHORT_MESSAGES:,} entries only if they average {_SHORT_MESSAGE} bytes"
        raise bad_request(param, f"may have {limit}")


def check_options(body: Json) -> None:
    if not require(body.get("model"), "model", str):
        raise bad_request("model", "must not be empty")
    for name in body.keys() & _CHAT_FIELDS.keys():
        optional(body[name], name, *_CHAT_FIELDS[name])
    if "tools" in body or "tool_choice" in body:
        _check_tools(body)


def _check_tools(body: Json) -> None:
    for index, tool in enumerate(objects(body.get("tools"), "tools")):
        if tool.get("type", "function") == "function" and not name_of(tool):
            raise bad_request(f"tools[{index}].function.name", "is required")
    _check_choice(body.get("tool_choice"))


def _check_message(message: Any, param: str) -> None:
    role = require(require(message, param, dict).get("role"), f"{param}.role", str)
    optional(message.get("content"), f"{param}.content", str, list)
    if NATIVE in message or role == ITEM_ROLE:
        raise bad_request(param, "has a field or a role that is reserved for the gateway")
    if role == "tool":
        require(message.get("tool_call_id"), f"{param}.tool_call_id", str)
    for index, call in enumerate(objects(message.get("tool_calls"), f"{param}.tool_calls")):
        optional(call.get("id"), f"{param}.tool_calls[{index}].id", str)


def _check_choice(choice: str | Json | None) -> None:
    if isinstance(choice, str) and choice not in ("none", "auto", "required", "any"):  # Mistral says `any`
        raise bad_request("tool_choice", "must be `none`, `auto`, `required` or an object")
    if not isinstance(choice, dict):
        return
    if choice.get("type") == "allowed_tools":
        param = "tool_choice.allowed_tools.tools"
        objects(require(detail_of(choice).get("tools"), param, list), param)
    elif choice.get("type", "function") == "function" and not name_of(choice):
        raise bad_request("tool_choice.function.name", "is required")
