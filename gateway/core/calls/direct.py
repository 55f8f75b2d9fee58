"""One call with no model, through the same lifecycle and into the same kind of journal as any other."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Self

from gateway.core.calls import earlier
from gateway.core.calls.admission import admit
from gateway.core.calls.called import enter_thread
from gateway.core.calls.cancelling import unless_cancelled
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.catalog.offer import Offer
from gateway.core.errors import Outcome
from gateway.core.journal import marks
from gateway.core.journal.call import Call
from gateway.core.journal.entries import CallRequested, RunAnswered
from gateway.core.journal.facts import Certainty
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.kept import Expired
from gateway.core.memory import notes
from gateway.core.memory.fingerprints import Fingerprints
from gateway.core.memory.history import History
from gateway.core.memory.lookup import load_leaders
from gateway.core.memory.threads import Thread, thread_id_of
from gateway.core.messages.events import Tell
from gateway.core.request import RunRequest
from gateway.core.results.parts import Result, Whole
from gateway.core.retries.attempt import Attempt, ending_on_failure
from gateway.core.retries.opening import open_journal, resume_at_question, show_to_retries
from gateway.core.snapshot import Snapshot
from gateway.core.watcher import Watcher


class DirectRun(Attempt):
    """One request's hold on a run that consists of a single call."""

    def __init__(self, journal: Journal, context: CallContext) -> None:
        super().__init__(journal, context.journals)
        self._context = context
        # If the call was sent for an earlier request, which never got its result: words that say so.
        self.earlier_call_note: str | None = None
        if journal.record.last_sent and context.request.idempotency_key is None:
            self.earlier_call_note = notes.earlier_call(journal.record.last_sent, time.time())

    @classmethod
    async def open(
        cls, request: RunRequest, snapshot: Snapshot, journals: Journals, watcher: Watcher
    ) -> Self:
        prints, thread_id = Fingerprints(request), thread_id_of(request)
        found = await journals.find([prints.request, *([marks.thread_key(thread_id)] if thread_id else [])])
        thread = Thread.of(thread_id, found, if_new=Certainty.SURE) if thread_id else None
        if request.consent is not None:
            journal = await resume_at_question(request, journals, prints)
        else:
            journal = await open_journal(request, journals, prints, found)
        if request.quotas:
            with ending_on_failure(journal, journals):
                await admit(request, journal, snapshot, journals)
        show_to_retries(request, journal, journals)
        offer, history = (
            Offer(request.ask, snapshot.toolbox.catalog, request.scope),
            History([], thread=thread),
        )
        return cls(journal, CallContext(request, snapshot, journals, watcher, offer, history))

    async def answer(self, status_of: Callable[[Result], int], tell: Tell | None = None) -> Call:
        """Gives the call once it has a result or awaits the user. `status_of` is for the audit trail."""
        journal, request = self._journal, self._context.request
        if not journal.record.calls:
            assert request.call is not None
            journal.stage(CallRequested(request.call.name, request.call.arguments))
        (call,) = journal.record.calls.values()
        await load_leaders(self._journals, [journal.record])
        if not journal.is_owner:
            return call
        async with unless_cancelled(request.cancel_id, journal) if request.cancel_id else nullcontext():
            await self._settle(call, tell)
        answer = RunAnswered("stop", status=status_of(call.result_for_the_model), repeatable=True)
        if call.approval and call.awaits("user"):
            answer.question = call.approval.id
            journal.require_durable()
        journal.stage(answer)
        await journal.save()
        return call

    async def whole_result(self, call: Call) -> Whole:
        """A client gets all of a result. A repeated request reads it back from the store."""
        try:
            return await self._journals.kept.whole(call.leader or call)
        except Expired:
            message = "The call ran for an earlier request, and its result is no longer kept."
            return Whole(Result.of_failure(Outcome.INVALID_OUTPUT, message))

    async def _settle(self, call: Call, tell: Tell | None) -> None:
        consent = self._context.request.consent
        enter_thread(self._journal, self._context)
        if consent is not None and consent.approved is not None:
            await earlier.hear_the_user(self._journal, self._context, None, approved=consent.approved)
        await CallScheduler(CallGroup(self._journal, [call]), self._context).settle(tell)
