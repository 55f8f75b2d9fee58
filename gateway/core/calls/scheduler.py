"""Settles the gateway calls of a run's latest round: at once, or in order where order matters."""

import asyncio
from typing import Self

from gateway.core.calls.context import Context
from gateway.core.calls.lifecycle import Calls
from gateway.core.events import CallUpdated
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Call

_MAX_QUEUED_PROGRESS = 100


class CallScheduler:
    """Iterate to the end. If the reader leaves, calls under way finish and nothing new starts."""

    def __init__(self, journal: Journal, context: Context) -> None:
        self._events: asyncio.Queue[CallUpdated | asyncio.Task[None]] = asyncio.Queue()
        self._calls = Calls(journal, context, self._tell if context.request.traced else None)
        latest = journal.record.rounds[-1]
        ordered: list[Call] = []
        lanes = [ordered]
        for call in latest.unsettled:
            tool = context.offer.tools.get(call.name)
            if latest.sequential or (tool and tool.checked.spec.stateful):
                ordered.append(call)
            else:
                lanes.append([call])
        self._open = {context.snapshot.process.spawn(self._in_order(lane)) for lane in lanes if lane}
        self._snapshot = context.snapshot
        self._snapshot.users += len(self._open)
        for task in self._open:
            task.add_done_callback(self._ended)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._calls.client_gone = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> CallUpdated:
        while self._open:
            if isinstance(event := await self._events.get(), CallUpdated):
                return event
            self._open.remove(event)
            event.result()
        raise StopAsyncIteration

    async def _in_order(self, lane: list[Call]) -> None:
        held = False
        for call in lane:
            await self._calls.settle(call, held=held)
            held |= call.outcome is None

    def _tell(self, event: CallUpdated) -> None:
        if "progress" not in event.call or self._events.qsize() < _MAX_QUEUED_PROGRESS:
            self._events.put_nowait(event)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._snapshot.users -= 1
        if self._calls.client_gone and not task.cancelled():
            task.exception()  # that a retry has taken over is of no interest to a client that has gone
        self._events.put_nowait(task)
