"""Settles a group's calls side by side, or in order where order matters."""

import asyncio

from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.lifecycle import CallLifecycle
from gateway.core.errors import GatewayError
from gateway.core.journal.call import Call
from gateway.core.messages.events import CallUpdated, Tell

_MAX_QUEUED_PROGRESS = 100


class CallScheduler:
    """Each lane of calls is a task of its own, so that a call under way outlives a client that hangs up."""

    def __init__(self, group: CallGroup, context: CallContext) -> None:
        self._group = group
        self._context = context
        self._news: asyncio.Queue[CallUpdated | Exception | None] = asyncio.Queue()  # None: a lane ended

    async def settle(self, tell: Tell | None = None) -> None:
        """If this is cancelled or fails, calls under way finish and nothing new starts."""
        if tell is not None and self._context.request.follows_calls:
            self._group.on_update = self._queue
        lanes = self._lanes()
        for lane in lanes:
            self._context.journals.work.spawn(self._run(lane))
        try:
            for _ in lanes:
                while (news := await self._news.get()) is not None:
                    if isinstance(news, Exception):
                        raise news
                    assert tell is not None
                    await tell(news)
        except BaseException:
            self._context.stop_starting_calls = True
            self._group.journal.wake()
            raise

    def _lanes(self) -> list[list[Call]]:
        ordered: list[Call] = []
        calls, limit = self._group.calls, self._context.snapshot.limits.max_calls_per_round
        lanes = [ordered]
        for at, call in enumerate(calls):
            tool = self._context.offer.tools.get(call.name)
            is_surplus = at >= limit  # there may be thousands, which are refused one after another
            if is_surplus or self._group.sequential or (tool and tool.checked.spec.stateful):
                ordered.append(call)
            else:
                lanes.append([call])
        return [lane for lane in lanes if not all(call.is_settled for call in lane)]

    async def _run(self, lane: list[Call]) -> None:
        before: list[Call] = []
        try:
            for call in lane:
                await CallLifecycle(call, self._group, self._context, before).settle()
                if call.approval or call.leader_ref or not call.is_settled:
                    before.append(call)
        except Exception as error:
            if not self._context.stop_starting_calls:
                self._news.put_nowait(error)
            elif not isinstance(error, GatewayError):  # that would only have been news to the client
                raise
        finally:
            self._news.put_nowait(None)

    def _queue(self, update: CallUpdated) -> None:
        if "progress" not in update.call or self._news.qsize() < _MAX_QUEUED_PROGRESS:
            self._news.put_nowait(update)
