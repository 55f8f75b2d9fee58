"""The only tool loop: ask the model, settle its gateway calls, and ask again until it stops.

Every API, streamed or not, goes through it. It always goes on from what the journal says, so a new run, a
retry and the user's yes all take the same path. It knows no socket:

    with await Run.open(request, snapshot, journals, watcher) as run:
        answer = await run.answer(tell)
        ...  # give the client the answer
        run.delivered()
"""

from collections.abc import Awaitable, Sequence
from typing import Self

from gateway.core.calls import approvals
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.conversation import questions
from gateway.core.conversation.attempt import Attempt
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import replay
from gateway.core.conversation.memory import HistoryLookup
from gateway.core.conversation.retries import open_journal
from gateway.core.conversation.stored_images import StoredImages
from gateway.core.events import Answered, ChunkReceived, Event, Tell
from gateway.core.journal import marks
from gateway.core.journal.entries import ModelReplied, RunContinued
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.jsontext import Json
from gateway.core.messages import CUT_OFF
from gateway.core.model import ModelTraits, Prompt, Reply
from gateway.core.native import native_of
from gateway.core.request import RunRequest
from gateway.core.run.answers import Answers, Conclusion
from gateway.core.snapshot import Snapshot
from gateway.core.tools import finder
from gateway.core.tools.offer import Offer
from gateway.core.watcher import Watcher


class Run(Attempt):
    def __init__(
        self, journal: Journal, context: CallContext, prints: Fingerprints, body: Json, traits: ModelTraits
    ) -> None:
        super().__init__(journal, context.journals)
        self._record = journal.record
        self._context = context
        self._offer = context.offer
        self._body = body
        self._answers = Answers(journal, context, prints)
        self._images = StoredImages(context.journals) if traits.takes_images else None
        self._tell: Tell | None = None

    @classmethod
    async def open(
        cls, request: RunRequest, snapshot: Snapshot, journals: Journals, watcher: Watcher
    ) -> Self:
        """Find the earlier turns in the request's history, and the run that it repeats, if any."""
        body = request.body | {"model": request.agent.model_id} if request.agent else request.body
        traits = snapshot.model.traits(body["model"])
        offer = Offer(body, snapshot.toolbox.catalog, request.scope, traits.max_tools)
        prints = Fingerprints(request)
        lookup = HistoryLookup(request, prints)
        found = await journals.find([prints.request, *lookup.keys])
        history = await lookup.history(journals, found)
        journal = await open_journal(request, journals, prints, found)
        journal.store_was_down |= not history.readable
        context = CallContext(request, snapshot, journals, watcher, offer, history)
        return cls(journal, context, prints, body, traits)

    async def answer(self, tell: Tell | None = None) -> Answered:
        """Run to the end. A streaming client is told of all that happens on the way."""
        self._tell = tell
        if not self._journal.is_owner:
            answer, missed = self._answers.as_given_before()
        else:
            if self._record.rounds:
                await self._tell_all(self._answers.missed_rounds())
            await self._take_up_the_conversation()
            if waiting := self._context.history.waiting_client_calls():
                answer, missed = self._answers.with_client_calls(waiting)
            else:
                answer, missed = await self._go_round()
            await self._journal.save()
        if missed:
            await self._tell_all(missed)
        return answer

    async def _take_up_the_conversation(self) -> None:
        """Act on the user's reply to each question that is still open."""
        history = self._context.history
        if history.turns:
            self._journal.stage(RunContinued(history.turns[-1].record.id))
        self._offer_again()
        for turn in history.turns:
            if turn.is_question and not turn.record.rounds[-1].is_settled:
                self._offer.relax()
                approved = questions.is_yes(history.visible[turn.index + 1])
                await approvals.hear_the_user(turn.journal, approved, self._context)
                await self._settle_calls(turn.journal)
        if history.ends_with_a_question or len(self._record.rounds) > 1:
            self._offer.relax()

    async def _go_round(self) -> Conclusion:
        rounds, messages, reply = self._record.rounds, self._opening_messages(), None
        while True:
            if rounds:
                await self._settle_calls(self._journal)
                if conclusion := self._answers.after_round(reply):
                    return conclusion
                messages += replay(rounds[-1])
                self._offer.relax()
                self._offer_again()
            is_last = len(rounds) >= self._context.snapshot.limits.max_rounds
            reply = await self._ask_model(messages, is_last=is_last)
            calls = reply.message.get("tool_calls", [])
            theirs = [position for position, call in enumerate(calls) if self._offer.is_clients(call)]
            if len(theirs) == len(calls) or reply.finish in CUT_OFF:
                return self._answers.from_reply(reply, theirs, reply.finish)
            if is_last:
                return self._answers.from_reply(reply, theirs, "length")
            sequential = self._body.get("parallel_tool_calls") is False
            self._journal.stage(ModelReplied(len(rounds), reply.message, theirs, sequential, reply.usage))

    async def _ask_model(self, messages: list[Json], *, is_last: bool) -> Reply:
        request, watcher = self._context.request, self._context.watcher
        body, tools = self._offer.shape(self._body | {"messages": messages}, last=is_last)
        prompt = Prompt(
            body,
            {**request.headers, **watcher.round_began()},
            self._offer,
            tools,
            system_prompt=request.agent.system_prompt if request.agent else "",
            native=request.native,
            images=await self._images.of(messages) if self._images else {},
            hold_text=self._answers.holds_text,
            on_headers=request.on_headers,
        )
        tell = self._tell
        if tell is not None and self._answers.streamed_prefix(self._record.rounds):
            tell = _with_gap(tell)
        reply = await self._context.snapshot.model.ask(prompt, tell)
        watcher.round_ended(reply)
        if request.native is not None:  # its client is shown the encrypted content, and may send it back
            native, retention = native_of(reply.message), self._journals.retention
            self._journal.stage_marks(
                marks.seal(seal, native["issuer"], retention) for seal in native.get("seals", ())
            )
        reply.message = self._offer.with_real_names(reply.message)
        return reply

    def _settle_calls(self, journal: Journal) -> Awaitable[None]:
        return CallScheduler(CallGroup.of_latest_round(journal), self._context).settle(self._tell)

    def _opening_messages(self) -> list[Json]:
        """What the model is to see, up to the record's latest round."""
        messages = [*self._context.history.restored(self._context.snapshot.limits.max_restored_chars)]
        for made in self._record.rounds[:-1]:
            messages += replay(made)
        return messages

    def _offer_again(self) -> None:
        """Where not all tools fit, those that the conversation awaits, found or used stay on offer."""
        if self._offer.is_searching:
            history = self._context.history
            calls = [call for record in history.through(self._record) for call in record.calls.values()][::-1]
            awaited = [call.name for call in calls if not call.is_settled]
            found = history.state(self._record, finder.SERVER).get("found", ())
            self._offer.include([*awaited, *found, *(call.name for call in calls)])

    async def _tell_all(self, events: Sequence[Event]) -> None:
        if self._tell is not None:
            for event in events:
                await self._tell(event)


def _with_gap(tell: Tell) -> Tell:
    """Puts a blank line before a round's first text, to part it from the earlier rounds'."""
    needs_gap = True

    async def tell_after_gap(event: Event) -> None:
        nonlocal needs_gap
        if needs_gap and isinstance(event, ChunkReceived) and event.has_text:
            needs_gap = False
            await tell(ChunkReceived.of({"content": "\n\n"}))
        await tell(event)

    return tell_after_gap
