"""What is known of the conversation that a request belongs to."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum

from gateway.core.journal.call import Call
from gateway.core.journal.facts import NO_FACTS, Certainty, ConversationFacts
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Record
from gateway.core.jsontext import Json
from gateway.core.memory.threads import Thread
from gateway.core.messages.message import Message, ToolCall
from gateway.core.questions.replies import Verdict


class Match(StrEnum):
    """How a run was tied to a place in the history. The values are labels of a metric."""

    HISTORY = "history"  # by all the messages up to its answer
    QUESTION = "question"  # by the id of the approval that it asks for
    CALL_ID = "call_id"
    ID_IN_TEXT = "id_in_text"
    TEXT = "text"
    BROKEN_OFF = "broken_off"  # it gave no answer, and the history goes on from its request
    REGENERATED = "regenerated"  # it answered this very request before, and the client wants another answer
    CARRIED = "carried"  # no answer stands for it, but a later run saw its rounds


@dataclass(frozen=True, slots=True)
class UsersReply:
    index: int
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Turn:
    """An earlier run, and the index of its answer or, with none, of the message after its rounds."""

    index: int
    journal: Journal
    match: Match
    reply: UsersReply | None = None  # to its question
    note: str | None = None  # for the model, after its rounds
    question: str | None = None  # the id of the approval that it asks for
    # A script may ask several times. The last question stands for the run, and these are the indexes of the
    # earlier ones and of the user's yes to each.
    superseded: tuple[int, ...] = ()

    @property
    def record(self) -> Record:
        return self.journal.record

    @property
    def verdict(self) -> Verdict:
        return self.reply.verdict if self.reply else Verdict.OTHER

    @property
    def has_answer(self) -> bool:
        return self.match not in (Match.BROKEN_OFF, Match.REGENERATED, Match.CARRIED)


@dataclass(slots=True)
class History:
    """One request's conversation: the client's messages, the runs behind them, and what those knew."""

    visible: list[Message]  # the messages that the client sent
    turns: list[Turn] = field(default_factory=list)  # in order; most plain answers need none
    # Runs that the history no longer shows, and that hold a tool's state or a call that has yet to end.
    ancestors: list[Journal] = field(default_factory=list)
    facts: ConversationFacts = NO_FACTS  # of the earlier turns, in sight or not
    certainty: Certainty = Certainty.SURE  # of those. A thread knows more, and has a certainty of its own.
    thread: Thread | None = None
    # The run that gave each answer known by its history; "" for a plain one.
    runs: dict[int, str] = field(default_factory=dict)
    matches: Mapping[str, int] = field(default_factory=dict)  # how many answers were known in each way
    wholes: dict[str, Journal] = field(
        default_factory=dict
    )  # of turns read from outlines, once they are needed
    previous: str | None = None  # the run of the turn before, for the audit trail
    replied_to: Turn | None = None  # the question that the request's last message is the user's reply to

    def earlier_runs(self) -> list[Record]:
        """The runs of the turns and the ancestors, oldest first."""
        in_sight = [turn.record for turn in self.turns]
        if not self.ancestors:
            return in_sight
        return sorted([*in_sight, *(journal.record for journal in self.ancestors)], key=lambda run: run.id)

    def through(self, record: Record) -> list[Record]:
        """The earlier runs, and then this one."""
        return [*self.earlier_runs(), record]

    def calls(self, record: Record) -> Iterator[Call]:
        """The calls of those runs. One that has joined another is given as that other."""
        every = (call.leader or call for run in self.through(record) for call in run.calls.values())
        return iter({call.ref: call for call in every}.values())

    def unsure_calls(self, record: Record) -> Set[str]:
        """The identities of the calls before this run's next that may have changed something, or not."""
        unsure = self.facts.unsure | record.unsure
        if self.thread is not None:
            unsure |= self.thread.facts.unsure
        for run in self.earlier_runs():
            if run is not record:
                unsure |= run.unsure | {
                    call.report.identity() for call in run.open_calls if call.may_have_changed_something
                }
        return unsure

    def tool_state(self, record: Record, server: str) -> Json:
        """The state that a server's tools last saved in the conversation."""
        states = (run.tool_state(server) for run in reversed(self.through(record)))
        return next((state for state in states if state is not None), {})

    def waiting_client_calls(self) -> list[ToolCall]:
        """The client's own calls that were held back for an approval that the last message gives."""
        turn = self.replied_to
        return turn.record.rounds[-1].client_calls if turn and turn.verdict is Verdict.YES else []
