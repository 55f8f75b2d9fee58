"""A prompt as a Chat Completions request. Fields that we don't know pass through."""

import itertools
from collections.abc import Iterator
from typing import Any

from gateway.config.settings import Upstream
from gateway.core.jsontext import Json
from gateway.core.messages import paragraphs_of, text_of
from gateway.core.model import Prompt
from gateway.core.native import NATIVE, native_of, without_native
from gateway.upstream.writing import (
    content_parts,
    portable_choice,
    portable_messages,
    portable_tools,
    result_parts,
    with_settings,
)

_SYSTEM = ("system", "developer")
_IMAGES_FOLLOW = "(the image follows)"


def encode_chat(prompt: Prompt, upstream: Upstream) -> tuple[Json, list[str]]:
    """The request, and the client's tools that were left out of it."""
    tools, dropped = portable_tools(prompt)
    ours = [tool.encoded(_declare, upstream.max_description_chars) for tool in prompt.tools]
    body: Json = prompt.body | {"messages": _messages(prompt, upstream), "tools": [*tools, *ours]}
    if (choice := portable_choice(prompt)) is None:
        body.pop("tool_choice", None)
    else:
        body["tool_choice"] = choice
    if body.get("stream"):  # tokens are counted whether or not the client asks for them
        body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
    body = with_settings(body, upstream)
    if not (tools or ours):  # providers refuse these on their own
        for name in ("tools", "tool_choice", "parallel_tool_calls"):
            body.pop(name, None)
    return body, dropped


def _declare(name: str, description: str, parameters: Json) -> Json:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _messages(prompt: Prompt, upstream: Upstream) -> list[Json]:
    messages: list[Json] = prompt.body["messages"]
    # Histories are long, and most have only messages that can go as they are.
    if [
        message
        for message in messages
        if len(message) > 2 and (NATIVE in message or _is_result_in_parts(message))
    ]:
        messages = list(_translated(portable_messages(messages), prompt, upstream))
    if prompt.system_prompt or prompt.native:
        messages = _with_one_system_message(messages, prompt)
    if upstream.drop_fields or upstream.fill_fields:
        messages = [_in_dialect(message, upstream) for message in messages]
    return messages


def _is_result_in_parts(message: Json) -> bool:
    return message["role"] == "tool" and isinstance(message.get("content"), list)


def _translated(messages: list[Json], prompt: Prompt, upstream: Upstream) -> Iterator[Json]:
    """A tool message can't hold an image, so a reply's images follow all its results, as the user's."""
    images: list[Json] = []
    for message in messages:
        if images and message["role"] != "tool":
            yield {"role": "user", "content": images}
            images = []
        plain = without_native(message)
        if message["role"] == "tool" and (parts := result_parts(message, prompt, upstream)):
            images.append({"type": "text", "text": f"From the tool call {message['tool_call_id']}:"})
            images += (part for part in parts if part.get("type") == "image_url")
            texts = (_IMAGES_FOLLOW if part.get("type") == "image_url" else text_of([part]) for part in parts)
            plain = plain | {"content": "\n".join(texts)}
        elif message["role"] == "system" and NATIVE in message and _is_text(message["content"]):
            plain["content"] = paragraphs_of(message["content"])  # some servers take only a string
        elif "issuer" in native_of(message):  # another API's reasoning, in a field that some would refuse
            plain.pop("reasoning_content", None)
        yield plain
    if images:
        yield {"role": "user", "content": images}


def _is_text(content: Any) -> bool:
    return all(part.get("type") == "text" for part in content_parts(content))


def _with_one_system_message(messages: list[Json], prompt: Prompt) -> list[Json]:
    """Many chat templates take only one. Those that a Chat Completions client itself sent are its affair."""
    leading = list(itertools.takewhile(lambda message: message["role"] in _SYSTEM, messages))
    leading = leading if prompt.native else leading[:1]
    contents = [
        content
        for content in (prompt.system_prompt, *(message.get("content") for message in leading))
        if content
    ]
    if not contents:
        return messages
    if all(isinstance(content, str) for content in contents):
        joined: object = "\n\n".join(contents)
    else:
        joined = [part for content in contents for part in content_parts(content)]
    first = leading[0] if leading else {"role": "system"}
    return [first | {"content": joined}, *messages[len(leading) :]]


def _in_dialect(message: Json, upstream: Upstream) -> Json:
    if message["role"] == "assistant":
        message = message | {
            name: fill for name, fill in upstream.fill_fields.items() if message.get(name) is None
        }
    if message.get("tool_calls"):
        message = message | {"tool_calls": [_without(call, upstream) for call in message["tool_calls"]]}
    return _without(message, upstream)


def _without(fields: Json, upstream: Upstream) -> Json:
    return {name: value for name, value in fields.items() if name not in upstream.drop_fields}
