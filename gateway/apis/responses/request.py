"""A client's Responses request, checked and read. Fields that we don't know pass through."""

from msgspec.structs import replace

from gateway.apis.checks import objects, optional, require
from gateway.apis.options import check_options, request_with
from gateway.apis.responses.client_tools import ClientTools, chat_choice
from gateway.apis.responses.items import RESPONSES, OwnRequest, raw_of
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json, given
from gateway.core.messages.message import Message, Text
from gateway.core.messages.request import ModelRequest

_KINDS: dict[str, tuple[type, ...]] = {
    "input": (str, list),
    "instructions": (str,),
    "previous_response_id": (str,),
    "store": (bool,),
    "metadata": (dict,),
    "text": (dict,),
    "reasoning": (dict,),
    "tools": (list,),
    "include": (list,),
    "tool_choice": (str, dict),
    "max_output_tokens": (int,),
    "user": (str,),
    "safety_identifier": (str,),
}
_UNSERVED = ("background", "conversation", "prompt")  # these live in a provider's account
_RESPONSES_ONLY = (  # these reach only an upstream that speaks Responses
    "include",
    "truncation",
    "stream_options",
    "top_logprobs",
    "max_tool_calls",
    "context_management",
    "client_metadata",
)
_NOT_PASSED_ON = {*_KINDS, *_UNSERVED, *_RESPONSES_ONLY} - {"user", "safety_identifier"}


def check(body: Json) -> None:
    """Raise a 400 error if a field is missing, has the wrong type, or asks for what can't be served here."""
    require(body.get("model"), "model", str)
    for name in body.keys() & _KINDS.keys():
        optional(body[name], name, *_KINDS[name])
    for name in body.get("include") or ():
        require(name, "include[]", str)
    for name in _UNSERVED:
        if body.get(name):
            raise bad_request(name, "can't be served here")
    if body.get("input") in (None, []) and not body.get("previous_response_id"):
        raise bad_request("input", "is required")


def input_items(body: Json) -> list[Json]:
    text = body.get("input")
    return [{"role": "user", "content": text}] if isinstance(text, str) else objects(text, "input")


def instructions_of(body: Json) -> list[Message]:
    """The request's `instructions` as a list of at most one system message, for upstreams of other APIs.

    The message has no items, since a Responses upstream is sent the field itself.
    """
    text = body.get("instructions")
    return [Message("system", [Text(text)], raw_of([]))] if text else []


def read_request(body: Json, messages: list[Message]) -> ModelRequest:
    """Build the ModelRequest for a checked body.

    `messages` is the whole conversation: the instructions, any stored history, and the input.
    """
    if not messages:
        raise bad_request("input", "holds nothing for the model")
    tools = ClientTools(body, messages)
    check_options(options := _options(body, tools))
    fields = {name: value for name, value in body.items() if name != "input"}
    own_options = {name: value for name, value in fields.items() if name not in options}
    request = request_with(RESPONSES, options, messages)
    return replace(request, own_options=own_options, raw=OwnRequest(fields, tools.declared))


def _options(body: Json, tools: ClientTools) -> Json:
    text = body.get("text") or {}
    translated = {
        "tools": tools.flat or None,
        "tool_choice": chat_choice(body.get("tool_choice")),
        "response_format": _format(optional(text.get("format"), "text.format", dict) or {}),
        "verbosity": text.get("verbosity"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
        "max_completion_tokens": body.get("max_output_tokens"),
    }
    return given({name: value for name, value in body.items() if name not in _NOT_PASSED_ON}) | given(
        translated
    )


def _format(wanted: Json) -> Json | None:
    if wanted.get("type") == "json_schema":
        return {
            "type": "json_schema",
            "json_schema": given(wanted, "name", "description", "schema", "strict"),
        }
    return None if wanted.get("type", "text") == "text" else wanted
