"""One call with no model, through the same lifecycle and into the same kind of journal as any other."""

from collections.abc import Callable
from typing import Self

from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.conversation.attempt import Attempt
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import History
from gateway.core.conversation.retries import open_journal
from gateway.core.journal.entries import CallRequested, RunAnswered
from gateway.core.journal.journals import Journals
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.tools.offer import Offer
from gateway.core.tools.results import Result
from gateway.core.watcher import Watcher


class DirectRun(Attempt):
    """The request's body is the call's `name`, and its `arguments` as text."""

    @classmethod
    async def open(cls, request: RunRequest, journals: Journals) -> Self:
        prints = Fingerprints(request)
        return cls(
            await open_journal(request, journals, prints, await journals.find([prints.request])), journals
        )

    async def answer(
        self, request: RunRequest, snapshot: Snapshot, watcher: Watcher, status_of: Callable[[Result], int]
    ) -> Result:
        """`status_of` gives the status that the client will get, for the audit trail."""
        journal = self._journal
        if not journal.record.calls:
            journal.stage(CallRequested(request.body["name"], request.body["arguments"]))
        (call,) = journal.record.calls.values()
        if journal.is_owner:
            offer = Offer({}, snapshot.toolbox.catalog, request.scope)
            context = CallContext(request, snapshot, self._journals, watcher, offer, History([]))
            await CallScheduler(CallGroup(journal, [call]), context).settle()
            journal.stage(RunAnswered("stop", status=status_of(call.result_for_the_model), repeatable=True))
            await journal.save()
        return call.result_for_the_model
