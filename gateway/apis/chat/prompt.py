"""A prompt as a Chat Completions request. Fields that we don't know pass through."""

import itertools

from gateway.apis.chat.messages import CHAT, write, write_part
from gateway.apis.images import OPENAI_IMAGE_LIMITS
from gateway.apis.options import options_for_openai, portable_choice
from gateway.apis.schemas import for_a_tool
from gateway.apis.writing import portable_messages, prose_of, result_with_images, with_settings
from gateway.config.settings import Upstream
from gateway.core.jsontext import Json
from gateway.core.messages.message import (
    ASSISTANT,
    SYSTEM_ROLES,
    TOOL,
    USER,
    Content,
    Image,
    Message,
    Part,
    Text,
    paragraphs,
)
from gateway.core.messages.own_words import is_aside
from gateway.core.model import Prompt

_IMAGES_FOLLOW = "(the image follows)"
_BETWEEN = {"role": ASSISTANT, "content": "I have read the results."}


def encode_chat(prompt: Prompt, upstream: Upstream) -> tuple[Json, list[str]]:
    """The request, and the client's tools that were left out of it."""
    is_ours = prompt.request.api == CHAT
    options, dropped = (prompt.request.options, []) if is_ours else options_for_openai(prompt)
    tools = options.get("tools") or ()
    ours = [tool.encoded(_declare, upstream.max_description_chars) for tool in prompt.tools]
    body: Json = options | {
        "model": prompt.model,
        "messages": _messages(prompt, upstream),
        "tools": [*tools, *ours],
    }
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
        "function": {"name": name, "description": description, "parameters": for_a_tool(parameters)},
    }


def _messages(prompt: Prompt, upstream: Upstream) -> list[Json]:
    messages = prompt.messages
    if prompt.request.api != CHAT:
        messages = _with_one_system_message(list(portable_messages(messages)), prompt.system_prompt)
    elif prompt.system_prompt:  # any others that such a client sent are its own affair
        messages = _with_one_system_message(messages[:1], prompt.system_prompt) + messages[1:]
    written = _written(messages, upstream)
    if upstream.drop_fields or upstream.fill_fields:
        return [_in_dialect(message, upstream) for message in written]
    return written


def _written(messages: list[Message], upstream: Upstream) -> list[Json]:
    """The messages in an order that every provider takes.

    A tool's message can't hold an image, so a reply's images follow all its results, as the user's. And
    Mistral takes only the assistant's message after a result. So a client's note joins the result before it,
    and anything else gets a line of the assistant's first. A client's own order is left as it is.
    """
    written: list[Json] = []
    images: list[Content] = []
    open_result: Message | None = None  # the last message, if it is a result

    def show_images() -> None:
        if images:
            written.extend((_BETWEEN, {"role": USER, "content": list(map(write_part, images))}))
            images.clear()

    for message in messages:
        if message.role == TOOL:
            written.append(_result(message, images, upstream))
            open_result = message
            continue
        if open_result is not None:
            needs_parting = message.role != ASSISTANT and not _came_so(open_result, message)
            if needs_parting and is_aside(message) and isinstance(said := written[-1].get("content"), str):
                written[-1] = written[-1] | {"content": paragraphs(said, prose_of(message))}
                continue
            if needs_parting and not images:
                written.append(_BETWEEN)
            show_images()
            open_result = None
        raw = message.raw
        written.append(raw.verbatim if raw and raw.verbatim else write(message))
    show_images()
    return written


def _came_so(*messages: Message) -> bool:
    """Whether a client of this API sent all of these messages as they are."""
    return all(message.raw is not None and message.raw.verbatim is not None for message in messages)


def _result(message: Message, images: list[Content], upstream: Upstream) -> Json:
    """A tool's message. Its images are added to `images`."""
    result = message.result
    if (
        result is None
        or not result.parts
        or not (parts := result_with_images(result, upstream, OPENAI_IMAGE_LIMITS))
    ):
        return write(message)
    if shown := [part for part in parts if isinstance(part, Image)]:
        images += (Text(f"From the tool call {result.call_id}:"), *shown)
    texts = (
        part.text if isinstance(part, Text) else _IMAGES_FOLLOW if isinstance(part, Image) else ""
        for part in parts
    )
    return write(message) | {"content": "\n".join(texts)}


def _with_one_system_message(messages: list[Message], system_prompt: str) -> list[Message]:
    """The agent's prompt and the leading system messages as one, since many chat templates take only one."""
    leading = list(itertools.takewhile(lambda message: message.role in SYSTEM_ROLES, messages))
    parts: list[Part] = [Text(system_prompt)] if system_prompt else []
    parts += (part for message in leading for part in message.parts)
    if not parts:
        return messages
    plain = [part.text for part in parts if isinstance(part, Text) and not part.extras]
    if len(plain) == len(parts):
        parts = [Text(paragraphs(*plain))]
    first = leading[0].with_parts(parts) if leading else Message("system", parts)
    return [first, *messages[len(leading) :]]


def _in_dialect(message: Json, upstream: Upstream) -> Json:
    """With the upstream's `fill_fields`, and without its `drop_fields`."""
    if message["role"] == ASSISTANT:
        message = message | {
            name: fill for name, fill in upstream.fill_fields.items() if message.get(name) is None
        }
    if message.get("tool_calls"):
        message = message | {"tool_calls": [_without(call, upstream) for call in message["tool_calls"]]}
    return _without(message, upstream)


def _without(fields: Json, upstream: Upstream) -> Json:
    return {name: value for name, value in fields.items() if name not in upstream.drop_fields}
