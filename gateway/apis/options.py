"""A request's settings in the form in which they cross from one API to another.

They have the names and shapes of Chat Completions. A tool that only the client's own API can serve stands
among them as `{"type": HOSTED_TOOL, "kind": ..., "param": ...}`. Another API is sent the request without it
if it is a web search or says `is_optional`, and otherwise can't serve the request.
"""

import re

from gateway.apis.checks import objects, optional, require
from gateway.apis.faults import Unservable
from gateway.apis.schemas import for_a_tool, modern
from gateway.core.digests import digest
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages.message import Message
from gateway.core.messages.request import ChosenTool, ModelRequest, ToolChoice
from gateway.core.model import Prompt

HOSTED_TOOL = "gateway_hosted"

_WEB_SEARCH = re.compile(r"web_search(?:_preview)?(?:_\d{4}_\d\d_\d\d)?")
_NAMED_WHEN_DROPPED = ("safeguards",)  # of a client's own options
_LONGEST_USER = 64  # that OpenAI takes
_KINDS: dict[str, tuple[type, ...]] = {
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


def request_with(api: str, options: Json, messages: list[Message]) -> ModelRequest:
    """The core's view of these options, which must have passed `check_options`."""
    return ModelRequest(
        api,
        options["model"],
        messages,
        client_tools=[name_of(tool) for tool in options.get("tools") or ()],
        choice=_read_choice(options.get("tool_choice")),
        is_streamed=bool(options.get("stream")),
        is_sequential=options.get("parallel_tool_calls") is False,
        wants_json=(options.get("response_format") or {}).get("type") in ("json_object", "json_schema"),
        wants_several_answers=(options.get("n") or 1) > 1,
        takes_gateway_tools=not options.get("functions"),  # providers refuse `tools` beside this old form
        options=options,
    )


def check_options(options: Json) -> None:
    """Check the options that the gateway itself reads. The rest are the upstream's business."""
    if not require(options.get("model"), "model", str):
        raise bad_request("model", "must not be empty")
    for name in options.keys() & _KINDS.keys():
        optional(options[name], name, *_KINDS[name])
    for index, tool in enumerate(objects(options.get("tools"), "tools")):
        if tool.get("type", "function") == "function" and not name_of(tool):
            raise bad_request(f"tools[{index}].function.name", "is required")
    _check_choice(options.get("tool_choice"))


def detail_of(item: Json) -> Json:
    """The inside of a tool, a call or a choice of tool, which lies under the key that `type` names."""
    kind = item.get("type")
    detail = item.get(kind if type(kind) is str and kind in item else "function")
    return detail if isinstance(detail, dict) else {}


def name_of(item: Json) -> str:
    name = detail_of(item).get("name")
    return name if isinstance(name, str) else ""


def choice_of(prompt: Prompt) -> str | Json | None:
    """The round's `tool_choice`. The loop may have relaxed, narrowed or renamed what the client chose."""
    choice = prompt.choice
    if choice is None:
        return None
    if choice.among is None:
        return choice.mode
    tools = list(map(_as_chosen, choice.among))
    if choice.names_one:
        return tools[0]
    given_choice: Json = prompt.request.options["tool_choice"]
    return given_choice | {"allowed_tools": detail_of(given_choice) | {"mode": choice.mode, "tools": tools}}


def portable_choice(prompt: Prompt) -> str | Json | None:
    """The round's `tool_choice`, for an upstream that can't serve the client's hosted tools."""
    choice = choice_of(prompt)
    if not isinstance(choice, dict):
        return choice
    if choice.get("type") == HOSTED_TOOL:
        raise Unservable("tool_choice", "names a hosted tool that can't be served here")
    if choice.get("type") != "allowed_tools":
        return choice
    allowed = [tool for tool in detail_of(choice)["tools"] if tool.get("type") != HOSTED_TOOL]
    return choice | {"allowed_tools": detail_of(choice) | {"tools": allowed}} if allowed else "none"


def portable_tools(prompt: Prompt) -> tuple[list[Json], list[str]]:
    """The client's tools that another API can be sent, and the names of what is left out."""
    tools, own_options = [], prompt.request.own_options or ()
    dropped = [name for name in _NAMED_WHEN_DROPPED if name in own_options]
    for tool in prompt.request.options.get("tools") or ():
        if tool.get("type") != HOSTED_TOOL:
            tools.append(tool)
        elif _WEB_SEARCH.fullmatch(kind := str(tool.get("kind"))) or tool.get("is_optional"):
            dropped.append(kind)
        else:
            problem = f"is `{excerpt(kind)}`, a hosted tool that can't be served here"
            raise Unservable(str(tool.get("param")), problem)
    return tools, dropped


def options_for_openai(prompt: Prompt) -> tuple[Json, list[str]]:
    """The options of another API's client as OpenAI takes them, and the names of what is left out."""
    tools, dropped = portable_tools(prompt)
    options: Json = prompt.request.options | {"tools": list(map(_with_portable_schema, tools))}
    if len(options.get("user") or "") > _LONGEST_USER:
        options["user"] = digest(options["user"])
    wanted = options.get("response_format") or {}
    if isinstance(schema := detail_of(wanted).get("schema"), dict) and not detail_of(wanted).get("strict"):
        options["response_format"] = wanted | {"json_schema": detail_of(wanted) | {"schema": modern(schema)}}
    return options, dropped


def _with_portable_schema(tool: Json) -> Json:
    """A strict tool was written for OpenAI, whose two APIs take the same schemas."""
    detail = detail_of(tool)
    if tool.get("type", "function") != "function" or detail.get("strict") or "parameters" not in detail:
        return tool
    return tool | {"function": detail | {"parameters": for_a_tool(detail["parameters"])}}


def refuse_chat_only_options(options: Json) -> None:
    """Leaving one of these out would give the client an answer of another shape than it asked for."""
    modalities = options.get("modalities")
    asked = {
        "n": (options.get("n") or 1) > 1,
        "audio": options.get("audio"),
        "modalities": isinstance(modalities, list) and "audio" in modalities,
        "functions": options.get("functions"),
    }
    for name, is_asked in asked.items():
        if is_asked:
            raise Unservable(
                name, "can't be served by this model's upstream, which doesn't speak Chat Completions"
            )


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


def _read_choice(choice: str | Json | None) -> ToolChoice | None:
    if choice is None:
        return None
    if isinstance(choice, str):
        return ToolChoice(choice)
    if choice.get("type") != "allowed_tools":
        return ToolChoice("required", (ChosenTool(name_of(choice), choice),), names_one=True)
    allowed = detail_of(choice)
    among = tuple(ChosenTool(name_of(tool), tool) for tool in allowed["tools"])
    return ToolChoice(str(allowed.get("mode", "auto")), among)


def _as_chosen(tool: ChosenTool) -> Json:
    if "function" in tool.raw and tool.name != name_of(tool.raw):
        return tool.raw | {"function": detail_of(tool.raw) | {"name": tool.name}}
    return tool.raw
