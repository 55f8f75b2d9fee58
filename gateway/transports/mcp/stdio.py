"""An MCP server as a child process: bounded lines, stderr drained, and no process left behind."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.jsontext import loads
from gateway.core.tasks import watched
from gateway.core.tools.types import MAX_REPLY_BYTES

_STDERR_TAIL = 1000
_EXIT_GRACE = 1.0


@contextlib.asynccontextmanager
async def child_process(settings: McpServer, lost: Callable[[str], None]) -> AsyncIterator[Any]:
    """The SDK's pair of streams. `lost` is told why, as soon as the child is of no more use."""
    child = _Child(await _spawn(settings))
    incoming, for_reading = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    for_writing, outgoing = anyio.create_memory_object_stream[SessionMessage](0)
    pumps = [watched(pump) for pump in (child.drain(), child.read(incoming, lost), child.write(outgoing))]
    try:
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
            env=get_default_environment() | settings.env,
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

    async def read(self, incoming: MemoryObjectSendStream[Any], lost: Callable[[str], None]) -> None:
        with incoming, contextlib.suppress(anyio.BrokenResourceError):
            try:
                while line := await self._stdout.readline():
                    if (message := _parse(line)) is not None:
                        await incoming.send(message)
                    else:
                        await asyncio.sleep(0)  # a babbling child must not hold the event loop
            except ValueError:
                lost(f"it wrote a message larger than {MAX_REPLY_BYTES >> 20} MiB")
                return
            await asyncio.sleep(0.05)  # for its last words
            said = self._tail.decode(errors="replace").strip()
            lost("its process ended" + (f"; its stderr ends with: {said}" if said else ""))

    async def write(self, outgoing: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with outgoing, contextlib.suppress(OSError, RuntimeError):
            async for sent in outgoing:
                self._stdin.write(
                    sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )
                await self._stdin.drain()

    async def drain(self) -> None:
        """An unread pipe would fill up and block the child."""
        while piece := await self._stderr.read(1 << 16):
            self._tail += piece
            if len(self._tail) > _STDERR_TAIL:  # by whole lines, since half a credential can't be redacted
                self._tail = self._tail[-_STDERR_TAIL:].partition(b"\n")[2]

    async def end(self) -> None:
        """Ask, then tell, then kill. The whole group goes: a wrapper such as npx has a child of its own."""
        try:
            self._stdin.close()
            await self._wait()
            self._signal(signal.SIGTERM)
            await self._wait()
        finally:
            self._signal(signal.SIGKILL)

    async def _wait(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_GRACE)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def _parse(line: bytes) -> SessionMessage | None:
    """Servers print banners and logs among their messages."""
    if not line.lstrip().startswith(b"{"):
        return None
    try:
        return SessionMessage(
            jsonrpc_message_adapter.validate_python(loads(line.decode(errors="replace")), by_name=False)
        )
    except ValueError:
        return None
