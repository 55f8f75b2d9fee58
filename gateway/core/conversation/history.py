"""What is known of the conversation that a request belongs to."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from gateway.core.conversation.replies import Verdict
from gateway.core.conversation.threads import Thread
from gateway.core.errors import Outcome
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import Call, Record, tools_that_ran
from gateway.core.jsontext import Json

_NONE: Counter[str] = Counter()  # shared, since a Counter is slow to make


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
    visible: list[Json]  # the messages that the client sent
    turns: list[Turn] = field(default_factory=list)  # in order; most plain answers need none
    # Runs out of sight, with a tool's state or a call that may start.
    ancestors: list[Journal] = field(default_factory=list)
    inherited: Counter[str] = field(default_factory=lambda: _NONE)  # how often each tool ran, in sight or not
    known: bool = True  # no other tool can have run in the turns that led here
    abridged: bool = False  # it may leave turns out, and no later history will show that it does
    readable: bool = True  # the store answered
    thread: Thread | None = None
    # The run that gave each answer known by its history; "" for a plain one.
    runs: dict[int, str] = field(default_factory=dict)
    matches: Mapping[str, int] = field(default_factory=dict)  # how many answers were known in each way
    replied_to: Turn | None = None  # the question that the request's last message is the user's reply to

    def earlier_runs(self) -> list[Record]:
        """Those that are loaded, oldest first."""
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

    def calls_in_doubt(self, record: Record, *, but: Container[Call]) -> set[str]:
        """The identities of the calls that may have run and may not, unless one has since had a result."""
        identities = set[str]()
        for call in self.calls(record) if self.turns or len(record.rounds) > 1 else ():
            if call not in but and is_in_doubt(call):
                identities.add(call.findings.identity())
            elif identities and call.outcome == Outcome.OK:
                identities.discard(call.findings.identity())
        return identities

    def state(self, record: Record, server: str) -> Json:
        """The state that a server's tools last saved in the conversation."""
        states = (run.state(server) for run in reversed(self.through(record)))
        return next((state for state in states if state is not None), {})

    def waiting_client_calls(self) -> list[Json]:
        """The client's own calls that were held back for an approval that the last message gives."""
        turn = self.replied_to
        return turn.record.rounds[-1].client_calls if turn and turn.verdict is Verdict.YES else []


def inherited_through(record: Record) -> Counter[str]:
    """How often each tool ran in a run and all that led to it."""
    return Counter(record.inherited.called) + Counter(tools_that_ran(record.calls.values()))


def is_in_doubt(call: Call) -> bool:
    """Whether a call may have changed something, and nobody knows if it did."""
    outcome = call.result_for_the_model.outcome
    return call.may_have_changed_something and outcome in (Outcome.TIMEOUT, Outcome.OUTCOME_UNKNOWN)
