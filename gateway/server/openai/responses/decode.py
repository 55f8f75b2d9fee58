"""A Responses request's options as those of Chat Completions. Fields that we don't know pass through."""

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json, given
from gateway.server.openai.responses.client_tools import ClientTools, chat_choice
from gateway.server.shared.checks import objects, optional, require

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


def options(body: Json, tools: ClientTools) -> Json:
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
