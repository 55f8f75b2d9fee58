"""A port that leads to another, as a name leads to whichever server is the primary."""

import asyncio
import contextlib


class Forwarder:
    """A change of `target` holds for new connections only."""

    def __init__(self, target):
        self.target = target

    async def start(self):
        self._server = await asyncio.start_server(self.connect, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def stop(self):
        self._server.close()

    async def connect(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
