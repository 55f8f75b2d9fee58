"""`asyncio.timeout` for many waits of one length. They expire in order, so one timer serves them all.

A timer for each round or call would add 5% to the CPU of a request.
"""

import asyncio
import time
from typing import Any


class Deadlines:
    """Within `with deadlines:`, a task that takes too long gets a TimeoutError. A task can't nest it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[asyncio.Task[Any], float] = {}  # soonest first
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._due[task] = time.monotonic() + self._seconds
        if self._timer is None:
            self._timer = task.get_loop().call_later(self._seconds, self._expire)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task = asyncio.current_task()
        assert task is not None
        if self._due.pop(task, None) is None and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError from None

    def _expire(self) -> None:
        self._timer, now = None, time.monotonic()
        for task, due in list(self._due.items()):
            if due > now:
                self._timer = task.get_loop().call_later(due - now + 0.001, self._expire)
                return
            del self._due[task]
            task.cancel()
