"""Runs an MCP server as a child process, and talks to it over its stdin and stdout.

The length of a line is limited, stderr is always read, and no process is left behind.
"""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import INTERNAL_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.jsontext import given, loads
from gateway.core.tasks import watched
from gateway.core.tool_server import MAX_REPLY_BYTES
from gateway.transports.mcp.exact_numbers import protected

_STDERR_TAIL = 1000
_EXIT_GRACE = 1.0
_INHERITED = (
    *(
        spelled
        for name in ("HTTP", "HTTPS", "ALL", "NO")
        for spelled in (f"{name}_PROXY", f"{name}_proxy".lower())
    ),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    "NODE_USE_ENV_PROXY",
)
# A shell script that waits for its stdin to close, which happens however the gateway ends. It then ends the
# child's process group.
_WATCHDOG = 'read -r _; kill -s TERM -- "-$0"; sleep 1; kill -s KILL -- "-$0"'
# Python's SDK writes a message's id before the result, and TypeScript's after it.
_ID_AT_THE_START = re.compile(rb'\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+)')
_ID_AT_THE_END = re.compile(rb'"id":\s*(\d+)\s*(?:,\s*"jsonrpc":\s*"2.0"\s*)?\}\s*$')


@contextlib.asynccontextmanager
async def child_process(settings: McpServer, lost: Callable[[str], None]) -> AsyncIterator[Any]:
    """Start the server, and yield the pair of streams by which the SDK reads and writes messages.

    `lost` is called with the reason as soon as the child's output ends. Leaving the context ends the child.
    """
    child = _Child(await _spawn(settings))
    incoming, for_reading = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    for_writing, outgoing = anyio.create_memory_object_stream[SessionMessage](0)
    pumps = [watched(pump) for pump in (child.drain(), child.read(incoming, lost), child.write(outgoing))]
    try:
        with contextlib.suppress(FileNotFoundError):  # an image with no shell
            await child.tie_to_the_gateway()
        with for_reading, for_writing:
            yield for_reading, for_writing
    finally:
        with anyio.CancelScope(shield=True):
            await child.end()
        for pump in pumps:
            pump.cancel()


async def _spawn(settings: McpServer) -> asyncio.subprocess.Process:
    assert settings.command is not None
    try:
        return await asyncio.create_subprocess_exec(
            settings.command,
            *settings.args,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=get_default_environment() | given(os.environ, *_INHERITED) | settings.env,
            cwd=settings.cwd,
            limit=MAX_REPLY_BYTES,
            start_new_session=True,
        )
    except OSError as error:
        raise SetupError(f"`{settings.command}` can't be started: {error.strerror}") from None


class _Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._tail = b""
        self._watchdog: asyncio.subprocess.Process | None = None

    async def tie_to_the_gateway(self) -> None:
        """Start a watchdog process, which ends the child even if the gateway is killed."""
        quiet = asyncio.subprocess.DEVNULL
        self._watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, str(self._process.pid)),
            stdin=asyncio.subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            env={"PATH": os.defpath},
            start_new_session=True,
        )

    async def read(self, incoming: MemoryObjectSendStream[Any], lost: Callable[[str], None]) -> None:
        with incoming, contextlib.suppress(anyio.BrokenResourceError):
            with contextlib.suppress(asyncio.IncompleteReadError):
                while True:
                    if (message := await self._next_message()) is not None:
                        await incoming.send(message)
                    else:
                        await asyncio.sleep(0)  # a babbling child must not hold the event loop
            await asyncio.sleep(0.05)  # so that the end of its stderr can arrive
            said = self._tail.decode(errors="replace").strip()
            lost("its process ended" + (f"; its stderr ends with: {said}" if said else ""))

    async def _next_message(self) -> SessionMessage | None:
        """Read one line as a message. Returns None if the line is not one.

        A line that is too long is skipped. If its id can be found, an error with that id is returned in its
        place, so that only the request which it answers fails.
        """
        start, end = None, b""
        while not end.endswith(b"\n"):
            try:
                piece = await self._stdout.readuntil()
            except asyncio.LimitOverrunError as overrun:
                piece = await self._stdout.readexactly(overrun.consumed)
                start = start or piece[:100]
            if start is None:
                return _parse(piece)
            end = (end + piece[-100:])[-100:]
        if not (found := _ID_AT_THE_START.match(start or b"") or _ID_AT_THE_END.search(end)):
            return None
        error = ErrorData(
            code=INTERNAL_ERROR, message=f"its answer is larger than {MAX_REPLY_BYTES >> 20} MiB"
        )
        return SessionMessage(JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error))

    async def write(self, outgoing: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with outgoing, contextlib.suppress(OSError, RuntimeError):
            async for sent in outgoing:
                self._stdin.write(
                    sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )
                await self._stdin.drain()

    async def drain(self) -> None:
        """Keep reading stderr, and remember its end. An unread pipe would fill up and block the child."""
        while piece := await self._stderr.read(1 << 16):
            self._tail += piece
            if len(self._tail) > _STDERR_TAIL:  # by whole lines, since half a credential can't be redacted
                self._tail = self._tail[-_STDERR_TAIL:].partition(b"\n")[2]

    async def end(self) -> None:
        """End the child: close its stdin, then send SIGTERM, and then SIGKILL.

        The signals go to its whole process group, since a wrapper such as npx has a child of its own.
        """
        try:
            self._stdin.close()
            await self._wait()
            self._signal(signal.SIGTERM)
            await self._wait()
        finally:
            self._signal(signal.SIGKILL)
            if self._watchdog is not None and self._watchdog.returncode is None:
                self._watchdog.kill()
                await self._watchdog.wait()

    async def _wait(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_GRACE)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def _parse(line: bytes) -> SessionMessage | None:
    """The JSON-RPC message on a line, or None. Servers print banners and logs among their messages."""
    if not line.lstrip().startswith(b"{"):
        return None
    try:
        return SessionMessage(
            jsonrpc_message_adapter.validate_python(
                loads(protected(line).decode(errors="replace")), by_name=False
            )
        )
    except ValueError:
        return None
