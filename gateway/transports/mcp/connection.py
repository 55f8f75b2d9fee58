"""One connection to an MCP server, held by one task from its opening to its end."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any, cast

from mcp import Client, MCPError, types

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.tasks import Tasks, watched
from gateway.core.tool_server import Invocation
from gateway.transports.mcp import resources
from gateway.transports.mcp.opening import Authorization, Opener, explain
from gateway.transports.mcp.shortcut import LeftToTheSdk, Shortcut

_OPEN_TIMEOUT = 120.0  # a first `npx` or `uvx` downloads its package
_CLOSE_TIMEOUT = 3.0
_PING_TIMEOUT = 5.0


class McpConnection:
    """A connection that begins to open as soon as it is created. Once it has ended, it never reopens."""

    def __init__(
        self, settings: McpServer, authorization: Authorization | None, changed: Callable[[], None]
    ) -> None:
        self.ended: str | None = None  # why it takes no more calls
        self.calls = 0
        self.began = time.monotonic()
        self._settings = settings
        self._authorization = authorization
        self._changed = changed
        self._unauthorized: Exception | None = None
        self._client: Client | None = None
        self._shortcut: Shortcut | None = None
        self._lost_early: str | None = None
        self._settled = asyncio.Event()
        self._release = asyncio.Event()
        self._errands = Tasks()
        self.task = watched(self._hold())

    @property
    def is_open(self) -> bool:
        return self._client is not None and self.ended is None

    async def client(self) -> Client:
        """Wait until the connection has opened, and return the SDK's client. Raises if it has ended."""
        await self._settled.wait()
        if self._client is None or self.ended is not None:
            raise self._unauthorized or SetupError(self.ended)
        return self._client

    async def call(self, invocation: Invocation, *, is_ordinary: bool) -> types.CallToolResult:
        """Call a tool over this connection, which must be open. Raises the SDK's errors.

        Only a call that `is_ordinary` may take the `Shortcut`. Any other goes through the SDK.
        """
        assert self._client is not None
        self.calls += 1
        try:
            if self._settings.resources and invocation.tool in (resources.LIST, resources.READ):
                return await resources.call(self._client, invocation)
            if self._shortcut is None or not is_ordinary:
                return await _through_the_sdk(self._client, invocation)
            try:
                return await self._shortcut.call(invocation)
            except LeftToTheSdk as left:
                return await _through_the_sdk(self._client, invocation, left.request_state)
        except asyncio.CancelledError:
            if self._settings.command is not None and self.ended is None:
                self._errands.spawn(self._retire_if_hung(self._client))
            raise
        finally:
            self.calls -= 1
            if self.ended is not None and not self.calls:
                self._release.set()

    def retire(self, reason: str) -> None:
        """Take no more calls, and close once those under way have ended."""
        self.ended = self.ended or reason
        if not self.calls:
            self._release.set()

    async def close(self) -> None:
        self.ended = self.ended or "it was closed"
        self._release.set()
        if self._client is not None:
            await asyncio.wait([self.task], timeout=_CLOSE_TIMEOUT)
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _hold(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                opener = Opener(self._settings, self._authorization, self._notice, self._lost)
                async with asyncio.timeout(_OPEN_TIMEOUT):
                    opened = await opener.open(stack)
                stack.push_async_callback(self._errands.close)
                if opened.carrier is not None and self._authorization is None:
                    self._shortcut = Shortcut(opened.carrier, opened.envelope, self._changed, self._errands)
                self._client = opened.client
                self._settled.set()
                self._errands.spawn(self._listen(opened.client))
                await self._release.wait()
        except Exception as error:
            if self._authorization and isinstance(error, self._authorization.refusal):
                self._unauthorized = error
            self.ended = self.ended or self._lost_early or explain(error)
        finally:
            self.ended = self.ended or "it was closed"
            self._settled.set()
            if self._client is not None:
                self._changed()

    async def _retire_if_hung(self, client: Client) -> None:
        """Ping the server after a call was cancelled or timed out, and retire it if no answer comes.

        Any answer, even a refusal, shows that only that one call was slow.
        """
        try:
            with contextlib.suppress(MCPError, ValueError):
                await asyncio.wait_for(client.session.send_ping(), min(self._settings.timeout, _PING_TIMEOUT))
        except TimeoutError:
            self._lost("it stopped answering")

    def _lost(self, reason: str) -> None:
        if self._client is None:
            self._lost_early = reason if self._settings.url is None else None
        else:
            self.retire(reason)
            self._changed()

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()  # listing from here would block the task that reads the answer

    async def _listen(self, client: Client) -> None:
        """Subscribe to changes in the list of tools, which from revision 2026-07-28 are sent only on request.

        A failure is ignored, since the list is still polled.
        """
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._changed()
            self._changed()


async def _through_the_sdk(
    client: Client, invocation: Invocation, request_state: str | None = None
) -> types.CallToolResult:
    async def report(progress: float, total: float | None, message: str | None) -> None:
        invocation.progress({"progress": progress, "total": total, "message": message})

    return await client.call_tool(
        invocation.tool,
        invocation.arguments,
        progress_callback=report,
        request_state=request_state,
        meta=cast(Any, invocation.headers()),
    )
