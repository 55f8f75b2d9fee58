"""The ways in which a run ends. Each stages the answer in the journal, with the marks that will find it."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.core.calls.approvals import new_deadline
from gateway.core.calls.context import CallContext
from gateway.core.journal.call import Call
from gateway.core.journal.entries import QuestionShown, RunAnswered
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Round
from gateway.core.memory.remembering import Memory
from gateway.core.messages.events import Answered, Delta, Envelope, Event, ReplyMissed, add_usage
from gateway.core.messages.message import ASSISTANT, Message, ToolCall, paragraphs
from gateway.core.model import Reply
from gateway.core.questions import questions
from gateway.core.questions.open_markup import closing_of

_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class Conclusion(NamedTuple):
    answer: Answered
    missed: Sequence[Event] = ()  # what a streaming client has yet to be sent of it


class Answers:
    def __init__(self, journal: Journal, context: CallContext, memory: Memory) -> None:
        self._journal = journal
        self._record = journal.record
        self._context = context
        self._ask = context.request.ask
        self._memory = memory
        # Text that must be JSON is held back until its round proves to be the last.
        self.holds_text = self._ask.wants_json and bool(context.offer.tools)

    def streamed_prefix(self, rounds: Sequence[Round]) -> str:
        """The text that the client is shown of these hidden rounds."""
        return paragraphs(*(message.text for message in self._shown(rounds))) if rounds else ""

    def missed_rounds(self) -> list[Event]:
        """What a streaming client that repeats its request has missed of the earlier attempts."""
        return [ReplyMissed(message) for message in self._shown(self._record.rounds)]

    def as_given_before(self) -> Conclusion:
        """The stored answer of the run that an Idempotency-Key stands for."""
        entry = self._record.answer
        assert entry is not None and entry.whole is not None
        answer = entry.whole
        return Conclusion(answer, [ReplyMissed(message) for message in (*answer.preamble, answer.message)])

    def from_reply(
        self, reply: Reply, client_calls: list[ToolCall], finish: str, *, is_last: bool
    ) -> Conclusion:
        """The model's reply, without any gateway calls that it was cut off in or had no rounds left for."""
        record = self._record
        answer = Answered(reply.message.with_calls(client_calls), finish, reply.usage, reply.envelope)
        total = add_usage(record.usage, reply.usage)
        entry = RunAnswered(
            finish, len(record.rounds) + 1, total, cost=record.cost_with(reply.cost), round_limit=is_last
        )
        if is_last:
            self._context.watcher.reached_round_limit()
        return self._end(answer, entry, hidden=record.rounds)

    def after_round(self, reply: Reply | None) -> Conclusion | None:
        """The answer, if the latest round leaves something to the user or the client.

        `reply` is that round's, unless an earlier attempt asked for it.
        """
        rounds, latest = self._record.rounds, self._record.rounds[-1]
        envelope = reply.envelope.for_another_message() if reply else Envelope()
        if waiting := self._record.awaiting_the_user:
            question = self._question_about(waiting, self._journal)
            entry = RunAnswered("stop", len(rounds), self._record.usage, question=questions.id_in(question))
            return self._end(Answered(question, "stop", latest.usage, envelope), entry, hidden=rounds)
        if not latest.client_calls:
            return None
        answer = Answered(
            latest.message.with_calls(latest.client_calls), "tool_calls", latest.usage, envelope
        )
        return self._end(
            answer, RunAnswered("tool_calls", len(rounds), self._record.usage), hidden=rounds[:-1]
        )

    def with_next_question(self, earlier: Journal) -> Conclusion:
        """The user's yes has let an earlier run's script go on, and that needs approval again."""
        question = self._question_about(earlier.record.awaiting_the_user, earlier)
        entry = RunAnswered("stop", 0, _NO_USAGE, question=questions.id_in(question))
        return self._end(Answered(question, "stop", _NO_USAGE), entry, hidden=())

    def with_client_calls(self, calls: list[ToolCall]) -> Conclusion:
        """The client's calls that waited for an approval. No model is asked."""
        answer = Answered(Message(ASSISTANT, list(calls)), "tool_calls", _NO_USAGE)
        return self._end(answer, RunAnswered("tool_calls", 0, _NO_USAGE), hidden=())

    def _question_about(self, calls: list[Call], journal: Journal) -> Message:
        snapshot = self._context.snapshot
        for call in calls:  # the user's time runs from now, however long the reply's other calls took
            journal.stage(QuestionShown(call.ref, new_deadline(call, snapshot.limits)))
        closing = closing_of(self.streamed_prefix(self._record.rounds))
        return Message.saying(ASSISTANT, paragraphs(closing, questions.word(calls, snapshot.wording)))

    def _end(self, answer: Answered, entry: RunAnswered, *, hidden: Sequence[Round]) -> Conclusion:
        """Complete the answer and its entry, and stage that. `answer` comes with its last round's usage."""
        record, request = self._record, self._context.request
        answer.preamble = self._shown(hidden)
        answer.earlier = list(self._context.history.runs.items())
        entry.streamed_prefix = paragraphs(*(message.text for message in answer.preamble))
        if request.sums_usage:
            answer.usage = entry.usage
        if request.traced:
            answer.calls = [call.trace() for call in record.calls.values()]
        if record.claimed:
            entry.repeatable, entry.whole = True, answer
        if entry.rounds == len(record.rounds):
            entry.cost = record.cost_with()

        found_by = self._memory.superseded()
        if not entry.question:  # a question is known by its id, wherever it turns up
            found_by += self._memory.remember(answer.message, entry, self._context.journals.retention)
        self._journal.stage(entry, *found_by)

        text = answer.message.text
        was_not_streamed = self.holds_text or entry.question
        if was_not_streamed and text and not self._is_in_clients_terms(answer.message):
            return Conclusion(answer, [Delta("\n\n" + text if entry.streamed_prefix else text)])
        return Conclusion(answer)

    def _shown(self, rounds: Sequence[Round]) -> list[Message]:
        """What the client sees of hidden rounds: their items if it speaks their API, or in a stream their
        text.
        """
        shown = []
        for reply in () if self.holds_text else rounds:
            if self._is_in_clients_terms(reply.message):
                shown.append(reply.message.with_calls([]))
            elif self._ask.is_streamed:
                shown.append(Message.saying(ASSISTANT, reply.text))
        return shown

    def _is_in_clients_terms(self, message: Message) -> bool:
        return message.items_in(self._ask.api) is not None
