"""A server on the MCP SDK 1.9.0, which dies of a method that it doesn't know. Usage: TRANSPORT [PORT]"""

import sys

from mcp.server.fastmcp import Context, FastMCP

options = {"host": "127.0.0.1", "port": int(sys.argv[2])} if sys.argv[2:] else {}
server = FastMCP("old", log_level="CRITICAL", stateless_http="stateless" in sys.argv, **options)


@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2)
    return a + b


server.run(sys.argv[1])
