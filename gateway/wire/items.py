"""The Responses API's calls as those of Chat Completions, and back.

Chat Completions has no namespaces and no tool search, and takes a custom tool only at the top. So all of
these become functions, and the client's declarations say what each function stands for.
"""

import re
from collections.abc import Mapping

from gateway.core.digests import digest
from gateway.core.jsontext import Json, object_in, to_text
from gateway.core.messages import arguments_of, detail_of, name_of
from gateway.wire.custom_tools import custom_input

RESPONSES = "responses"
TOOL_SEARCH = "tool_search"
# A reasoning item of the gateway's own making has one of these as its `encrypted_content`. It names the field
# that the text came in, since a provider takes reasoning back only under its own name for it.
REASONING_FIELDS = {"gateway:reasoning_content": "reasoning_content", "gateway:reasoning": "reasoning"}
CHAT_USAGE_NAMES = {
    "input_tokens": "prompt_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens": "completion_tokens",
    "output_tokens_details": "completion_tokens_details",
}

_DEFAULT_NAMESPACE = "functions"  # OpenAI's name for the top level
_OUTPUT_OF = {"tool_search_call": "tool_search_output"} | {
    f"{kind}_call": f"{kind}_call_output"
    for kind in ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")
}
_ACCEPTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def flat_name(name: str, namespace: object) -> str:
    if not namespace or namespace == _DEFAULT_NAMESPACE:
        return name
    joined = f"{namespace}__{name}"
    return joined if _ACCEPTABLE_NAME.fullmatch(joined) else f"{name[:57]}_{digest(joined)[:6]}"


def is_call(item: Json) -> bool:
    """Whether the gateway or the client is to answer this item, unless its output comes with it."""
    return item.get("type") in _OUTPUT_OF and _is_ours_to_answer(item)


def is_output(item: Json) -> bool:
    return item.get("type") in _OUTPUT_OF.values() and _is_ours_to_answer(item)


def _is_ours_to_answer(item: Json) -> bool:
    return isinstance(item.get("call_id"), str) and item.get("execution") != "server"


def seal_of(item: Json) -> str | None:
    """The digest of an item's encrypted content, if a provider made it."""
    content = item.get("encrypted_content")
    return (
        digest(content) if isinstance(content, str) and content and content not in REASONING_FIELDS else None
    )


def as_native(items: list[Json]) -> Json:
    """What a message carries of the items that it was made from."""
    seals = [seal for item in items if (seal := seal_of(item))]
    return {"api": RESPONSES, "parts": items} | ({"seals": seals} if seals else {})


def without_dropped_calls(items: list[Json], message: Json) -> list[Json]:
    """A message's items, without the calls that it no longer makes."""
    kept = {call.get("id") for call in message.get("tool_calls") or ()}
    kept |= {item["call_id"] for item in items if is_output(item)}
    return [item for item in items if not is_call(item) or item["call_id"] in kept]


def call_of(item: Json) -> Json:
    """An item whose name and arguments have been checked, as a call."""
    kind, name = item["type"], flat_name(str(item.get("name")), item.get("namespace"))
    if kind == "function_call":
        detail = {"name": name, "arguments": item["arguments"]}
    elif kind == "custom_tool_call" and item.get("namespace"):
        detail = {"name": name, "arguments": to_text({"input": item["input"]})}
    elif kind == "custom_tool_call":
        return {"id": item["call_id"], "type": "custom", "custom": {"name": name, "input": item["input"]}}
    elif kind == "tool_search_call":
        detail = {"name": TOOL_SEARCH, "arguments": to_text(item.get("arguments") or {})}
    else:
        return {"id": item["call_id"], "type": kind, kind: item}
    return {"id": item["call_id"], "type": "function", "function": detail}


def item_of(call: Json, declared: Mapping[str, Json]) -> Json:
    """A call as an item with no id. `declared` has the client's tools, by their flat names."""
    if "function" not in call and "custom" not in call:
        return detail_of(call)
    tool, text = declared.get(name_of(call), {}), arguments_of(call)
    known = {"call_id": call.get("id"), "name": tool.get("name", name_of(call))}
    if namespace := tool.get("namespace"):
        known["namespace"] = namespace
    if "custom" in call:
        return {"type": "custom_tool_call", **known, "input": text}
    if tool.get("type") == "custom":
        return {"type": "custom_tool_call", **known, "input": custom_input(text)}
    if tool.get("type") == TOOL_SEARCH:
        search = {"call_id": known["call_id"], "execution": "client", "arguments": object_in(text)}
        return {"type": "tool_search_call", **search}
    return {"type": "function_call", **known, "arguments": text}
