"""How one worker tells the others to catch up before they serve another request."""

import asyncio
import mmap
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal

Topic = Literal["file", "stored"]

_PLACES: dict[Topic, slice] = {"file": slice(0, 8), "stored": slice(8, 16)}


def new_shared_memory() -> mmap.mmap:
    """Memory that stays shared across a fork. Each topic has a few bytes, which change with the news."""
    return mmap.mmap(-1, 16)


class WorkerSignals:
    def __init__(
        self, signal_memory: mmap.mmap, actions: Mapping[Topic, Callable[[], Awaitable[None]]]
    ) -> None:
        self._memory = signal_memory
        self._actions = actions
        self._seen = bytearray(signal_memory[:])
        self._lock = asyncio.Lock()

    def post(self, topic: Topic) -> None:
        """Tell of a change that this worker has made already."""
        place = _PLACES[topic]
        was_current = self._seen[place] == self._memory[place]
        self._memory[place] = news = os.urandom(8)
        if was_current:
            self._seen[place] = news

    def has_news(self) -> bool:
        return self._seen != self._memory[:]

    async def catch_up(self) -> None:
        async with self._lock:
            for topic, place in _PLACES.items():
                if self._seen[place] != (news := self._memory[place]):
                    await self._actions[topic]()
                    self._seen[place] = news
