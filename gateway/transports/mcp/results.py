"""An MCP result as a tool message. Base64 is described, never shown."""

from mcp import types

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import to_text
from gateway.core.tools.types import Output, describe_binary


def to_output(result: types.CallToolResult) -> Output:
    structured = result.structured_content
    pieces = [_describe(block) for block in result.content]
    has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
    if structured is not None and not has_text:
        if not any(pieces) and not result.is_error:
            return Output(structured)
        pieces.insert(0, to_text(structured))
    text = "\n".join(filter(None, pieces))
    if result.is_error:
        raise ToolFailure(Outcome.EXECUTION_FAILED, text or "The tool reported an error, and gave no reason.")
    return Output(text, structured)


def _describe(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return describe_binary(block.mime_type, _decoded_size(block.data))
        case types.ResourceLink():
            link = "a data: URL" if str(block.uri).startswith("data:") else block.uri
            return f"[link: {block.name}, {link}]" + (f" {block.description}" if block.description else "")
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[resource: {resource.uri}]\n{resource.text}"
    return f"[resource: {resource.uri}] {describe_binary(resource.mime_type, _decoded_size(resource.blob))}"


def _decoded_size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4
