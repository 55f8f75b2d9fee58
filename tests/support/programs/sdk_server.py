"""The contract suite's tools on the official MCP SDK. Usage: sdk_server.py TRANSPORT [PORT]"""

import asyncio
import os
import sys
from urllib.parse import unquote

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("contract", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
async def nap() -> str:
    await asyncio.sleep(60)


@server.tool()
def flood() -> str:
    return "x" * 300_000


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\0" * 100, format="png")


@server.tool()
def whoami(context: Context) -> str:
    meta = context.request_context.meta
    return " ".join(unquote(meta[name]) for name in ("X-Gateway-User", "X-Gateway-Run-Id", "Idempotency-Key"))


@server.tool()
async def climb(context: Context) -> str:
    await context.report_progress(1, 2, "halfway")
    await asyncio.sleep(0.1)
    return "top"


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def crash() -> str:
    os._exit(1)


server.run(sys.argv[1], **({"host": "127.0.0.1", "port": int(sys.argv[2])} if sys.argv[2:] else {}))
