"""One connection to an MCP server, held by one task from its opening to its end."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ToolListChangedNotification

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.tasks import watched
from gateway.core.tools.types import MAX_REPLY_BYTES
from gateway.transports.mcp.http import Carrier, NotSent
from gateway.transports.mcp.listing import sift
from gateway.transports.mcp.stdio import child_process

_OPEN_TIMEOUT = 120.0  # a first `npx` or `uvx` downloads its package
_CLOSE_TIMEOUT = 3.0


class McpConnection:
    def __init__(self, settings: McpServer, changed: Callable[[], None]) -> None:
        self.ended: str | None = None  # why it takes no more calls
        self.calls = 0
        self.began = time.monotonic()
        self._settings = settings
        self._changed = changed
        self._carrier: Carrier | None = None
        self._client: Client | None = None
        self._lost_early: str | None = None
        self._settled = asyncio.Event()
        self._release = asyncio.Event()
        self.task = watched(self._hold())

    @property
    def is_open(self) -> bool:
        return self._client is not None and self.ended is None

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None or self.ended is not None:
            raise SetupError(self.ended)
        return self._client

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self.calls += 1
        try:
            yield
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

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError) and isinstance(error.__cause__, httpx2.RequestError):
            error = error.__cause__
        if self._carrier and self._carrier.refusal:
            return f"it answered {self._carrier.refusal}"
        if isinstance(error, httpx2.HTTPStatusError):
            return f"it answered {error.response.status_code}"
        return str(error) or type(error).__name__

    async def _hold(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                async with asyncio.timeout(_OPEN_TIMEOUT):
                    self._client = client = await self._open(stack)
                self._settled.set()
                listener = watched(self._listen(client))
                stack.callback(listener.cancel)
                await self._release.wait()
        except Exception as error:
            self.ended = self.ended or self._lost_early or self.explain(error)
        finally:
            self.ended = self.ended or "it was closed"
            self._settled.set()
            if self._client is not None:
                self._changed()

    async def _open(self, stack: contextlib.AsyncExitStack) -> Client:
        settings = self._settings
        if settings.url is None:
            return await stack.enter_async_context(self._speak(child_process(settings, self._lost)))
        order = (
            ["sse", "http"] if httpx2.URL(settings.url).path.rstrip("/").endswith("/sse") else ["http", "sse"]
        )
        reasons = []
        for transport in order if settings.transport == "auto" else [settings.transport]:
            try:
                async with contextlib.AsyncExitStack() as attempt:
                    client = await attempt.enter_async_context(
                        self._speak(await self._over_http(transport, attempt))
                    )
                    stack.push_async_exit(attempt.pop_all())
                    return client
            except Exception as error:
                reasons.append(self.explain(error))
                if isinstance(error.__cause__, NotSent):
                    break
        raise SetupError(reasons[0])

    async def _over_http(self, transport: str, stack: contextlib.AsyncExitStack) -> Any:
        url = self._settings.url
        assert url is not None
        # The older SSE transport lives and dies with its one stream. A newer server may have restarted.
        ended = (lambda: self._lost("its event stream ended")) if transport == "sse" else (lambda: None)
        self._carrier = Carrier(url, ended)
        http = httpx2.AsyncClient(
            transport=self._carrier, headers=self._settings.headers, timeout=None, trust_env=False
        )
        stack.push_async_callback(http.aclose)
        if transport == "sse":
            return sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_REPLY_BYTES
            )
        return streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
        )

    def _speak(self, transport: Any) -> Client:
        """The gateway keeps the lists and checks the results itself, for every kind of server alike."""
        return Client(
            transport,
            message_handler=self._notice,
            middleware=[sift],
            cache=None,
            validate_tool_results=False,
        )

    def _lost(self, reason: str) -> None:
        if self._client is None:
            self._lost_early = reason if self._settings.url is None else None
        else:
            self.retire(reason)
            self._changed()

    async def _notice(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._changed()  # listing from here would block the task that reads the answer

    async def _listen(self, client: Client) -> None:
        """From 2026-07-28, changes are sent only on request. Without them the list is still polled."""
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._changed()
            self._changed()
