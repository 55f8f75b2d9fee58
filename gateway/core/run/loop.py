"""The only tool loop: ask the model, settle its gateway calls, and ask again until it stops.

Every API, streamed or not, reads the same events from it. It always goes on from what the journal says,
so a new run, a retry and the user's yes all take the same path.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from gateway.core.calls import approvals
from gateway.core.calls.context import Context
from gateway.core.calls.scheduler import CallScheduler
from gateway.core.conversation import questions
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.memory import HistoryLookup, Turn
from gateway.core.conversation.retries import open_journal
from gateway.core.events import ChunkReceived, Event, RunResumed
from gateway.core.journal.journal import Journal
from gateway.core.messages import CUT_OFF
from gateway.core.model import Prompt, Reply
from gateway.core.request import RunRequest
from gateway.core.run.answers import Answers
from gateway.core.snapshot import Snapshot
from gateway.core.tools.offer import Offer
from gateway.core.watcher import Watcher


async def run(request: RunRequest, snapshot: Snapshot, watcher: Watcher) -> AsyncGenerator[Event]:
    """Ask for the next event after the last only once the client has the answer: that marks it delivered."""
    agent = request.agent
    body = request.body | {"model": agent.model_id} if agent else request.body
    offer = Offer(body, snapshot.toolbox.catalog, request.scope, snapshot.model.max_tools(body["model"]))
    prints = Fingerprints(request)
    recall = HistoryLookup(request, prints)
    found = await snapshot.process.find([prints.request, *recall.keys])
    with await open_journal(request, snapshot.process, prints, found) as journal:
        record = journal.record
        answers = Answers(
            journal, request, prints, snapshot, hold_text=request.wants_json and bool(offer.tools)
        )
        if record.id != request.id:
            yield RunResumed(record.id)
            for event in answers.so_far():
                yield event
            if journal.attempt is None:
                return

        past = await recall.past(snapshot.process, found)
        context = Context(request, snapshot, watcher, offer, past)
        answers.follow(past)
        context.offer_again(record)
        for turn in past.turns:
            if turn.is_question and turn.journal.record.rounds[-1].unsettled:
                await _hear_the_user(turn, context)
                with CallScheduler(turn.journal, context) as scheduler:
                    async for traced in scheduler:
                        yield traced
        if past.ends_with_a_question or len(record.rounds) > 1:
            offer.relax()

        ending = answers.relay(calls) if (calls := past.waiting_client_calls()) else None
        messages, reply = context.history(record), None
        while ending is None:
            if record.rounds:
                with CallScheduler(journal, context) as scheduler:
                    async for traced in scheduler:
                        yield traced
                if ending := answers.after_round(reply):
                    break
                messages += record.rounds[-1].replay()
                offer.relax()
                context.offer_again(record)

            last = len(record.rounds) >= snapshot.limits.max_rounds
            shaped = offer.shape(body | {"messages": messages}, last=last)
            prompt = Prompt(shaped, {**request.headers, **watcher.round_began()}, offer, answers.hold_text)
            needs_gap = bool(answers.streamed_prefix(record.rounds))
            async with aclosing(snapshot.model.ask(prompt)) as stream:
                async for said in stream:
                    if isinstance(said, Reply):
                        reply = said
                        continue
                    if needs_gap and isinstance(said, ChunkReceived) and said.has_text:
                        needs_gap = False
                        yield ChunkReceived.of({"content": "\n\n"})
                    yield said
            assert reply is not None
            watcher.round_ended(reply)

            calls = reply.message.get("tool_calls", [])
            client = [position for position, call in enumerate(calls) if offer.is_clients(call)]
            if len(client) == len(calls) or reply.finish in CUT_OFF:
                ending = answers.from_reply(reply, client, reply.finish)
            elif last:
                ending = answers.from_reply(reply, client, "length")
            else:
                _note_round(journal, reply, client, sequential=body.get("parallel_tool_calls") is False)

        await journal.save()
        for event in ending:
            yield event


def _note_round(journal: Journal, reply: Reply, client: list[int], *, sequential: bool) -> None:
    made = {"message": reply.message, "usage": reply.usage, "client": client, "sequential": sequential}
    journal.write("replied", round=len(journal.record.rounds), **made)


async def _hear_the_user(turn: Turn, context: Context) -> None:
    context.offer.relax()
    approved = questions.is_yes(context.past.visible[turn.index + 1])
    await approvals.hear_the_user(turn.journal, approved, context.snapshot.limits)
