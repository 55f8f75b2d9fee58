"""A `tools/call` over streamable HTTP, in the session that the SDK has opened, without the SDK's cost.

It raises the SDK's own errors, so that its caller need not know which way a call went.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

import aiohttp
import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.inbound import encode_header_value

from gateway.core.jsontext import Json, dumps, loads
from gateway.core.tasks import Tasks
from gateway.core.tool_server import MAX_REPLY_BYTES, Invocation
from gateway.http_client.channel import Response
from gateway.http_client.client import TooLarge, explain, read_body
from gateway.transports.mcp.exact_numbers import protected
from gateway.transports.mcp.http import SESSION_HEADER, Carrier, events_in, read_refusal

_REDIRECTS = (307, 308)
_PAUSE_BEFORE_RESUMING = 1000  # milliseconds, unless the server says otherwise
_ids = itertools.count(1_000_000_000)  # the SDK counts from 1


class LeftToTheSdk(Exception):
    """The call has not been run, and must be made through the SDK instead.

    The server may have redirected it, refused its headers, or asked for it again with `request_state`.
    """

    def __init__(self, request_state: str | None = None) -> None:
        self.request_state = request_state


class Shortcut:
    """Sends the tool calls of one MCP session directly, without going through the SDK."""

    def __init__(
        self, carrier: Carrier, envelope: Json | None, changed: Callable[[], None], tasks: Tasks
    ) -> None:
        """`envelope` is the client's details, which each request carries from revision 2026-07-28 on.

        It is None for earlier revisions. `changed` is called when the server says that its tools have
        changed.
        """
        self._carrier = carrier
        self._envelope = envelope
        self._changed = changed
        self._tasks = tasks

    async def call(self, invocation: Invocation) -> types.CallToolResult:
        meta = {**invocation.headers(), "progressToken": (number := next(_ids)), **(self._envelope or {})}
        params = {"name": invocation.tool, "arguments": invocation.arguments, "_meta": meta}
        routing = (
            {"Mcp-Method": "tools/call", "Mcp-Name": encode_header_value(invocation.tool)}
            if self._envelope
            else {}
        )
        try:
            response = await self._post({"id": number, "method": "tools/call", "params": params}, routing)
            answer = await self._answer_in(response, invocation)
        except httpx2.RequestError as error:
            raise ConnectionClosedError(types.CONNECTION_CLOSED, str(error)) from error
        except asyncio.CancelledError:
            # From revision 2026-07-28 on, closing the connection is enough to cancel a call.
            if self._envelope is None:
                self._tell({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        return _result_of(answer)

    async def _post(self, message: Json, routing: dict[str, str]) -> Response:
        if self._carrier.session is None:
            raise LeftToTheSdk
        url, headers = self._carrier.session
        return await self._carrier.send("POST", url, dumps({"jsonrpc": "2.0", **message}), headers | routing)

    async def _answer_in(self, response: Response, invocation: Invocation) -> Json:
        assert self._carrier.session is not None
        if response.status >= 300:
            error = await read_refusal(response)
            if response.status in _REDIRECTS or error["code"] == types.HEADER_MISMATCH:
                raise LeftToTheSdk
            is_lost = response.status == 404 and SESSION_HEADER in self._carrier.session[1]
            raise (SessionNotFoundError if is_lost else MCPError)(error["code"], error["message"])
        if "event-stream" in response.headers.get("Content-Type", ""):
            return await self._follow(response, invocation)
        try:
            return _message_in(protected(await read_body(response.content, MAX_REPLY_BYTES)))
        except (aiohttp.ClientError, OSError, TooLarge) as error:
            raise httpx2.ReadError(explain(error)) from None
        finally:
            response.release()

    async def _follow(self, response: Response, invocation: Invocation) -> Json:
        """Read an event stream until the call's answer comes, and return that message.

        A server that gives its events ids may end the stream early. It is then asked for the rest.
        """
        last_id, pause = "", _PAUSE_BEFORE_RESUMING
        while True:
            try:
                async for event in events_in(response):
                    last_id, pause = event.id or last_id, pause if event.retry is None else event.retry
                    if event.event == "message" and event.data:
                        if "method" not in (message := _message_in(event.data)):
                            return message
                        self._attend_to(message, invocation)
            except httpx2.ReadError:
                if not last_id:
                    raise
            finally:
                response.release()
            response = await self._resume(last_id, pause)

    async def _resume(self, last_id: str, pause: int) -> Response:
        assert self._carrier.session is not None
        if last_id and last_id.isprintable():
            await asyncio.sleep(pause / 1000)
            url, headers = self._carrier.session
            response = await self._carrier.send("GET", url, None, headers | {"Last-Event-Id": last_id})
            if response.status == 200 and "event-stream" in response.headers.get("Content-Type", ""):
                return response
            response.release()
        raise httpx2.ReadError("its event stream ended")

    def _attend_to(self, message: Json, invocation: Invocation) -> None:
        """Handle a request or a notification that the server sends before the call's answer."""
        method, params = message["method"], message.get("params")
        if "id" in message:  # we offer no sampling, roots or elicitation
            refusal = {"error": {"code": types.METHOD_NOT_FOUND, "message": "Method not found"}}
            self._tell({"id": message["id"]} | ({"result": {}} if method == "ping" else refusal))
        elif method == "notifications/progress" and isinstance(params, dict):
            invocation.progress({name: params.get(name) for name in ("progress", "total", "message")})
        elif method == "notifications/tools/list_changed":
            self._changed()

    def _tell(self, message: Json) -> None:
        """Send a message in the background, and ignore a failure to deliver it."""

        async def send() -> None:
            with contextlib.suppress(httpx2.RequestError):
                (await self._post(message, {})).release()

        self._tasks.spawn(send())


def _message_in(data: bytes | str) -> Json:
    """Parse a JSON-RPC message. Anything but a JSON object gives `{}`, which fails later as invalid."""
    with contextlib.suppress(ValueError):
        if isinstance(message := loads(data), dict):
            return message
    return {}


def _result_of(answer: Json) -> types.CallToolResult:
    if answer.get("error") is not None:
        raise MCPError.from_error_data(types.ErrorData.model_validate(answer["error"]))
    result = answer.get("result")
    if isinstance(result, dict) and result.get("resultType") == "input_required":
        if result.get("inputRequests"):
            raise MCPError(types.INVALID_REQUEST, "the tool asks for input, which the gateway can't give")
        raise LeftToTheSdk(types.InputRequiredResult.model_validate(result, by_name=False).request_state)
    return types.CallToolResult.model_validate(result, by_name=False)
