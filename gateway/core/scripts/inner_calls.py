"""Leads a script's calls through their lives, a bounded number at a time."""

import asyncio
import contextlib
from collections.abc import Sequence

from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.lifecycle import CallLifecycle
from gateway.core.journal.call import Call


class InnerCalls:
    def __init__(self, group: CallGroup, context: CallContext) -> None:
        """`group` is the one that the script itself is in."""
        self._outer = group
        self._context = context
        self._tasks: dict[Call, asyncio.Task[None]] = {}
        self._started: set[Call] = set()
        self._gates: dict[str, asyncio.Semaphore] = {}
        self._returned = asyncio.Event()
        self._failure: BaseException | None = None

    @property
    def are_busy(self) -> bool:
        return bool(self._tasks)

    @property
    def await_only_operators(self) -> bool:
        calls = self._tasks.keys()
        return any(call.awaits("operator") for call in calls) and not any(call.is_sent for call in calls)

    def start(self, calls: Sequence[Call]) -> None:
        """Start those of the script's open calls that have not been started."""
        group = CallGroup(self._outer.journal, list(calls), outer=self._outer)
        for call in calls:
            if call not in self._started:
                self._started.add(call)
                self._tasks[call] = asyncio.create_task(self._settle(call, group))

    async def wait(self, seconds: float | None = None) -> None:
        """Until one of them has gone as far as it can. Raises what any of them has raised."""
        if self._tasks and self._failure is None:
            self._returned.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._returned.wait()
        if self._failure is not None:
            raise self._failure

    async def finish(self) -> None:
        """Wait for them all. Only those under way take long, once the rest are withdrawn or may not start."""
        self._outer.journal.wake()
        if self._tasks:
            await asyncio.gather(*self._tasks.values())

    async def _settle(self, call: Call, group: CallGroup) -> None:
        try:
            async with self._gate_of(call):
                await CallLifecycle(call, group, self._context).settle()
        except Exception as error:
            self._failure = self._failure or error
        finally:
            del self._tasks[call]
            self._returned.set()

    def _gate_of(self, call: Call) -> asyncio.Semaphore:
        """Calls queue here, since a long wait for room at their server would end in `unavailable`."""
        tool, width = self._context.tool_of(call), self._context.snapshot.limits.max_calls_per_round
        if tool is None:
            name = ""
        elif tool.checked.spec.stateful:  # each must see the state that the last one saved
            name, width = "stateful", 1
        else:
            name, width = f"server {tool.names.server}", min(width, tool.server.options.max_concurrent_calls)
        if name not in self._gates:
            self._gates[name] = asyncio.Semaphore(width)
        return self._gates[name]
