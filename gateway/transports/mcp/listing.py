"""A server's whole list of tools: every page, and without the entries that would spoil the rest."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from mcp import Client, types
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.tool_server import Hint, Listing, ToolSpec
from gateway.transports.mcp import resources

_MAX_PAGES = 1000
_HINTS = {
    "destructiveHint": Hint.DESTRUCTIVE,
    "readOnlyHint": Hint.READ_ONLY,
    "openWorldHint": Hint.OPEN_WORLD,
}
_STRICTEST_REVISION = "2025-11-25"
_problems: ContextVar[list[str]] = ContextVar("problems")


async def list_all(client: Client, wanted: Callable[[str], bool], *, with_resources: bool) -> Listing:
    tools = [tool for tool in resources.TOOLS if with_resources and wanted(tool.name)]
    if with_resources and client.server_capabilities.tools is None:
        return Listing(tools)
    problems: list[str] = []
    _problems.set(problems)
    cursors: list[str | None] = [None]
    while True:
        page = await client.list_tools(cursor=cursors[-1])
        tools += (_spec(tool) for tool in page.tools if wanted(tool.name))
        if page.next_cursor is None:
            return Listing(tools, problems)
        if page.next_cursor in cursors or len(cursors) == _MAX_PAGES:
            return Listing(tools, [*problems, "its list of tools has no last page, so some may be missing"])
        cursors.append(page.next_cursor)


async def sift(message: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """Middleware for the SDK, which would refuse a whole page for one malformed tool."""
    result = await send(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        result["tools"] = list(filter(None, map(_mended, result["tools"])))
    return result


def _mended(entry: Any) -> Json | None:
    """Only what we use of it. The SDK is stricter about an output schema than we are, so it is shown none."""
    try:
        kept = given(entry, "name", "title", "description")
        kept["inputSchema"] = {"type": "object"} | (entry.get("inputSchema") or {})
        validate_server_result("tools/list", _STRICTEST_REVISION, {"tools": [kept]})
    except (AttributeError, TypeError, ValidationError):
        name = entry.get("name") if isinstance(entry, dict) else entry
        _problems.get([]).append(f"`{excerpt(str(name))}` is left out, as its entry is not valid MCP")
        return None
    visibility = _within(entry, "_meta", "ui", "visibility")
    if isinstance(visibility, list) and "model" not in visibility:  # it is for an app's own interface
        return None
    if _within(entry, "execution", "taskSupport") == "required":
        _problems.get([]).append(f"`{excerpt(kept['name'])}` is left out, as it can only be run as a task")
        return None
    if not isinstance(output_schema := entry.get("outputSchema"), dict | None):
        _problems.get([]).append(
            f"`{excerpt(kept['name'])}` has an output schema that is no object; it is skipped"
        )
        output_schema = None
    return kept | {"_meta": {"outputSchema": output_schema, "hints": _hints_in(entry.get("annotations"))}}


def _within(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _hints_in(annotations: Any) -> list[str]:
    """The hints that a tool states in so many words. MCP's defaults would make every tool destructive."""
    said = annotations if isinstance(annotations, dict) else {}
    return [hint for name, hint in _HINTS.items() if said.get(name) is True]


def _spec(tool: types.Tool) -> ToolSpec:
    kept = tool.meta or {}
    description, hints = tool.description or tool.title or "", frozenset(kept.get("hints", ()))
    return ToolSpec(tool.name, description, tool.input_schema, kept.get("outputSchema"), hints=hints)
