"""Finds the transport and the revision that a server speaks, without harming one that is old.

Servers on the Python SDK up to 1.9.0 die of a method that they don't know, such as `server/discover`. So a
server is sent that only once it has shown that it is of 2026-07-28 or later, or has refused the handshake.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

import httpx2
from mcp import Client, MCPError, types
from mcp.client.session import MessageHandlerFnT
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types.version import LATEST_MODERN_VERSION
from pydantic import ValidationError

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json
from gateway.core.tool_server import MAX_REPLY_BYTES
from gateway.transports.mcp.http import Carrier, NotSent
from gateway.transports.mcp.listing import sift
from gateway.transports.mcp.stdio import child_process

Transport = Literal["stdio", "http", "sse"]

_PROBE_TIMEOUT = 10.0
_OURSELVES = {"name": "tool-gateway", "version": "1"}


class Authorization(NamedTuple):
    """The hooks by which OAuth takes part in a connection's HTTP requests."""

    auth: httpx2.Auth
    on_request: Callable[[httpx2.Request], Awaitable[None]]  # sees each one as it goes out
    refusal: type[Exception]  # what `auth` raises


class Opened(NamedTuple):
    """An open connection: the SDK's client and, over streamable HTTP only, its carrier."""

    client: Client
    carrier: Carrier | None  # of streamable HTTP

    @property
    def envelope(self) -> Json | None:
        """The client's details that each request must carry, or None if the session had a handshake."""
        if self.client.session.discover_result is None:
            return None
        return {
            types.PROTOCOL_VERSION_META_KEY: self.client.protocol_version,
            types.CLIENT_INFO_META_KEY: _OURSELVES,
            types.CLIENT_CAPABILITIES_META_KEY: {},
        }


class Opener(NamedTuple):
    """Opens a connection to one MCP server, trying each transport that its settings allow."""

    settings: McpServer
    authorization: Authorization | None
    on_message: MessageHandlerFnT
    lost: Callable[[str], None]  # is told why a child or an event stream has ended

    async def open(self, stack: contextlib.AsyncExitStack) -> Opened:
        """Connect to the server. The connection stays open until `stack` is closed."""
        if self.settings.url is None:
            return await self._shake_hands(stack, "stdio")
        order: list[Transport] = (
            ["http", "sse"] if self.settings.transport == "auto" else [self.settings.transport]
        )
        if httpx2.URL(self.settings.url).path.rstrip("/").endswith("/sse"):
            order.reverse()
        reasons = {}
        for transport in order:
            try:
                if transport == "http" and await self._is_modern():
                    return await self._enter(stack, transport, "auto")
                return await self._shake_hands(stack, transport)
            except Exception as error:
                if self.authorization and isinstance(cause := _innermost(error), self.authorization.refusal):
                    raise cause from None
                reasons[transport] = explain(error)
                if isinstance(_innermost(error).__cause__, NotSent):
                    break
        if len(set(reasons.values())) == 1:
            raise SetupError(reasons[order[0]])
        raise SetupError("; ".join(f"over `{transport}`, {reason}" for transport, reason in reasons.items()))

    async def _is_modern(self) -> bool:
        """Whether the server speaks revision 2026-07-28 or later.

        The probe is a `tools/list`, which every revision knows. Only the new revisions put a `resultType` in
        the result, or answer with the error "unsupported protocol version".
        """
        answers: list[Json] = []

        async def keep(message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
            answers.append(await send(message))
            return answers[-1]

        try:
            async with asyncio.timeout(_PROBE_TIMEOUT), contextlib.AsyncExitStack() as stack:
                client, _ = await self._enter(stack, "http", LATEST_MODERN_VERSION, keep)
                await client.list_tools()
        except Exception as error:
            if isinstance(cause := _innermost(error), MCPError):
                return cause.code == types.UNSUPPORTED_PROTOCOL_VERSION
        return any("resultType" in answer for answer in answers)

    async def _shake_hands(self, stack: contextlib.AsyncExitStack, transport: Transport) -> Opened:
        """Connect with the older revisions' handshake. If the server refuses it, let the SDK negotiate."""
        try:
            return await self._enter(stack, transport, "legacy")
        except Exception as error:
            cause = _innermost(error)
            if not isinstance(cause, MCPError) or cause.code in (
                types.CONNECTION_CLOSED,
                types.INTERNAL_ERROR,
            ):
                raise
        return await self._enter(stack, transport, "auto")

    async def _enter(
        self, stack: contextlib.AsyncExitStack, transport: Transport, mode: str, middleware: Any = sift
    ) -> Opened:
        """Open the SDK's client over one transport. It is added to `stack` only if that succeeds.

        The SDK's cache and its validation of results are turned off. The gateway keeps the lists of tools and
        checks the results itself, in the same way for every kind of server.
        """
        async with contextlib.AsyncExitStack() as attempt:
            streams, carrier = self._streams(attempt, transport)
            client = Client(
                streams,
                mode=mode,
                client_info=types.Implementation.model_validate(_OURSELVES),
                message_handler=self.on_message,
                middleware=[middleware],
                cache=None,
                validate_tool_results=False,
            )
            await attempt.enter_async_context(client)
            stack.push_async_exit(attempt.pop_all())
        return Opened(client, carrier)

    def _streams(self, stack: contextlib.AsyncExitStack, transport: Transport) -> tuple[Any, Carrier | None]:
        settings, url = self.settings, self.settings.url
        if url is None:
            return child_process(settings, self.lost), None
        # The older SSE transport lives and dies with its one stream. A newer server may have restarted.
        ended = (lambda: self.lost("its event stream ended")) if transport == "sse" else (lambda: None)
        carrier = Carrier(url, settings.ca_file, ended)
        http = httpx2.AsyncClient(transport=carrier, headers=settings.headers, timeout=None, trust_env=False)
        if self.authorization is not None:
            http.auth = self.authorization.auth
            http.event_hooks = {"request": [self.authorization.on_request]}
        stack.push_async_callback(http.aclose)
        if transport == "sse":
            return sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_REPLY_BYTES
            ), None
        streams = streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
        )
        return streams, carrier


def explain(error: BaseException) -> str:
    """Says in a few words, and without any URL, why a connection or a request failed."""
    error = _innermost(error)
    if isinstance(error, ConnectionClosedError) and isinstance(error.__cause__, httpx2.HTTPError):
        error = error.__cause__
    if isinstance(error, httpx2.HTTPStatusError):
        return f"it answered {error.response.status_code}"
    if isinstance(error, ValidationError):
        return "its answer is not valid MCP"
    return str(error) or type(error).__name__


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
