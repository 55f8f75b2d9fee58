"""Content blocks as typed parts, and back."""

import base64
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from gateway.apis.images import ImageLimits, fitting
from gateway.apis.reading import text_of
from gateway.apis.writing import unservable_part
from gateway.core.jsontext import Json, object_in
from gateway.core.messages.message import Content, File, Image, Opaque, Part, Text, ToolCall
from gateway.core.messages.request import ModelRequest

MESSAGES = "messages"
THINKING = ("thinking", "redacted_thinking")
# Stands for the signature of reasoning that came in another API. Such a block is never sent to an upstream.
UNSIGNED = "gateway:unsigned"
IMAGE_LIMITS = ImageLimits(size=5 * 1024 * 1024, side=8000)

_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


class OwnRequest(NamedTuple):
    """A Messages client's request, for an upstream of the same API."""

    fields: Json  # all but `system` and `messages`
    headers: dict[str, str]  # its version and betas, title-cased


def own_request(request: ModelRequest) -> OwnRequest | None:
    return request.raw if isinstance(request.raw, OwnRequest) else None


def read_block(block: Json) -> Content:
    """A block of a user's message or of a tool's result, in the form that any API can be sent."""
    kind, source = block["type"], block.get("source")
    source = source if isinstance(source, dict) else {}
    match kind, source.get("type"):
        case "text", _:
            return Text(block["text"])
        case "tool_reference", _:
            return Text(f"The tool {block.get('tool_name')} can now be called.")
        case "image", "url":
            return Image(text_of(source.get("url")))
        case "image", "base64":
            return Image(_data_url(source))
        case "document", "base64":
            return File(_data_url(source), text_of(block.get("title")) or "document.pdf")
        case "document", "text":
            return Text(text_of(source.get("data")))
    return Opaque(kind, block)


def write_blocks(parts: Sequence[Part]) -> list[Json]:
    """Raises Unservable for a part that no block can hold."""
    blocks = []
    for part in parts:
        match fitting(part, IMAGE_LIMITS):
            case Text(text=text):
                blocks += text_blocks(text)
            case Image(url=url):
                blocks.append({"type": "image", "source": _source(url)})
            case File(data=str(data)):
                blocks.append({"type": "document", "source": _document_source(data)})
            case File():
                raise unservable_part("file")
            case Opaque(kind=kind):
                raise unservable_part(kind)
    return blocks


def text_blocks(text: str) -> list[Json]:
    """One text block, or none for a blank text, which the API refuses."""
    return [{"type": "text", "text": text}] if text.strip() else []


def tool_use(call: ToolCall, call_id: str) -> Json:
    given_input = {"input": call.arguments} if call.kind == "custom" else object_in(call.arguments)
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": given_input}


def _data_url(source: Json) -> str:
    return f"data:{source.get('media_type')};base64,{source.get('data')}"


def _document_source(data: str) -> Json:
    """The API takes a PDF in base64, and text only as it is."""
    source = _source(data if data.startswith("data:") else f"data:application/pdf;base64,{data}")
    if source.get("media_type", "").startswith("text/"):
        with contextlib.suppress(ValueError):
            text = base64.b64decode(source["data"]).decode(errors="replace")
            return {"type": "text", "media_type": "text/plain", "data": text}
    return source


def _source(url: str) -> Json:
    if inline := _DATA_URL.match(url):
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}
