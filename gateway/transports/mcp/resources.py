"""An MCP server's resources, as two ordinary tools that only read."""

import contextlib

from mcp import Client, MCPError, types

from gateway.core.jsontext import Json, given, to_text
from gateway.core.tool_server import Invocation, ToolSpec

LIST, READ = "list_resources", "read_resource"
TOOLS = (
    ToolSpec(
        LIST,
        "List the server's resources, and the templates of the URIs of others.",
        {"type": "object", "properties": {"cursor": {"type": "string", "description": "For the next page."}}},
        read_only=True,
    ),
    ToolSpec(
        READ,
        "Read one of the server's resources.",
        {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
        read_only=True,
    ),
)


async def call(client: Client, invocation: Invocation) -> types.CallToolResult:
    """Answers as a tool of the server's would. Raises the SDK's errors."""
    if invocation.tool == READ:
        read = await client.read_resource(invocation.arguments["uri"])
        return types.CallToolResult(content=[types.EmbeddedResource(resource=one) for one in read.contents])
    cursor = invocation.arguments.get("cursor")
    page = await client.list_resources(cursor=cursor)
    listed = {"resources": list(map(_described, page.resources)), "next_cursor": page.next_cursor}
    if cursor is None:
        with contextlib.suppress(MCPError):  # a server need not have templates
            templates = (await client.list_resource_templates()).resource_templates
            listed["templates"] = list(map(_described, templates)) or None
    return types.CallToolResult(content=[types.TextContent(text=to_text(given(listed)))])


def _described(resource: types.Resource | types.ResourceTemplate) -> Json:
    fields = {"uri", "uri_template", "name", "description", "mime_type", "size"}
    return resource.model_dump(mode="json", include=fields, exclude_none=True)
