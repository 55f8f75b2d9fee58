"""One call with no model, through the same phases and into the same journal as any other."""

import contextlib
from collections.abc import AsyncIterator

from gateway.core.calls.context import Context
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.memory import History
from gateway.core.conversation.retries import open_journal
from gateway.core.journal.record import Record
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.tools.offer import Offer
from gateway.core.watcher import Watcher


@contextlib.asynccontextmanager
async def call_directly(request: RunRequest, snapshot: Snapshot, watcher: Watcher) -> AsyncIterator[Record]:
    """The request's body is the call's `name`, and its `arguments` as text. Deliver within the block."""
    prints = Fingerprints(request)
    found = await snapshot.process.find([prints.request])
    with await open_journal(request, snapshot.process, prints, found) as journal:
        if journal.attempt is not None:
            message = {
                "role": "assistant",
                "tool_calls": [{"id": "1", "type": "function", "function": request.body}],
            }
            journal.write("replied", round=0, message=message, client=[], sequential=False, usage=None)
            offer = Offer({}, snapshot.toolbox.catalog, request.scope)
            with CallScheduler(journal, Context(request, snapshot, watcher, offer, History([]))) as scheduler:
                async for _ in scheduler:
                    pass
            journal.write("answered", finish="stop", usage=None, rounds=0, whole=None)
            await journal.save()
        yield journal.record
