"""One call with no model, through the same lifecycle and into the same kind of journal as any other."""

from collections.abc import Callable
from typing import Self

from gateway.core.calls.admission import admit
from gateway.core.calls.called import enter_thread
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.conversation.attempt import Attempt
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import History
from gateway.core.conversation.lookup import load_leaders
from gateway.core.conversation.retries import open_journal
from gateway.core.conversation.threads import Thread, thread_id_of
from gateway.core.journal import marks
from gateway.core.journal.entries import CallRequested, RunAnswered
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.tools.offer import Offer
from gateway.core.tools.results import Result
from gateway.core.watcher import Watcher


class DirectRun(Attempt):
    """The request's body is the call's `name`, and its `arguments` as text."""

    def __init__(self, journal: Journal, journals: Journals, thread: Thread | None) -> None:
        super().__init__(journal, journals)
        self._history = History([], thread=thread)

    @classmethod
    async def open(cls, request: RunRequest, snapshot: Snapshot, journals: Journals) -> Self:
        prints, thread_id = Fingerprints(request), thread_id_of(request)
        found = await journals.find([prints.request, *([marks.thread_key(thread_id)] if thread_id else [])])
        thread = Thread.of(thread_id, found, history_is_known=True) if thread_id else None
        journal = await open_journal(request, journals, prints, found)
        if request.quotas:
            await admit(request, journal, snapshot, journals)
        return cls(journal, journals, thread)

    async def answer(
        self, request: RunRequest, snapshot: Snapshot, watcher: Watcher, status_of: Callable[[Result], int]
    ) -> Result:
        """`status_of` gives the status that the client will get, for the audit trail."""
        journal = self._journal
        if not journal.record.calls:
            journal.stage(CallRequested(request.body["name"], request.body["arguments"]))
        (call,) = journal.record.calls.values()
        await load_leaders(self._journals, [journal.record])
        if journal.is_owner:
            offer = Offer({}, snapshot.toolbox.catalog, request.scope)
            context = CallContext(request, snapshot, self._journals, watcher, offer, self._history)
            enter_thread(journal, context)
            await CallScheduler(CallGroup(journal, [call]), context).settle()
            journal.stage(RunAnswered("stop", status=status_of(call.result_for_the_model), repeatable=True))
            await journal.save()
        return call.result_for_the_model
