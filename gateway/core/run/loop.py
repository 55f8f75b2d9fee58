"""The only tool loop: ask the model, settle its gateway calls, and ask again until it stops.

Every API, streamed or not, goes through it. It always goes on from what the journal says, so a new run, a
retry and the user's yes all take the same path. It knows no socket:

    with await Run.open(request, snapshot, journals, watcher) as run:
        answer = await run.answer(tell)
        ...  # give the client the answer
        run.delivered()
"""

import time
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Self

from msgspec.structs import replace

from gateway.core.calls import earlier
from gateway.core.calls.admission import admit
from gateway.core.calls.called import enter_thread
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.guarding import Watch, may_be_exposed
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.catalog import own_tools
from gateway.core.catalog.offer import Offer
from gateway.core.catalog.own_tools import READ_RESULT
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.call import Call
from gateway.core.journal.entries import ModelReplied, NoteAdded, RunContinued
from gateway.core.journal.facts import ConversationFacts
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.memory import notes, outlines
from gateway.core.memory.fingerprints import fingerprints_of
from gateway.core.memory.history import History
from gateway.core.memory.lookup import HistoryLookup, is_a_first_turn
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.memory.remembering import Memory
from gateway.core.memory.transcript import Transcript
from gateway.core.messages.events import CUT_OFF, Answered, Delta, Event, Gap, Tell
from gateway.core.messages.message import Message
from gateway.core.model import Prompt, Reply, Spending
from gateway.core.policy.labels import CLIENTS_TOOLS, Label
from gateway.core.questions.replies import Verdict
from gateway.core.request import RunRequest
from gateway.core.retries.attempt import Attempt, ending_on_failure
from gateway.core.retries.index import SDK_RETRY_WINDOW
from gateway.core.retries.opening import open_journal, show_to_retries
from gateway.core.run import transcribing
from gateway.core.run.answers import Answers, Conclusion
from gateway.core.run.image_filter import ImageFilter
from gateway.core.run.prompting import Prompter
from gateway.core.snapshot import Snapshot
from gateway.core.usage.quotas import Meter
from gateway.core.watcher import Watcher

_CLIENTS_RESULTS = ConversationFacts(read={CLIENTS_TOOLS: Label.UNLABELLED})
_MAX_SHORTENINGS = 3  # of one round


