"""An MCP result as typed parts."""

import base64
from typing import Any

from mcp import types

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import loads, to_text
from gateway.core.tools.results import text_of_parts
from gateway.core.tools.types import Blob, Output, Part, part_of


def to_output(result: types.CallToolResult) -> Output:
    structured = result.structured_content
    parts = [part for block in result.content for part in _parts_of(block)]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    notes = []
    if structured is not None and not texts:
        parts.insert(0, part_of(structured))
    elif structured and not _is_held_in(texts, structured):
        notes.append(to_text(structured))
    if result.is_error:
        message = text_of_parts([*parts, *notes]) or "The tool reported an error, and gave no reason."
        raise ToolFailure(Outcome.EXECUTION_FAILED, message)
    return Output(parts, structured, notes=notes)


def _is_held_in(texts: list[str], structured: Any) -> bool:
    """Servers should repeat it as text. SDKs wrap a lone value in an object, and split a list into blocks."""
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
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return [f"[resource: {resource.uri}]", resource.text]
    return [f"[resource: {resource.uri}]", _blob(resource.mime_type, resource.blob)]


def _blob(media_type: str | None, encoded: str) -> Part:
    try:
        return Blob(media_type, base64.urlsafe_b64decode(encoded + "=="))  # either alphabet, padded or not
    except ValueError:
        return "[binary data that is not valid base64]"
