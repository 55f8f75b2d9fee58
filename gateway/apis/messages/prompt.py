"""A prompt's options as those of a Messages request. What has no counterpart there is left out."""

from typing import Any

from gateway.apis.custom_tools import custom_as_function
from gateway.apis.faults import Unservable
from gateway.apis.messages.conversation import Conversation
from gateway.apis.options import detail_of, name_of, portable_choice, portable_tools, refuse_chat_only_options
from gateway.apis.reading import text_of
from gateway.apis.writing import with_settings
from gateway.config.settings import Upstream
from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.model import Prompt

DEFAULT_MAX_TOKENS = 8192

_SAME_NAME = ("model", "stream", "top_p", "top_k", "thinking")  # the last two are Anthropic's own
_EFFORTS = {"minimal": "low", **{effort: effort for effort in ("low", "medium", "high", "xhigh", "max")}}
_MODES = {"none": "none", "auto": "auto", "required": "any", "any": "any"}
_HOTTEST = 1  # OpenAI's temperatures go up to 2
_ASK_FOR_JSON = {"type": "text", "text": "Answer with one JSON object and nothing else."}
_TIERS = {"auto": "auto", "default": "standard_only"}


def encode_messages(prompt: Prompt, upstream: Upstream, conversation: Conversation) -> tuple[Json, list[str]]:
    """The request, and the client's tools that were left out of it."""
    chat: Json = prompt.request.options | {"model": prompt.model}
    refuse_chat_only_options(chat)
    tools, choice, dropped = _tools(prompt, upstream)
    temperature, user = chat.get("temperature"), chat.get("safety_identifier") or chat.get("user")
    wants_any_json = (chat.get("response_format") or {}).get("type") == "json_object"
    translated = {
        "system": [*conversation.system, *([_ASK_FOR_JSON] if wants_any_json else [])] or None,
        "messages": conversation.messages,
        "tools": tools or None,
        "tool_choice": choice if tools else None,
        "max_tokens": chat.get("max_completion_tokens") or chat.get("max_tokens"),
        "temperature": min(temperature, _HOTTEST) if isinstance(temperature, int | float) else None,
        "stop_sequences": _stop_sequences(chat.get("stop")) or None,
        "metadata": {"user_id": _user_id(user)} if user else None,
        "service_tier": _TIERS.get(str(chat.get("service_tier"))),
        "output_config": _output_config(chat) or None,
    }
    body = with_settings(given(chat, *_SAME_NAME) | given(translated), upstream)
    if chat.get("web_search_options") is not None:
        dropped.append("web_search")
    return {"max_tokens": DEFAULT_MAX_TOKENS} | body, dropped


def _user_id(user: str) -> str:
    """The API refuses an email address, and a long id."""
    return digest(user) if "@" in user or len(user) > 256 else user


def _stop_sequences(stop: Any) -> list[Any]:
    """The API refuses one that is only white space."""
    listed = stop if isinstance(stop, list) else [stop] if stop else []
    return [sequence for sequence in listed if not isinstance(sequence, str) or sequence.strip()]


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
    if prompt.request.is_sequential and chosen["type"] != "none":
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
    parameters, strictness = detail.get("parameters"), {"strict": True} if detail.get("strict") else {}
    schema = {"type": "object", "properties": {}} | (parameters if isinstance(parameters, dict) else {})
    return _declare(name_of(tool), text_of(detail.get("description")), schema) | strictness


def _declare(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}
