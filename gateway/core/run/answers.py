"""The ways in which a run ends. Each stages the answer in the journal, with the mark that will find it."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.core.calls.approvals import new_deadline
from gateway.core.calls.context import CallContext
from gateway.core.conversation import questions
from gateway.core.conversation.memory import Memory
from gateway.core.conversation.open_markup import closing_of
from gateway.core.events import Answered, ChunkReceived, Event, ReplyMissed
from gateway.core.journal.entries import QuestionShown, RunAnswered
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Round
from gateway.core.jsontext import Json
from gateway.core.messages import add_usage, as_streamed, text_of, with_calls
from gateway.core.model import Reply
from gateway.core.native import NATIVE, native_of
from gateway.core.request import wants_json


class Conclusion(NamedTuple):
    answer: Answered
    missed: Sequence[Event] = ()  # what a streaming client has yet to be sent of it


class Answers:
    def __init__(self, journal: Journal, context: CallContext, memory: Memory) -> None:
        # Text that must be JSON is held back until its round proves to be the last.
        self.holds_text = wants_json(context.request.body) and bool(context.offer.tools)
        self._journal = journal
        self._record = journal.record
        self._context = context
        self._memory = memory

    def streamed_prefix(self, rounds: Sequence[Round]) -> str:
        """The text that the client is shown of these rounds."""
        return as_streamed(*(made.text for made in self._shown(rounds))) if rounds else ""

    def missed_rounds(self) -> list[Event]:
        """What a streaming client that repeats its request has missed of the earlier attempts."""
        if self._context.request.native is not None:
            return [ReplyMissed(self._as_shown(made)) for made in self._shown(self._record.rounds)]
        return _saying({"content": self.streamed_prefix(self._record.rounds)})

    def as_given_before(self) -> Conclusion:
        """The stored answer of the run that an Idempotency-Key stands for."""
        entry = self._record.answer
        assert entry is not None and entry.whole is not None
        answer, message = entry.whole, entry.whole.message
        if answer.shown or self._is_native(message):
            return Conclusion(answer, [ReplyMissed(missed) for missed in (*answer.shown, message)])
        said = {name: value for name, value in message.items() if name not in ("role", "tool_calls", NATIVE)}
        text = as_streamed(entry.streamed_prefix, text_of(message.get("content")))
        return Conclusion(answer, _saying(said | {"content": text}))

    def from_reply(
        self, reply: Reply, client_positions: list[int], finish: str, *, is_last: bool
    ) -> Conclusion:
        """The model's reply, without the gateway calls that it was cut off in or had no rounds left for."""
        message = with_calls(reply.message, [reply.message["tool_calls"][at] for at in client_positions])
        answer = Answered(message, finish, reply.usage, reply.envelope, reply.choice)
        total = add_usage(self._record.usage, reply.usage)
        entry = RunAnswered(
            finish,
            len(self._record.rounds) + 1,
            total,
            cost=self._record.cost_with(reply.cost),
            round_limit=is_last,
        )
        if is_last:
            self._context.watcher.reached_round_limit()
        return self._end(answer, entry, hidden=self._record.rounds)

    def after_round(self, reply: Reply | None) -> Conclusion | None:
        """The answer, if the latest round leaves something to the user or the client."""
        rounds, latest = self._record.rounds, self._record.rounds[-1]
        envelope = reply.envelope if reply else {}
        if asks := latest.for_the_user:
            snapshot = self._context.snapshot
            for call in asks:  # the user's time runs from now, however long the reply's other calls took
                self._journal.stage(QuestionShown(call.ref, new_deadline(call, snapshot.limits)))
            closing = closing_of(self.streamed_prefix(rounds))
            message = {
                "role": "assistant",
                "content": as_streamed(closing, questions.word(asks, snapshot.wording)),
            }
            entry = RunAnswered("stop", len(rounds), self._record.usage, question=questions.id_in(message))
            return self._end(Answered(message, "stop", latest.usage, envelope), entry, hidden=rounds)
        if not latest.client_calls:
            return None
        answer = Answered(
            with_calls(latest.message, latest.client_calls), "tool_calls", latest.usage, envelope
        )
        return self._end(
            answer, RunAnswered("tool_calls", len(rounds), self._record.usage), hidden=rounds[:-1]
        )

    def with_client_calls(self, calls: list[Json]) -> Conclusion:
        """The client's calls that waited for an approval. No model is asked."""
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        answer = Answered({"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls", usage)
        return self._end(answer, RunAnswered("tool_calls", 0, usage), hidden=())

    def _end(self, answer: Answered, entry: RunAnswered, *, hidden: Sequence[Round]) -> Conclusion:
        """`answer` comes with its last round's usage, and `entry` with the sum."""
        record, request = self._record, self._context.request
        entry.streamed_prefix = self.streamed_prefix(hidden)
        answer.earlier = list(self._context.history.runs.items())
        if request.native is not None:
            answer.shown = [self._as_shown(made) for made in self._shown(hidden)]
        if request.sums_usage:
            answer.usage = entry.usage
        if request.traced:
            answer.calls = [call.trace() for call in record.calls.values()]
        if record.claimed:
            entry.repeatable, entry.whole = True, answer
        if entry.rounds == len(record.rounds):
            entry.cost = record.cost_with()
        self._journal.stage_marks(self._memory.superseded())
        if entry.question:  # it is known by its id, wherever it turns up
            self._journal.stage(entry)
        else:
            retention = self._context.journals.retention
            self._journal.stage(entry, *self._memory.remember(answer.message, entry, retention))
        if not (self.holds_text or entry.question) or self._is_native(answer.message):
            return Conclusion(answer)
        text = text_of(answer.message.get("content"))
        return Conclusion(
            answer, _saying({"content": "\n\n" + text if text and entry.streamed_prefix else text})
        )

    def _shown(self, rounds: Sequence[Round]) -> list[Round]:
        """A client sees hidden rounds' words in a stream, and wherever they are in its own API's terms."""
        if self.holds_text:
            return []
        return [made for made in rounds if self._context.request.streamed or self._is_native(made.message)]

    def _as_shown(self, made: Round) -> Json:
        return with_calls(made.message, []) if self._is_native(made.message) else {"content": made.text}

    def _is_native(self, message: Json) -> bool:
        native = self._context.request.native
        return native is not None and native_of(message).get("api") == native.api


def _saying(delta: Json) -> list[Event]:
    said = {name: value for name, value in delta.items() if value}
    return [ChunkReceived.of(said)] if said else []
