"""Writes that the store could not take, kept until it is back."""

from collections.abc import Awaitable, Callable

Write = Callable[[], Awaitable[None]]

_MAX_WRITES = 10_000


class Backlog:
    def __init__(self) -> None:
        self._writes: dict[Write, None] = {}

    def add(self, write: Write) -> None:
        if len(self._writes) < _MAX_WRITES:
            self._writes[write] = None

    async def clear(self) -> None:
        """Make the writes in order. Raises StoreDown, and keeps those that are left."""
        for write in list(self._writes):
            await write()
            self._writes.pop(write, None)
