"""A prompt's options as those of a Responses request. A Responses client's own go as they came."""

from gateway.apis.options import (
    HOSTED_TOOL,
    choice_of,
    detail_of,
    name_of,
    options_for_openai,
    portable_choice,
    refuse_chat_only_options,
)
from gateway.apis.reading import count_of
from gateway.apis.responses.items import own_request
from gateway.apis.schemas import for_a_tool
from gateway.apis.writing import with_settings
from gateway.config.settings import Upstream
from gateway.core.jsontext import Json, given
from gateway.core.messages.message import paragraphs
from gateway.core.model import Prompt

_SAME_NAME = (
    *("model", "stream", "temperature", "top_p", "parallel_tool_calls", "service_tier", "metadata", "user"),
    *("safety_identifier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("moderation", "top_logprobs"),
)
_CHAT_ONLY = (
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "verbosity", "logprobs"),
    *("seed", "stop", "frequency_penalty", "presence_penalty", "logit_bias"),
)
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_FEWEST_OUTPUT_TOKENS = 16  # that the API takes. Clients ask for one, to see whether a model is there.


def encode_responses(
    prompt: Prompt, upstream: Upstream, items: list[Json], *, wants_reasoning: bool
) -> tuple[Json, list[str]]:
    """The request, and the names of what the client asked for that was left out of it."""
    if (own := own_request(prompt.request)) is None:
        options, dropped = options_for_openai(prompt)
        body = _translated(options) | {"model": prompt.model}
        if options.get("web_search_options") is not None:
            dropped.append("web_search")
    else:
        body, dropped = own.fields | {"model": prompt.model}, []
        body.pop("previous_response_id", None)  # the gateway keeps these itself
    ours = [tool.encoded(_declare, upstream.max_description_chars) for tool in prompt.tools]
    body |= {"input": items, "tools": [*(body.get("tools") or ()), *ours], "tool_choice": _choice(prompt)}
    if prompt.system_prompt:
        body["instructions"] = paragraphs(prompt.system_prompt, body.get("instructions") or "")
    if not (body["tools"] or (own and prompt.request.client_tools)):
        body |= dict.fromkeys(["tool_choice", "parallel_tool_calls"])
    wanted = [*(body.get("include") or upstream.body.get("include") or ()), _ENCRYPTED_REASONING]
    include = [name for name in dict.fromkeys(wanted) if wants_reasoning or name != _ENCRYPTED_REASONING]
    body = given(body | {"tools": body["tools"] or None, "include": include, "store": False})
    if 0 < count_of(body, "max_output_tokens") < _FEWEST_OUTPUT_TOKENS:
        body["max_output_tokens"] = _FEWEST_OUTPUT_TOKENS
    return with_settings(body, upstream), dropped


def in_own_terms(fields: Json) -> Json:
    """Settings' fields that may be either API's, with those of Chat Completions translated or left out."""
    others = {name: value for name, value in fields.items() if name not in _CHAT_ONLY}
    translated = _translated(given(fields, *_CHAT_ONLY))
    return {name: value for name, value in translated.items() if value} | others


def _declare(name: str, description: str, parameters: Json) -> Json:
    """Not strict: that would make the model give every optional argument."""
    return {
        "type": "function",
        "name": name,
        "description": description,
        "parameters": for_a_tool(parameters),
        "strict": False,
    }


def _translated(chat: Json) -> Json:
    refuse_chat_only_options(chat)
    text = given({"format": _format(chat.get("response_format")), "verbosity": chat.get("verbosity")})
    return given(chat, *_SAME_NAME) | {
        "max_output_tokens": chat.get("max_completion_tokens") or chat.get("max_tokens"),
        "reasoning": given({"effort": chat.get("reasoning_effort")}) or None,
        "text": text or None,
        "include": ["message.output_text.logprobs"] if chat.get("logprobs") else None,
        "tools": list(map(_tool, chat.get("tools") or ())),
    }


def _format(wanted: Json | None) -> Json | None:
    if wanted and wanted.get("type") == "json_schema":
        return {"type": "json_schema", "strict": False, **given(detail_of(wanted))}
    return wanted


def _tool(tool: Json) -> Json:
    detail = given(detail_of(tool))
    if tool.get("type", "function") == "function":  # the two APIs differ in their default for `strict`
        return {
            "type": "function",
            "parameters": {"type": "object", "properties": {}},
            "strict": False,
            **detail,
        }
    if isinstance(wanted := detail.get("format"), dict) and wanted.get("type") == "grammar":
        detail["format"] = {"type": "grammar", **detail_of(wanted)}
    return {"type": "custom", **detail} if tool["type"] == "custom" else tool


def _choice(prompt: Prompt) -> str | Json | None:
    choice = choice_of(prompt) if own_request(prompt.request) else portable_choice(prompt)
    if not isinstance(choice, dict):
        return "required" if choice == "any" else choice
    if choice.get("type") != "allowed_tools":
        return _chosen(choice, prompt)
    allowed = detail_of(choice)
    tools = [_chosen(tool, prompt) for tool in allowed["tools"]]
    return {"type": "allowed_tools", "mode": allowed.get("mode", "auto"), "tools": tools}


def _chosen(tool: Json, prompt: Prompt) -> Json:
    own = own_request(prompt.request)
    if own is not None and tool["type"] == HOSTED_TOOL:
        chosen: Json = tool["chosen"]
        return chosen
    if own is not None and (declared := own.tools.get(name_of(tool))):
        return given(declared, "type", "name", "namespace")
    return {"type": tool.get("type", "function"), "name": name_of(tool)}
