"""A Responses request's options as those of Chat Completions. Fields that we don't know pass through."""

from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.server.openai.responses.items import given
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
    "tool_choice": (str, dict),
    "max_output_tokens": (int,),
    "user": (str,),
    "safety_identifier": (str,),
}
_UNSERVED = ("background", "conversation", "prompt")  # these live in a provider's account
_WITHOUT_EFFECT = (
    "include",
    "truncation",
    "stream_options",
    "top_logprobs",
    "max_tool_calls",
    "context_management",
)
_NOT_PASSED_ON = {*_KINDS, *_UNSERVED, *_WITHOUT_EFFECT} - {"user", "safety_identifier"}


def check(body: Json) -> None:
    require(body.get("model"), "model", str)
    for name in body.keys() & _KINDS.keys():
        optional(body[name], name, *_KINDS[name])
    for name in _UNSERVED:
        if body.get(name):
            raise bad_request(name, "can't be served here")
    if body.get("input") in (None, []) and not body.get("previous_response_id"):
        raise bad_request("input", "is required")


def input_items(body: Json) -> list[Json]:
    text = body.get("input")
    return [{"role": "user", "content": text}] if isinstance(text, str) else objects(text, "input")


def options(body: Json) -> Json:
    text, choice = body.get("text") or {}, body.get("tool_choice")
    translated = {
        "tools": [_tool(tool, f"tools[{at}]") for at, tool in enumerate(objects(body.get("tools"), "tools"))]
        or None,
        "tool_choice": _choice(choice) if isinstance(choice, dict) else choice,
        "response_format": _format(optional(text.get("format"), "text.format", dict) or {}),
        "verbosity": text.get("verbosity"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
        "max_completion_tokens": body.get("max_output_tokens"),
    }
    return given(body, *(name for name in body if name not in _NOT_PASSED_ON)) | given(
        translated, *translated
    )


def _tool(tool: Json, param: str) -> Json:
    kind = require(tool.get("type"), f"{param}.type", str)
    if kind not in ("function", "custom"):
        raise bad_request(f"{param}.type", f"is `{excerpt(kind)}`, a hosted tool that can't be served here")
    detail = {"name": require(tool.get("name"), f"{param}.name", str)}
    detail |= given(tool, "description", "parameters", "strict", "format")
    if isinstance(grammar := detail.get("format"), dict) and grammar.get("type") == "grammar":
        detail["format"] = {"type": "grammar", "grammar": given(grammar, "syntax", "definition")}
    return {"type": kind, kind: detail}


def _choice(choice: Json) -> Json:
    if choice.get("type") != "allowed_tools":
        return _tool(choice, "tool_choice")
    tools = [_tool(tool, "tool_choice.tools") for tool in objects(choice.get("tools"), "tool_choice.tools")]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode", "auto"), "tools": tools}}


def _format(wanted: Json) -> Json | None:
    if wanted.get("type") == "json_schema":
        return {
            "type": "json_schema",
            "json_schema": given(wanted, "name", "description", "schema", "strict"),
        }
    return None if wanted.get("type", "text") == "text" else wanted
