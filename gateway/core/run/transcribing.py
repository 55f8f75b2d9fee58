"""What a run keeps for the audit trail alone: the turn before it and, on request, its question and answer."""

from gateway.core.calls.context import CallContext
from gateway.core.journal import marks
from gateway.core.journal.entries import Transcribed, TurnFollowed
from gateway.core.journal.journal import Journal
from gateway.core.messages.events import Answered
from gateway.core.messages.message import USER
from gateway.core.messages.own_words import last_spoken, own_words


def link_to_previous_turn(journal: Journal, context: CallContext) -> None:
    if (previous := context.history.previous) and previous != journal.record.previous:
        onward = marks.next_turn(previous, journal.record.id, context.journals.trail_retention)
        journal.stage(TurnFollowed(previous), onward)


async def keep_question(journal: Journal, context: CallContext) -> None:
    """A request that only brings the results of the client's own calls has no question."""
    messages = context.history.visible
    last = last_spoken(messages, len(messages))
    if last is not None and messages[last].role == USER and journal.record.question is None:
        words = own_words(messages[last], context.request.unwrap)
        journal.stage(Transcribed(question=await context.snapshot.results.for_a_transcript(words)))


async def keep_answer(answer: Answered, journal: Journal, context: CallContext) -> None:
    journal.stage(Transcribed(answer=await context.snapshot.results.for_a_transcript(answer.message.text)))
