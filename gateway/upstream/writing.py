"""What the encoders of every model API share."""

import itertools
import re
from typing import Any

from gateway.config.settings import Upstream
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.messages import detail_of, paragraphs_of
from gateway.core.model import Prompt
from gateway.core.native import HOSTED_TOOL, ITEM_ROLE, STORED_IMAGE, native_of
from gateway.upstream.faults import Unservable

_WEB_SEARCH = re.compile(r"web_search(?:_preview)?(?:_\d{4}_\d\d_\d\d)?")
_SAME_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def with_settings(body: Json, upstream: Upstream) -> Json:
    """The request with the upstream's `body` where it has none, and its fields dropped and renamed."""
    for name, value in upstream.body.items():
        if isinstance(value, dict) and isinstance(body.get(name), dict):
            body = body | {name: value | body[name]}
        elif body.get(name) is None and body.get(_SAME_FIELD.get(name, name)) is None:
            body = body | {name: value}
    if upstream.drop_fields or upstream.rename_fields:
        kept = (name for name in body if name not in upstream.drop_fields)
        body = {upstream.rename_fields.get(name, name): body[name] for name in kept}
    return body


def refuse_chat_only_fields(body: Json) -> None:
    """Leaving one of these out would give the client an answer of another shape than it asked for."""
    modalities = body.get("modalities")
    asked = {
        "n": (body.get("n") or 1) > 1,
        "audio": body.get("audio"),
        "modalities": isinstance(modalities, list) and "audio" in modalities,
        "functions": body.get("functions"),
    }
    for name in (name for name, is_asked in asked.items() if is_asked):
        raise Unservable(
            name, "can't be served by this model's upstream, which doesn't speak Chat Completions"
        )


def portable_messages(messages: list[Json]) -> list[Json]:
    """The messages that an API other than the client's can be sent. Raises if it would lose their meaning."""
    for message in messages:
        if obstacle := native_of(message).get("obstacle"):
            raise Unservable(*obstacle)
    return [message for message in messages if message["role"] != ITEM_ROLE]


def portable_tools(prompt: Prompt) -> tuple[list[Json], list[str]]:
    """The client's tools that another API can be sent, and the hosted ones that are left out."""
    tools, dropped = [], []
    for tool in prompt.body.get("tools") or ():
        if tool.get("type") != HOSTED_TOOL or prompt.native is None:
            tools.append(tool)
        elif _WEB_SEARCH.fullmatch(tool["kind"]):
            dropped.append(tool["kind"])
        else:
            raise Unservable(
                tool["param"], f"is `{excerpt(tool['kind'])}`, a hosted tool that can't be served here"
            )
    return tools, dropped


def portable_choice(prompt: Prompt) -> str | Json | None:
    choice: str | Json | None = prompt.body.get("tool_choice")
    if not isinstance(choice, dict) or prompt.native is None:
        return choice
    if choice["type"] == "allowed_tools":
        allowed = [tool for tool in detail_of(choice)["tools"] if tool["type"] != HOSTED_TOOL]
        return choice | {"allowed_tools": detail_of(choice) | {"tools": allowed}} if allowed else "none"
    if choice["type"] == HOSTED_TOOL:
        raise Unservable("tool_choice", "names a hosted tool that can't be served here")
    return choice


def content_parts(content: Any) -> list[Json]:
    """A message's content as parts, whether it is a string, parts or null."""
    parts: list[Json] = []
    present = (part for part in (content if isinstance(content, list) else [content]) if part is not None)
    for are_objects, group in itertools.groupby(present, lambda part: isinstance(part, dict)):
        alike = list(group)
        parts += alike if are_objects else [{"type": "text", "text": paragraphs_of(alike)}]
    return parts


def result_parts(message: Json, prompt: Prompt, upstream: Upstream) -> list[Json] | None:
    """A tool message's text and images, as this upstream is to see them. None if it is only text."""
    content = native_of(message).get("content") or message.get("content")
    if not isinstance(content, list):
        return None
    parts = []
    for part in content_parts(content):
        if part.get("type") != STORED_IMAGE:
            parts.append(part)
        elif upstream.tool_images and (url := prompt.images.get(str(part.get("digest")))):
            parts.append({"type": "image_url", "image_url": {"url": url}})
        else:
            parts.append({"type": "text", "text": part.get("text")})
    return parts if any(part.get("type") == "image_url" for part in parts) else None


def image_of(part: Json) -> Json:
    """The `url` and any `detail` of an `image_url` part."""
    image = part.get("image_url")
    image = image if isinstance(image, dict) else {"url": image}
    if not isinstance(image.get("url"), str):
        raise Unservable("messages", "holds an image with no URL")
    return image


def unservable_part(part: Json) -> Unservable:
    kind = excerpt(str(part.get("type")))
    return Unservable("messages", f"holds a part of type `{kind}`, which this model's upstream can't be sent")
