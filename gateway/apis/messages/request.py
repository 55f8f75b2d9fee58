"""A client's Messages request, checked and read. Fields and blocks that we don't know pass through."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from gateway.apis.checks import check_count, objects, optional, require
from gateway.apis.messages.blocks import MESSAGES, UNSIGNED, OwnRequest, read_block
from gateway.apis.options import HOSTED_TOOL, check_options, name_of, request_with
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json, given, to_text
from gateway.core.messages.message import (
    ASSISTANT,
    TOOL,
    USER,
    Content,
    File,
    Image,
    Message,
    Opaque,
    Part,
    Raw,
    Text,
    ToolCall,
    ToolResult,
    paragraphs,
)
from gateway.core.messages.request import ModelRequest

_KINDS: dict[str, tuple[type, ...]] = {
    "max_tokens": (int,),
    "system": (str, list),
    "stream": (bool,),
    "metadata": (dict,),
    "stop_sequences": (list,),
    "thinking": (dict,),
    "output_config": (dict,),
    "tool_choice": (dict,),
}
_TEXT_FIELDS = {"text": ("text",), "tool_use": ("id", "name"), "tool_result": ("tool_use_id",)}
_MODES = {"auto": "auto", "any": "required", "none": "none"}
_EFFORTS = {"low": "low", "medium": "medium", "high": "high", "xhigh": "high", "max": "high"}


def read_request(body: Json, size: int, headers: Mapping[str, str]) -> ModelRequest:
    """Raises a 400 that names the field at fault.

    `size` is the body's, in bytes. `headers` are those that an upstream of this API is to get.
    """
    for name in body.keys() & _KINDS.keys():
        optional(body[name], name, *_KINDS[name])
    if not require(body.get("messages"), "messages", list):
        raise bad_request("messages", "must not be empty")
    check_count(body["messages"], "messages", size)
    messages = [_said("system", _blocks(body["system"], "system"), "system")] if body.get("system") else []
    for index, message in enumerate(body["messages"]):
        messages += _read_turn(message, f"messages[{index}]")
    check_options(options := _options(body))
    fields = {name: value for name, value in body.items() if name not in ("system", "messages")}
    request = request_with(MESSAGES, options, messages)
    return replace(request, own_options=fields, raw=OwnRequest(fields, dict(headers)))


def _read_turn(turn: Any, param: str) -> Iterator[Message]:
    """A user's turn becomes a message for each tool's result in it, and one for the rest."""
    role = require(turn, param, dict).get("role")
    if role not in (USER, ASSISTANT, "system"):
        raise bad_request(f"{param}.role", "must be `user`, `assistant` or `system`")
    blocks = _blocks(turn.get("content"), f"{param}.content")
    fields = {name: value for name, value in turn.items() if name not in ("role", "content")}
    if role == ASSISTANT:
        yield _answer(blocks, fields)
        return
    results = [block for block in blocks if block["type"] == "tool_result"]
    yield from (_result(block, f"{param}.content") for block in results)
    if fields or not results or len(results) < len(blocks):
        yield _said(role, [block for block in blocks if block["type"] != "tool_result"], param, fields)


def _blocks(content: Any, param: str) -> list[Json]:
    if isinstance(require(content, param, str, list), str):
        return [{"type": "text", "text": content}]
    blocks = objects(content, param)
    for at, block in enumerate(blocks):
        for name in _TEXT_FIELDS.get(require(block.get("type"), f"{param}[{at}].type", str), ()):
            require(block.get(name), f"{param}[{at}].{name}", str)
    return blocks


def _said(role: str, blocks: list[Json], param: str, fields: Json | None = None) -> Message:
    parts: list[Part] = list(map(read_block, blocks))
    raw = Raw(MESSAGES, fields=fields or None, items=blocks)
    for part in parts:
        if isinstance(part, Opaque):
            raw.obstacle = (
                param,
                f"holds a `{excerpt(part.kind)}` block, which only a Messages upstream takes",
            )
    return Message(role, parts, raw)


def _result(block: Json, param: str) -> Message:
    inner = _blocks(block.get("content") or [], f"{param}[].content")
    # A result that another API can't be sent would spoil the whole conversation, so it is described.
    parts: list[Content] = [
        Text(f"(a {part.kind if isinstance(part, Opaque) else 'document'} that this model can't be shown)")
        if isinstance(part, Opaque | File)
        else part
        for part in map(read_block, inner)
    ]
    text = paragraphs(*(part.text for part in parts if isinstance(part, Text)))
    has_images = any(isinstance(part, Image) for part in parts)
    result = ToolResult(
        block["tool_use_id"], text, parts if has_images else None, bool(block.get("is_error"))
    )
    return Message(TOOL, [result], Raw(MESSAGES, items=[block]))


def _answer(blocks: list[Json], fields: Json) -> Message:
    """Memory may put the model's own blocks in the place of these, so a mark for the cache is kept apart."""
    parts: list[Part] = []
    for block in blocks:
        if block["type"] == "text":
            parts.append(Text(block["text"]))
        elif block["type"] == "tool_use":
            parts.append(ToolCall(block["id"], block["name"], to_text(block.get("input", {}))))
        fields = fields | given(block, "cache_control")
    signed = [block for block in blocks if block.get("signature") != UNSIGNED]
    return Message(ASSISTANT, parts, Raw(MESSAGES, fields=fields or None, items=signed))


def _options(body: Json) -> Json:
    """What has a counterpart in the other APIs."""
    tools = [_tool(tool, f"tools[{at}]") for at, tool in enumerate(objects(body.get("tools"), "tools"))]
    choice, config = body.get("tool_choice") or {}, body.get("output_config") or {}
    shape = optional(config.get("format") or body.get("output_format"), "output_config.format", dict)
    translated = {
        "max_completion_tokens": body.get("max_tokens"),
        "stop": body.get("stop_sequences") or None,
        "user": optional((body.get("metadata") or {}).get("user_id"), "metadata.user_id", str),
        "tools": tools or None,
        "tool_choice": _choice(choice, tools) if choice else None,
        "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
        "reasoning_effort": _EFFORTS.get(str(config.get("effort"))),
        "response_format": _format(shape) if shape else None,
    }
    return given(body, "model", "stream", "temperature", "top_p") | given(translated)


def _tool(tool: Json, param: str) -> Json:
    """`strict` is left behind: OpenAI's would refuse the optional arguments that Anthropic's takes."""
    if tool.get("type") not in (None, "custom"):
        hosted = {"type": HOSTED_TOOL, "kind": tool["type"], "param": param, "is_optional": True}
        return hosted | {HOSTED_TOOL: given(tool, "name")}
    require(tool.get("name"), f"{param}.name", str)
    parameters = optional(tool.get("input_schema"), f"{param}.input_schema", dict)
    return {"type": "function", "function": given(tool, "name", "description") | {"parameters": parameters}}


def _choice(choice: Json, tools: list[Json]) -> str | Json:
    if choice.get("type") != "tool":
        if (mode := _MODES.get(str(choice.get("type")))) is None:
            raise bad_request("tool_choice.type", "must be `auto`, `any`, `tool` or `none`")
        return mode
    name = require(choice.get("name"), "tool_choice.name", str)
    kind = next((tool["type"] for tool in tools if name_of(tool) == name), "function")
    return {"type": kind, kind: {"name": name}}


def _format(shape: Json) -> Json:
    schema = require(shape.get("schema"), "output_config.format.schema", dict)
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
