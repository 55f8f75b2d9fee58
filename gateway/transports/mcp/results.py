"""An MCP result as typed parts."""

import base64
from collections.abc import Sequence
from typing import Any

from mcp import types

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import loads, loads_exactly, to_text
from gateway.core.results.path import text_of_parts
from gateway.core.tool_server import Blob, Output, Part, Resource, part_of
from gateway.transports.mcp.exact_numbers import STRUCTURED_TEXT

_SHORTEST_REPEAT = 32
_REPEAT = "[the binary data that comes with this result]"


def to_output(result: types.CallToolResult) -> Output:
    """Convert an MCP result to a tool's output, or raise a ToolFailure if the result is an error."""
    structured = result.structured_content
    parts = [part for block in result.content for part in _parts_of(block)]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    encoded = _base64_in(result.content)
    parts = [_without_repeats(part, encoded) if isinstance(part, str) else part for part in parts]
    notes = []
    if structured is not None and not texts:
        parts.insert(0, part_of(_for_the_model(result, encoded)))
    elif structured and not _is_held_in(texts, structured):
        notes.append(to_text(_for_the_model(result, encoded)))
    if result.is_error:
        message = text_of_parts([*parts, *notes]) or "The tool reported an error, and gave no reason."
        raise ToolFailure(Outcome.EXECUTION_FAILED, message)
    return Output(parts, structured, notes=notes)


def _for_the_model(result: types.CallToolResult, encoded: list[str]) -> Any:
    """A result's structuredContent with all its digits, and without the base64 of its binary parts."""
    exact = (result.meta or {}).get(STRUCTURED_TEXT)
    if not (isinstance(exact, str) or encoded):
        return result.structured_content
    text = exact if isinstance(exact, str) else to_text(result.structured_content)
    try:
        return loads_exactly(_without_repeats(text, encoded).encode())
    except ValueError:  # the server has set that field of `_meta` itself
        return result.structured_content


def _base64_in(blocks: Sequence[types.ContentBlock]) -> list[str]:
    """The base64 data of a result's binary parts, so that copies of it can be removed from the text.

    Very short data is left out: it might appear in a text by chance, and a copy of it costs next to nothing.
    """
    encoded = []
    for block in blocks:
        if isinstance(block, types.ImageContent | types.AudioContent):
            encoded.append(block.data)
        elif isinstance(block, types.EmbeddedResource) and isinstance(
            block.resource, types.BlobResourceContents
        ):
            encoded.append(block.resource.blob)
    return [data for data in encoded if len(data) >= _SHORTEST_REPEAT]


def _without_repeats(text: str, encoded: list[str]) -> str:
    for data in encoded:
        text = text.replace(data, _REPEAT)
    return text


def _is_held_in(texts: list[str], structured: Any) -> bool:
    """Whether the text blocks already say what the structured content says.

    Servers are meant to repeat it as text. The two may still differ in form, since SDKs wrap a lone value in
    an object, and split a list into one block for each item.
    """
    values = [_value_of(text) for text in texts]
    said = [*texts, *values, texts, values, "\n".join(texts)]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return any(value in said for value in (structured, *wrapped))


def _value_of(text: str) -> Any:
    try:
        return loads(text)
    except ValueError:
        return text


def _parts_of(block: types.ContentBlock) -> list[Part]:
    match block:
        case types.TextContent():
            return [block.text]
        case types.ImageContent() | types.AudioContent():
            return [_blob(block.mime_type, block.data)]
        case types.ResourceLink():
            link = "a data: URL" if str(block.uri).startswith("data:") else block.uri
            return [f"[link: {block.name}, {link}]" + (f" {block.description}" if block.description else "")]
    return parts_of_resource(block.resource)


def parts_of_resource(resource: types.TextResourceContents | types.BlobResourceContents) -> list[Part]:
    heading = Resource(str(resource.uri), resource.mime_type)
    if isinstance(resource, types.TextResourceContents):
        return [heading, resource.text]
    return [heading, _blob(resource.mime_type, resource.blob)]


def _blob(media_type: str | None, encoded: str) -> Part:
    try:
        return Blob(media_type, base64.urlsafe_b64decode(encoded + "=="))  # either alphabet, padded or not
    except ValueError:
        return "[binary data that is not valid base64]"
