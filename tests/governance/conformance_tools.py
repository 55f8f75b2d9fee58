"""An MCP server with the tools that the conformance suite's scenarios call."""

import asyncio
from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Audio, Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from pydantic import Field

server = MCPServer("conformance", log_level="CRITICAL")
IMAGE = Image(data=b"\x89PNG\r\n\x1a\n" + bytes(20), format="png")
RESOURCE = types.EmbeddedResource(
    resource=types.TextResourceContents(uri="test://note", mime_type="text/plain", text="A note.")
)
ANSWERS = {
    "test_simple_text": "Some text.",
    "test_image_content": IMAGE,
    "test_audio_content": Audio(data=b"RIFF", format="wav"),
    "test_embedded_resource": RESOURCE,
    "test_multiple_content_types": ["Some text.", IMAGE, RESOURCE],
}


def answering(answer):
    return lambda: answer


for name, answer in ANSWERS.items():
    server.add_tool(answering(answer), name, description="Gives its answer.")


@server.tool(description="Fails.")
def test_error_handling() -> str:
    raise ToolError("It has failed.")


@server.tool(description="Tells of its progress.")
async def test_tool_with_progress(context: Context) -> str:
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@server.tool(description="Takes an argument that travels as a header too.")
def test_routed(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


rich = Tool.from_function(answering("Done."), "json_schema_2020_12_tool", description="Has a rich schema.")
rich.parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["address"]}]}],
    "if": {"required": ["phone"]},
    "then": {"maxProperties": 1},
    "else": {"minProperties": 1},
    "additionalProperties": False,
}
server._tool_manager._tools[rich.name] = rich

if __name__ == "__main__":
    server.run("stdio")
