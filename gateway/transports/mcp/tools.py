"""Lists and calls an MCP server's tools over one lasting connection, which is replaced when it ends."""

import asyncio
import logging
import time
from collections.abc import Callable
from fnmatch import fnmatchcase

from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.inbound import x_mcp_header_map
from pydantic import ValidationError

from gateway.config.servers import McpServer
from gateway.core.errors import Outcome, SetupError, ToolFailure
from gateway.core.tool_server import Invocation, Listing, Output
from gateway.transports.mcp.connection import McpConnection
from gateway.transports.mcp.http import NotSent
from gateway.transports.mcp.listing import list_all
from gateway.transports.mcp.opening import Authorization, explain
from gateway.transports.mcp.results import to_output

_STEADY_AFTER = 10.0  # a connection that ends sooner counts towards the back-off
_LONGEST_PAUSE = 4.0

# The SDK logs tracebacks, with URLs in them, for faults that are reported here in a line.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class McpTools:
    def __init__(self, name: str, settings: McpServer, authorization: Authorization | None = None) -> None:
        """With an authorization, the SDK's OAuthError passes through. The call has then not run."""
        self._name = name
        self._settings = settings
        self._authorization = authorization
        self._changed: Callable[[], None] = lambda: None
        self._connections: list[McpConnection] = []  # the last is current; earlier ones are draining
        self._pause = 0.0
        self._with_headers: set[str] = set()  # the tools that want arguments repeated in headers

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        self._changed = changed
        was_open = bool(self._connections) and self._connections[-1].is_open
        try:
            return await self._list()
        except SetupError:
            if not was_open or self._connections[-1].is_open:
                raise
        return await self._list()  # the server may only have forgotten its session

    async def call(self, invocation: Invocation) -> Output:
        try:
            return await self._call(invocation)
        except SessionNotFoundError:  # a sure refusal, so sending it again is safe
            self._changed()
        try:
            return await self._call(invocation)
        except SessionNotFoundError:
            raise self._unavailable("it keeps losing its session") from None

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _current(self) -> McpConnection:
        if self._connections and (latest := self._connections[-1]).ended is not None:
            age = time.monotonic() - latest.began
            if age < self._pause:
                raise SetupError(latest.ended)
            crashing = age < _STEADY_AFTER and self._settings.command is not None
            self._pause = min(self._pause * 2 or 0.5, _LONGEST_PAUSE) if crashing else 0.0
        if not self._connections or self._connections[-1].ended is not None:
            draining = [connection for connection in self._connections if not connection.task.done()]
            self._connections = [
                *draining,
                McpConnection(self._settings, self._authorization, lambda: self._changed()),
            ]
        return self._connections[-1]

    async def _list(self) -> Listing:
        connection = self._current()
        client = await connection.client()
        try:
            listing = await list_all(client, self._is_wanted, with_resources=self._settings.resources)
        except (MCPError, ValidationError, asyncio.CancelledError) as error:
            cancelled = isinstance(error, asyncio.CancelledError)
            reason = "it stopped answering" if cancelled else explain(error)
            if not connection.calls or isinstance(error, SessionNotFoundError):  # else it may just be busy
                connection.retire(reason)
            if cancelled:
                raise
            raise SetupError(connection.ended or reason) from None
        self._with_headers = {tool.name for tool in listing.tools if x_mcp_header_map(tool.parameters)}
        return listing

    def _is_wanted(self, name: str) -> bool:
        included = any(fnmatchcase(name, pattern) for pattern in self._settings.include)
        return included and not any(fnmatchcase(name, pattern) for pattern in self._settings.exclude)

    async def _call(self, invocation: Invocation) -> Output:
        connection = await self._ready()
        try:
            result = await connection.call(invocation, is_ordinary=invocation.tool not in self._with_headers)
        except SessionNotFoundError:
            connection.retire("its session expired")
            raise
        except ConnectionClosedError as error:
            self._changed()
            if isinstance(error.__cause__, NotSent):
                raise self._unavailable(str(error.__cause__)) from None
            cause = _without_stderr(connection.ended or explain(error))
            message = f"The tool server `{self._name}` gave no answer: {cause}. The call may have run."
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, message) from None
        except MCPError as error:
            self._changed()
            raise ToolFailure(Outcome.EXECUTION_FAILED, f"The call failed: {explain(error)}") from None
        except ValidationError:
            raise ToolFailure(
                Outcome.INVALID_OUTPUT, "The tool answered with something that is not MCP."
            ) from None
        return to_output(result)

    async def _ready(self) -> McpConnection:
        try:
            if not (connection := self._current()).is_open:
                async with asyncio.timeout(self._settings.timeout / 2):
                    await connection.client()
            return connection
        except TimeoutError:
            raise self._unavailable("it is still starting") from None
        except SetupError as error:
            raise self._unavailable(_without_stderr(str(error))) from None

    def _unavailable(self, reason: str) -> ToolFailure:
        return ToolFailure(Outcome.UNAVAILABLE, f"The tool server `{self._name}` can't be reached: {reason}.")


def _without_stderr(reason: str) -> str:
    """That is for the operator: it may tell of other callers."""
    return reason.partition("; its stderr")[0]
