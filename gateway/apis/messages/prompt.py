"""A prompt as a Messages request.

A Messages client's own options go as they came. Another's are translated, or else left out.
"""

from collections.abc import Sequence
from typing import Any

from gateway.apis.custom_tools import custom_as_function
from gateway.apis.faults import Unservable
from gateway.apis.messages import cache_marks
from gateway.apis.messages.blocks import own_request, text_blocks
from gateway.apis.messages.conversation import Conversation
from gateway.apis.options import (
    choice_of,
    detail_of,
    name_of,
    portable_choice,
    portable_tools,
    refuse_chat_only_options,
)
from gateway.apis.reading import count_of, text_of
from gateway.apis.schemas import as_a_grammar, for_a_tool
from gateway.apis.writing import with_settings
from gateway.config.settings import Upstream
from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given, to_text
from gateway.core.messages.message import TOOL
from gateway.core.model import OfferedTool, Prompt

DEFAULT_MAX_TOKENS = 8192

_SAME_NAME = ("model", "stream", "top_p", "top_k", "thinking")  # the last two are Anthropic's own
_EFFORTS = {"minimal": "low", **{effort: effort for effort in ("low", "medium", "high", "xhigh", "max")}}
_MODES = {"none": "none", "auto": "auto", "required": "any", "any": "any"}
_HOTTEST = 1  # OpenAI's temperatures go up to 2
_MOST_STRICT_TOOLS = 20
_TIERS = {"auto": "auto", "default": "standard_only"}


def encode_messages(prompt: Prompt, upstream: Upstream, conversation: Conversation) -> tuple[Json, list[str]]:
    """The request, and the names of what the client asked for that was left out of it."""
    if (own := own_request(prompt.request)) is None:
        body, dropped = _translated(prompt, upstream, conversation)
        cache_marks.mark_all(body)
    else:
        tools = _tools(own.fields.get("tools") or [], prompt.tools, choice_of(prompt), prompt, upstream)
        said = {
            "model": prompt.model,
            "system": conversation.system or None,
            "messages": conversation.messages,
        }
        body, dropped = given(own.fields | said | tools), []
        if prompt.messages[-1].role == TOOL and prompt.messages[-1].raw is None:
            cache_marks.mark_hidden_rounds(body)
    body = {"max_tokens": DEFAULT_MAX_TOKENS} | with_settings(body, upstream)
    budget = count_of(body.get("thinking"), "budget_tokens")
    if own is None and 0 < count_of(body, "max_tokens") <= budget:  # here the limit includes the thinking
        body["max_tokens"] += budget
    return body, dropped


def _translated(prompt: Prompt, upstream: Upstream, conversation: Conversation) -> tuple[Json, list[str]]:
    chat: Json = prompt.request.options | {"model": prompt.model}
    refuse_chat_only_options(chat)
    tools, dropped = _other_tools(prompt, upstream)
    temperature, user = chat.get("temperature"), chat.get("safety_identifier") or chat.get("user")
    shape, instruction = _format(chat.get("response_format") or {})
    config = {"effort": _EFFORTS.get(str(chat.get("reasoning_effort"))), "format": shape}
    translated = {
        "system": [*conversation.system, *text_blocks(instruction)] or None,
        "messages": conversation.messages,
        "max_tokens": chat.get("max_completion_tokens") or chat.get("max_tokens"),
        "temperature": min(temperature, _HOTTEST) if isinstance(temperature, int | float) else None,
        "stop_sequences": _stop_sequences(chat.get("stop")) or None,
        "metadata": {"user_id": _user_id(user)} if user else None,
        "service_tier": _TIERS.get(str(chat.get("service_tier"))),
        "output_config": given(config) or None,
    }
    if chat.get("web_search_options") is not None:
        dropped.append("web_search")
    return given(chat, *_SAME_NAME) | given(translated | tools), dropped


def _user_id(user: str) -> str:
    """The API refuses an email address, and a long id."""
    return digest(user) if "@" in user or len(user) > 256 else user


def _stop_sequences(stop: Any) -> list[Any]:
    """The API refuses one that is only white space."""
    listed = stop if isinstance(stop, list) else [stop] if stop else []
    return [sequence for sequence in listed if not isinstance(sequence, str) or sequence.strip()]


def _format(wanted: Json) -> tuple[Json | None, str]:
    """The format that the API is to enforce or, where it can't, an instruction for the system prompt."""
    schema = detail_of(wanted).get("schema")
    if not isinstance(schema, dict):
        return None, "Answer with one JSON object and nothing else." * (wanted.get("type") == "json_object")
    if (grammar := as_a_grammar(schema)) is not None:
        return {"type": "json_schema", "schema": grammar}, ""
    return None, f"Answer with one JSON value and nothing else. It must fit this schema: {to_text(schema)}"


def _other_tools(prompt: Prompt, upstream: Upstream) -> tuple[Json, list[str]]:
    """`_tools` for a client of another API, and those left out. `allowed_tools` narrows the list itself."""
    (theirs, dropped), ours, choice = portable_tools(prompt), prompt.tools, portable_choice(prompt)
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = set(map(name_of, detail_of(choice)["tools"]))
        theirs = [tool for tool in theirs if name_of(tool) in allowed]
        ours = [tool for tool in ours if tool.name in allowed]
        choice = str(detail_of(choice).get("mode"))
    may_be_strict = sum(bool(detail_of(tool).get("strict")) for tool in theirs) <= _MOST_STRICT_TOOLS
    declared = [_client_tool(tool, may_be_strict) for tool in theirs]
    return _tools(declared, ours, choice, prompt, upstream), dropped


def _tools(
    theirs: list[Json],
    ours: Sequence[OfferedTool],
    choice: str | Json | None,
    prompt: Prompt,
    upstream: Upstream,
) -> Json:
    """The fields `tools` and `tool_choice`. Each is None if it is to be left out."""
    if isinstance(choice, dict):
        chosen: Json = {"type": "tool", "name": name_of(choice)}
    else:
        chosen = {"type": _MODES.get(str(choice), "auto")}
    if prompt.request.is_sequential and chosen["type"] != "none":
        chosen["disable_parallel_tool_use"] = True
    tools = [*theirs, *(tool.encoded(_declare, upstream.max_description_chars) for tool in ours)]
    says_nothing = choice is None and len(chosen) == 1
    return {"tools": tools or None, "tool_choice": chosen if tools and not says_nothing else None}


def _client_tool(tool: Json, may_be_strict: bool) -> Json:
    kind, detail = tool.get("type", "function"), detail_of(tool)
    if kind == "custom":
        wanted = detail.get("format")
        grammar = detail_of(wanted) if isinstance(wanted, dict) else None
        detail = custom_as_function(name_of(tool), detail.get("description"), grammar)
    elif kind != "function":
        raise Unservable(
            "tools", f"holds one of type `{excerpt(str(kind))}`, which this model's upstream can't be sent"
        )
    declared = _declare(name_of(tool), text_of(detail.get("description")), detail.get("parameters") or {})
    if may_be_strict and detail.get("strict") and (grammar := as_a_grammar(declared["input_schema"])):
        return declared | {"input_schema": grammar, "strict": True}
    return declared


def _declare(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": for_a_tool(parameters)}
