"""The ways in which a run ends. Each notes the answer in the journal, and gives the last events."""

from collections.abc import Sequence

from gateway.core.calls import approvals
from gateway.core.conversation import questions
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.memory import History, remember
from gateway.core.events import Answered, ChunkReceived, Event
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Round
from gateway.core.jsontext import Json
from gateway.core.messages import add_usage, as_streamed, text_of, with_calls
from gateway.core.model import Reply
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot


class Answers:
    def __init__(
        self,
        journal: Journal,
        request: RunRequest,
        prints: Fingerprints,
        snapshot: Snapshot,
        *,
        hold_text: bool,
    ) -> None:
        self.hold_text = hold_text
        self._recognised: dict[int, str] = {}
        self._journal = journal
        self._record = journal.record
        self._request = request
        self._prints = prints
        self._snapshot = snapshot

    def follow(self, past: History) -> None:
        self._recognised = past.runs
        self._journal.store_was_down |= not past.readable
        if past.turns:
            self._journal.write("continued", parent=past.turns[-1].journal.record.id)

    def streamed_prefix(self, rounds: Sequence[Round]) -> str:
        """What a streaming client has seen of these rounds."""
        if not rounds or self.hold_text or not self._request.streamed:
            return ""
        return as_streamed(*(one.text for one in rounds))

    def so_far(self) -> list[Event]:
        """What a repeated request has missed: the earlier rounds' text, or the whole answer."""
        if self._journal.attempt is not None or self._record.answer is None:
            return self._speak({"content": self.streamed_prefix(self._record.rounds)})
        answer, streamed_prefix = (
            Answered(**self._record.answer["whole"]),
            self._record.answer.get("lead", ""),
        )
        text = as_streamed(streamed_prefix, text_of(answer.message.get("content")))
        return [*self._speak(with_calls(answer.message, []) | {"content": text}), answer]

    def from_reply(self, reply: Reply, client: list[int], finish: str) -> list[Event]:
        """The model's reply, without the gateway calls that it was cut off in or had no rounds left for."""
        message = with_calls(reply.message, [reply.message["tool_calls"][position] for position in client])
        answer = Answered(
            message, finish, add_usage(self._record.usage, reply.usage), reply.envelope, reply.choice
        )
        return self._end(answer, self._record.rounds, unsaid=self.hold_text, reply=reply)

    def after_round(self, reply: Reply | None) -> list[Event] | None:
        """The answer, if the latest round leaves something to the user or the client."""
        record, latest = self._record, self._record.rounds[-1]
        envelope = reply.envelope if reply else {}
        if asks := latest.for_the_user:
            approvals.restart_clock(self._journal, asks, self._snapshot.limits.approval_timeout)
            message = {"role": "assistant", "content": questions.word(asks)}
            return self._end(Answered(message, "stop", record.usage, envelope), record.rounds, question=True)
        if not latest.client_calls:
            return None
        answer = Answered(
            with_calls(latest.message, latest.client_calls), "tool_calls", record.usage, envelope
        )
        return self._end(answer, record.rounds[:-1], unsaid=self.hold_text)

    def relay(self, calls: list[Json]) -> list[Event]:
        """The client's calls that waited for an approval. No model is asked."""
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        return self._end(
            Answered({"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls", usage), ()
        )

    def _end(
        self,
        answer: Answered,
        hidden: Sequence[Round],
        *,
        unsaid: bool = False,
        question: bool = False,
        reply: Reply | None = None,  # that of a round which is not in the record
    ) -> list[Event]:
        record, streamed_prefix, text = (
            self._record,
            self.streamed_prefix(hidden),
            answer.message.get("content"),
        )
        total, answer.earlier = answer.usage, list(self._recognised.items())
        if not self._request.sums_usage and record.rounds:
            answer.usage = (reply or record.rounds[-1]).usage
        if self._request.traced:
            answer.calls = [call.trace() for call in record.calls.values()]
        kept: Json
        if question:  # it is known by its id, wherever it turns up
            marks, kept = [], {"question": questions.id_in(answer.message), "lead": streamed_prefix}
        else:
            mark, kept = remember(
                record, self._prints, answer.message, streamed_prefix, self._snapshot.process.retention
            )
            marks = [mark]
        if record.claimed:
            kept["whole"] = {name: getattr(answer, name) for name in answer.__slots__}
        rounds = len(record.rounds) + (reply is not None)
        self._journal.write("answered", *marks, finish=answer.finish, usage=total, rounds=rounds, **kept)
        if (unsaid or question) and text:
            return [*self._speak({"content": "\n\n" * bool(streamed_prefix) + text_of(text)}), answer]
        return [answer]

    def _speak(self, delta: Json) -> list[Event]:
        said = {name: value for name, value in delta.items() if value and name != "role"}
        return [ChunkReceived.of(said)] if said and self._request.streamed else []
