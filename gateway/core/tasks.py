"""Background work. Every task is watched, so that none fails in silence."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

# One thread for large inputs and one for the rest, so that no small job waits behind a large one. With more
# threads, the loop would get a smaller share of the GIL.
_FOR_SMALL_JOBS, _FOR_LARGE_JOBS = (ThreadPoolExecutor(1, "computing") for _ in range(2))
_LARGE = 200_000  # characters


async def off_the_loop(compute: Callable[[], T], *, size: int = 0) -> T:
    """For a computation on an input of about this size, so that other requests are served meanwhile."""
    thread = _FOR_LARGE_JOBS if size > _LARGE else _FOR_SMALL_JOBS
    return await asyncio.get_running_loop().run_in_executor(thread, compute)


def watched(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start a task whose failure goes to the log. The caller must keep a reference to it."""
    task = asyncio.create_task(work)
    task.add_done_callback(_log_failure)
    return task


class Tasks:
    """Tasks that end together, when their owner closes."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def repeat(self, chore: Callable[[], Awaitable[object]], every: float, *, at_once: bool = False) -> None:
        """Do a chore after each pause, for good. One failure doesn't end the series."""

        async def series() -> None:
            await asyncio.sleep(0 if at_once else every)
            while True:
                try:
                    await chore()
                except Exception:
                    log.exception("A background chore failed, and will be tried again")
                await asyncio.sleep(every)

        self.spawn(series())

    async def wait(self, seconds: float) -> None:
        """Until the present tasks have ended, or for so long."""
        if self._tasks and seconds:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def close(self, grace: float = 0) -> None:
        """Cancel whatever has not ended within `grace` seconds."""
        await self.wait(grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        _log_failure(task)


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()) is not None:
        log.error("A background task failed", exc_info=error)