class Run(Attempt):
    """One request's way through the loop."""

    def __init__(self, journal: Journal, context: CallContext, memory: Memory) -> None:
        super().__init__(journal, context.journals)
        self._record = journal.record
        self._context = context
        self._offer = context.offer
        self._memory = memory
        self._answers = Answers(journal, context, memory)
        self._prompter = Prompter(context.request, context.offer, context.snapshot, context.journals)
        self._tell: Tell | None = None

    @classmethod
    async def open(
        cls, request: RunRequest, snapshot: Snapshot, journals: Journals, watcher: Watcher
    ) -> Self:
        """Find the earlier turns in the request's history, and the run that it repeats, if any."""
        ask, traits = request.ask, snapshot.model.traits(request.model)
        offer = Offer(ask, snapshot.toolbox.catalog, request.scope, traits.budget, request.unwrap)
        if request.sdk_retries is not None and not offer.tools:
            request = replace(request, sdk_retries=None)  # it has no call to repeat, and need wait for nobody
        prints = await fingerprints_of(request)
        keys = RecognitionKeys(request, prints)
        lookup = (
            None
            if is_a_first_turn(request, prints)
            else HistoryLookup(request, prints, keys, snapshot.wording)
        )

        # One read of the store serves both the retry and the history.
        found = await journals.find([prints.request, *(lookup.keys if lookup else ())])
        journal = await open_journal(request, journals, prints, found, keys.of_own_place(), keys.depth())
        with ending_on_failure(journal, journals):
            if request.quotas:
                await admit(request, journal, snapshot, journals)
            show_to_retries(request, journal, journals)
            history = (
                await lookup.history(journals, found, journal, has_tools=bool(offer.tools))
                if lookup
                else History(ask.messages)
            )
            watcher.recognised(history.matches)
            if prints.exact.has_client_results:
                history.facts |= _CLIENTS_RESULTS
            if snapshot.sign_ins is not None and snapshot.sign_ins.takes_codes:
                history.visible = await snapshot.sign_ins.without_codes(request)
        context = CallContext(request, snapshot, journals, watcher, offer, history, run_script=_run_script)
        return cls(journal, context, Memory(journal.record, history, prints, keys))

    async def answer(self, tell: Tell | None = None) -> Answered:
        """Run to the end. A streaming client is told of all that happens on the way."""
        self._tell = tell
        if not self._journal.is_owner:
            answer, missed = self._answers.as_given_before()
        else:
            if self._record.rounds:
                await self._tell_all(self._answers.missed_rounds())
                self._say_when_they_ran()
            if self._context.snapshot.keeps_transcripts:
                await transcribing.keep_question(self._journal, self._context)
            await self._take_up_the_conversation()
            replied_to = self._context.history.replied_to
            if replied_to and replied_to.verdict is Verdict.YES and replied_to.record.awaiting_the_user:
                answer, missed = self._answers.with_next_question(replied_to.journal)
                await replied_to.journal.save()
            elif waiting := self._context.history.waiting_client_calls():
                answer, missed = self._answers.with_client_calls(waiting)
            else:
                answer, missed = await self._go_round()
            if self._context.snapshot.keeps_transcripts:
                await transcribing.keep_answer(answer, self._journal, self._context)
            await self._journal.save()
        if missed:
            await self._tell_all(missed)
        return answer

    def _say_when_they_ran(self) -> None:
        """A late retry of an answered request may be a new order after all, which only the model can tell."""
        record, now = self._record, time.time()
        is_late = record.answer is not None and now - record.answer.time > SDK_RETRY_WINDOW
        if is_late and record.may_have_changed_something:
            self._journal.stage(NoteAdded(len(record.rounds) - 1, notes.ran_earlier(record.last_sent, now)))

    async def _take_up_the_conversation(self) -> None:
        """Bring the earlier turns to an end, and record what this run knows of them."""
        context, history = self._context, self._context.history
        enter_thread(self._journal, context)
        transcribing.link_to_previous_turn(self._journal, context)
        self._offer_again()
        if history.replied_to is not None or len(self._record.rounds) > 1:
            self._offer.relax()
        if history.turns:
            self._journal.stage(RunContinued(history.turns[-1].record.id))
            await earlier.abandon_broken_off_turns(context)
            await self._act_on_the_users_reply()
            await earlier.await_results(context)
        if inheritance := self._memory.inheritance():
            self._journal.stage(inheritance)

    async def _act_on_the_users_reply(self) -> None:
        turn = self._context.history.replied_to
        if turn is None or turn.verdict is Verdict.OTHER or turn.record.rounds[-1].is_settled:
            return
        await earlier.hear_the_user(
            turn.journal, self._context, turn.question, approved=turn.verdict is Verdict.YES
        )
        await self._settle_calls(turn.journal)

    async def _go_round(self) -> Conclusion:
        rounds, limits, reply = self._record.rounds, self._context.snapshot.limits, None
        transcript = await outlines.transcript_of(
            self._context.history, rounds[:-1], limits.max_restored_chars, self._journals
        )
        agent = self._context.request.agent
        max_rounds = (agent and agent.max_rounds) or limits.max_rounds
        while True:
            is_last = len(rounds) >= max_rounds
            if rounds:
                await self._settle_calls(self._journal)
                if conclusion := self._answers.after_round(reply):
                    return conclusion
                if is_last:
                    self._journal.stage(NoteAdded(len(rounds) - 1, notes.round_limit(max_rounds)))
                transcript.add(rounds[-1])
                self._offer.relax()
                self._offer_again()
            reply = await self._ask_until_it_fits(transcript, is_last=is_last)
            calls = reply.message.calls
            client_positions = [at for at, call in enumerate(calls) if self._offer.is_clients(call)]
            client_calls = [calls[at] for at in client_positions]
            if len(client_calls) == len(calls) or reply.finish in CUT_OFF:
                return self._answers.from_reply(reply, client_calls, reply.finish, is_last=is_last)
            if is_last:
                return self._answers.from_reply(reply, client_calls, "length", is_last=True)
            sequential = self._context.request.ask.is_sequential
            self._journal.stage(
                ModelReplied(
                    len(rounds), reply.message, client_positions, sequential, reply.usage, reply.cost
                )
            )

    async def _ask_until_it_fits(self, transcript: Transcript, *, is_last: bool) -> Reply:
        """Ask the model. If the upstream refuses the prompt as too long, ask again with shorter results."""
        for _ in range(_MAX_SHORTENINGS):
            try:
                return await self._ask_model(transcript, is_last=is_last)
            except GatewayError as error:
                if not (error.prompt_is_too_long and transcript.shorten()):
                    raise
        return await self._ask_model(transcript, is_last=is_last)

    async def _ask_model(self, transcript: Transcript, *, is_last: bool) -> Reply:
        request, watcher = self._context.request, self._context.watcher
        if transcript.names_a_result:
            self._offer.include_reader()
            self._offer_again()
        prompt = await self._prompter.prompt(transcript, is_last=is_last)
        prompt.headers = {**request.headers, **watcher.round_began()}
        prompt.hold_text = self._answers.holds_text
        prompt.on_headers, prompt.on_spent = request.on_headers, self._charge
        reply = await self._reply_to(prompt)
        watcher.round_ended(reply)
        self._note_issuer(reply.message)
        reply.message = self._offer.with_real_names(reply.message)
        return reply

    async def _reply_to(self, prompt: Prompt) -> Reply:
        """Ask the model, and show a streaming client what it says, without any image that could leak."""
        context, tell = self._context, self._tell
        shown = self._answers.streamed_prefix(self._record.rounds)
        if tell is not None and shown:
            tell = _with_gap(tell)
        is_guarded = context.snapshot.guard.action in ("ask", "deny") and not context.request.ask.wants_json
        if not (is_guarded and (self._record.rounds or may_be_exposed(self._record, context.history))):
            return await context.snapshot.model.ask(prompt, tell)
        images = ImageFilter(partial(Watch, self._record, context), shown, tell)
        reply = await context.snapshot.model.ask(prompt, tell and images.tell)
        reply.message = await images.finish(reply.message)
        return reply

    def _note_issuer(self, reply: Message) -> None:
        """A client of the same API is shown the reply's encrypted content, and may send it back."""
        raw, retention = reply.raw, self._journals.retention
        if raw is not None and raw.issuer and raw.api == self._context.request.ask.api:
            self._journal.stage_marks(marks.issuer(item, raw.issuer, retention) for item in raw.encrypted)

    def _charge(self, spending: Spending) -> None:
        request = self._context.request
        self._context.watcher.spent(spending)
        if request.quotas:
            self._journal.stage_counts(Meter(request.quotas, request.caller).charges(spending))

    def _settle_calls(self, journal: Journal) -> Awaitable[None]:
        group = CallGroup.of_latest_round(journal)
        if journal is not self._journal or not journal.is_first_attempt:  # another request made these calls
            reader = self._offer.own(READ_RESULT).names.offered
            if any(call.name == reader for call in group.calls):
                self._offer.include_reader()
        return CallScheduler(group, self._context).settle(self._tell)

    def _offer_again(self) -> None:
        """Where not all tools fit, those that the conversation awaits, found or used stay on offer."""
        if self._offer.is_searching:
            history = self._context.history
            calls = [call for record in history.through(self._record) for call in record.calls.values()][::-1]
            awaited = [call.name for call in calls if not call.is_settled]
            found = history.tool_state(self._record, own_tools.SERVER).get("found", ())
            self._offer.include(awaited, found, [call.name for call in calls])

    async def _tell_all(self, events: Sequence[Event]) -> None:
        if self._tell is not None:
            for event in events:
                await self._tell(event)


async def _run_script(script: Call, group: CallGroup, context: CallContext) -> None:
    """A gateway with no `code` built-in never imports what runs scripts."""
    from gateway.core.scripts.runner import run_script

    await run_script(script, group, context)


def _with_gap(tell: Tell) -> Tell:
    """Puts a blank line before a round's first text, to part it from the earlier rounds'."""
    needs_gap = True

    async def tell_after_gap(event: Event) -> None:
        nonlocal needs_gap
        if needs_gap and isinstance(event, Delta) and event.text:
            needs_gap = False
            await tell(Gap())
        await tell(event)

    return tell_after_gap
