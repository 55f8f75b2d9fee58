"""A prompt's options as those of a Messages request. What has no counterpart there is left out."""

from typing import Any

from gateway.config.settings import Upstream
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages import detail_of, name_of, text_of
from gateway.core.model import Prompt
from gateway.upstream.faults import Unservable
from gateway.upstream.messages.conversation import Conversation
from gateway.upstream.writing import portable_choice, portable_tools, refuse_chat_only_fields, with_settings
from gateway.wire.custom_tools import custom_as_function

DEFAULT_MAX_TOKENS = 8192

_SAME_NAME = ("model", "stream", "top_p", "top_k", "thinking")  # the last two are Anthropic's own
_EFFORTS = {"minimal": "low", **{effort: effort for effort in ("low", "medium", "high", "xhigh", "max")}}
_MODES = {"none": "none", "auto": "auto", "required": "any", "any": "any"}
_TIERS = {"auto": "auto", "default": "standard_only"}


def encode_messages(prompt: Prompt, upstream: Upstream, conversation: Conversation) -> tuple[Json, list[str]]:
    """The request, and the client's tools that were left out of it."""
    chat = prompt.body
    refuse_chat_only_fields(chat)
    tools, choice, dropped = _tools(prompt, upstream)
    stop, temperature = chat.get("stop"), chat.get("temperature")
    translated = {
        "system": conversation.system or None,
        "messages": conversation.messages,
        "tools": tools or None,
        "tool_choice": choice if tools else None,
        "max_tokens": chat.get("max_completion_tokens") or chat.get("max_tokens"),
        "temperature": min(temperature, 1)
        if isinstance(temperature, int | float)
        else None,  # ours go up to 2
        "stop_sequences": [stop] if isinstance(stop, str) else stop or None,
        "metadata": given({"user_id": chat.get("safety_identifier") or chat.get("user")}) or None,
        "service_tier": _TIERS.get(str(chat.get("service_tier"))),
        "output_config": _output_config(chat) or None,
    }
    body = with_settings(given(chat, *_SAME_NAME) | given(translated), upstream)
    return {"max_tokens": DEFAULT_MAX_TOKENS} | body, [
        *dropped,
        *(["web_search"] if "web_search_options" in chat else []),
    ]


def _output_config(chat: Json) -> Json:
    schema = detail_of(chat.get("response_format") or {}).get("schema")
    shape = {"type": "json_schema", "schema": schema} if schema else None
    return given({"effort": _EFFORTS.get(str(chat.get("reasoning_effort"))), "format": shape})


def _tools(prompt: Prompt, upstream: Upstream) -> tuple[list[Any], Json | None, list[str]]:
    """The tools, the choice among them, and those left out. `allowed_tools` narrows the list itself."""
    (theirs, dropped), ours, choice = portable_tools(prompt), prompt.tools, portable_choice(prompt)
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = set(map(name_of, detail_of(choice)["tools"]))
        theirs = [tool for tool in theirs if name_of(tool) in allowed]
        ours = [tool for tool in ours if tool.name in allowed]
        choice = str(detail_of(choice).get("mode"))
    if isinstance(choice, dict):
        chosen: Json = {"type": "tool", "name": name_of(choice)}
    else:
        chosen = {"type": _MODES.get(str(choice), "auto")}
    if prompt.body.get("parallel_tool_calls") is False and chosen["type"] != "none":
        chosen["disable_parallel_tool_use"] = True
    tools = [
        *map(_client_tool, theirs),
        *(tool.encoded(_declare, upstream.max_description_chars) for tool in ours),
    ]
    return tools, None if choice is None and len(chosen) == 1 else chosen, dropped


def _client_tool(tool: Json) -> Json:
    kind, detail = tool.get("type", "function"), detail_of(tool)
    if kind == "custom":
        wanted = detail.get("format")
        grammar = detail_of(wanted) if isinstance(wanted, dict) else None
        detail = custom_as_function(name_of(tool), detail.get("description"), grammar)
    elif kind != "function":
        raise Unservable(
            "tools", f"holds one of type `{excerpt(str(kind))}`, which this model's upstream can't be sent"
        )
    parameters = detail.get("parameters")
    schema = {"type": "object", "properties": {}} | (parameters if isinstance(parameters, dict) else {})
    return _declare(name_of(tool), text_of(detail.get("description")), schema)


def _declare(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}
