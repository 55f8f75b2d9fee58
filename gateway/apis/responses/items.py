"""What both directions need to know of the Responses API's items: its calls as typed parts, and back.

Other APIs have no namespaces and no tool search, and take a custom tool only at the top. So all of
these become functions, and the client's declarations say what each function stands for.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from gateway.apis.custom_tools import custom_input
from gateway.apis.options import detail_of
from gateway.core.digests import digest
from gateway.core.jsontext import Json, given, object_in, to_text
from gateway.core.messages.events import Delta
from gateway.core.messages.message import Message, Raw, ToolCall, with_texts_rewritten
from gateway.core.messages.request import ModelRequest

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


class OwnRequest(NamedTuple):
    """A Responses client's request, for an upstream that speaks the same API."""

    fields: Json  # all but the conversation
    tools: Mapping[str, Json]  # how the client declared each tool, by its flat name


class ItemEvent(Delta, kw_only=True):
    """An upstream's event, passed on as it came to a Responses client.

    Every item that these events tell of has an id, and ends with an `output_item.done` event.
    """

    event: Json
    item_id: str | None = None  # of the item that it is about

    def corrected(self, text: str, rewrite: Callable[[str], str]) -> Delta:
        if self.text and "delta" in self.event:
            return replace(self, text=text, event=self.event | {"delta": text})
        return replace(self, text=text, event=with_texts_rewritten(self.event, rewrite))


def own_request(request: ModelRequest) -> OwnRequest | None:
    """The client's original request if it speaks Responses, and otherwise None."""
    return request.raw if isinstance(request.raw, OwnRequest) else None


def flat_name(name: str, namespace: object) -> str:
    """A tool's name for APIs that have no namespaces: `namespace__name`.

    If providers would refuse that name, the tool's own name is used with a hash after it.
    """
    if not namespace or namespace == _DEFAULT_NAMESPACE:
        return name
    joined = f"{namespace}__{name}"
    return joined if _ACCEPTABLE_NAME.fullmatch(joined) else f"{name[:57]}_{digest(joined)[:6]}"


def is_call(item: Json) -> bool:
    """Whether an item is a call for the gateway or the client to answer, and not one that the provider runs.

    The caller must still check whether the call's output has come with it.
    """
    return item.get("type") in _OUTPUT_OF and _is_ours_to_answer(item)


def is_output(item: Json) -> bool:
    """Whether an item is the output of a call of the kind that `is_call` accepts."""
    return item.get("type") in _OUTPUT_OF.values() and _is_ours_to_answer(item)


def _is_ours_to_answer(item: Json) -> bool:
    return isinstance(item.get("call_id"), str) and item.get("execution") != "server"


def reasoning_digest(item: Json) -> str | None:
    """The digest of an item's encrypted content, if a provider made it."""
    content = item.get("encrypted_content")
    return (
        digest(content) if isinstance(content, str) and content and content not in REASONING_FIELDS else None
    )


def raw_of(items: list[Json]) -> Raw:
    """What a message keeps of the items that it was made from."""
    return Raw(RESPONSES, items=items, encrypted=tuple(filter(None, map(reasoning_digest, items))))


def without_dropped_calls(items: list[Json], message: Message) -> list[Json]:
    """A message's items, without the calls that it no longer makes."""
    kept = {call.id for call in message.calls} | {item["call_id"] for item in items if is_output(item)}
    return [item for item in items if not is_call(item) or item["call_id"] in kept]


def call_of(item: Json) -> ToolCall:
    """Convert a call's item to a ToolCall. Its name and arguments must have been checked already."""
    kind, call_id = item["type"], item["call_id"]
    name = flat_name(str(item.get("name")), item.get("namespace"))
    if kind == "function_call":
        return ToolCall(call_id, name, item["arguments"])
    if kind == "custom_tool_call" and item.get("namespace"):
        return ToolCall(call_id, name, to_text({"input": item["input"]}))
    if kind == "custom_tool_call":
        return ToolCall(call_id, name, item["input"], "custom")
    if kind == "tool_search_call":
        return ToolCall(call_id, TOOL_SEARCH, to_text(item.get("arguments") or {}))
    return ToolCall(call_id, "", "", kind, {kind: item})


def item_of(call: ToolCall, declared: Mapping[str, Json]) -> Json:
    """A call as an item with no id. `declared` has the client's tools, by their flat names."""
    if call.kind not in ("function", "custom"):
        return detail_of({"type": call.kind} | (call.extras or {}))
    tool = declared.get(call.name, {})
    known = {"call_id": call.id, "name": tool.get("name", call.name)} | given(tool, "namespace")
    if call.kind == "custom":
        return {"type": "custom_tool_call", **known, "input": call.arguments}
    if tool.get("type") == "custom":
        return {"type": "custom_tool_call", **known, "input": custom_input(call.arguments)}
    if tool.get("type") == TOOL_SEARCH:
        search = {"call_id": call.id, "execution": "client", "arguments": object_in(call.arguments)}
        return {"type": "tool_search_call", **search}
    return {"type": "function_call", **known, "arguments": call.arguments}
