"""What happened in a run: a pure fold over its journal's entries."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from gateway.core.errors import HUNG_UP, Outcome
from gateway.core.journal.call import Call, facts_from
from gateway.core.journal.entries import (
    CallEntry,
    CallRequested,
    Entry,
    ModelReplied,
    NoteAdded,
    OwnersEntry,
    RunAnswered,
    RunCancelled,
    RunClaimed,
    RunContinued,
    RunEnded,
    RunInherited,
    RunOpened,
    RunOutlined,
    RunTakenOver,
    Transcribed,
    TurnFollowed,
)
from gateway.core.journal.facts import ConversationFacts
from gateway.core.journal.news import Happened, News
from gateway.core.jsontext import Json
from gateway.core.messages.events import add_usage
from gateway.core.messages.message import Message, ToolCall
from gateway.core.policy.callers import Caller

_NOTHING_INHERITED = RunInherited()
_WITHOUT_A_RESULT = (Outcome.TIMEOUT, Outcome.OUTCOME_UNKNOWN)


@dataclass(slots=True)
class Round:
    """A reply in which the model called gateway tools."""

    message: Message
    calls: dict[str, Call]  # the gateway's, by the model's id for each
    sequential: bool
    time: float
    usage: Json | None
    cost: float | None
    notes: list[str] = field(default_factory=list)  # for the model, after the last result

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def is_settled(self) -> bool:
        return all(call.is_settled for call in self.calls.values())

    @property
    def client_calls(self) -> list[ToolCall]:
        """The calls in the same reply that are the client's to answer."""
        return [call for call in self.message.calls if call.id not in self.calls]


@dataclass(slots=True)
class Record:
    id: str
    opened: RunOpened = field(init=False)  # a record is not used before it has one
    owner: str = ""  # the process that serves its newest attempt
    attempt: int = 0
    cancelled: int | None = None  # the last attempt whose client said that it no longer waits
    claimed: bool = False  # an Idempotency-Key stands for it
    resumable: bool = False  # a call has started or awaited an operator, so a retry must not begin afresh
    parent: str | None = None  # the latest earlier run whose facts it has inherited
    previous: str | None = None  # the run of the turn before
    question: str | None = None  # these two are its transcript
    answer_text: str | None = None
    outline: RunOutlined | None = None  # if it was read from one, and so lacks some texts
    news: list[News] = field(default_factory=list)  # of the entries that we have yet to store
    inherited: RunInherited = field(default_factory=lambda: _NOTHING_INHERITED)
    rounds: list[Round] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)  # all of them, by ref, whoever asked for them
    unsure: frozenset[str] = frozenset()  # as in `ConversationFacts`, of its own calls
    usage: Json | None = None  # of the hidden rounds
    answer: RunAnswered | None = None
    ending: RunEnded | None = None
    _asking: dict[str, Call] = field(default_factory=dict)  # those that await the user
    _kept_bytes: dict[str, int] = field(default_factory=dict)  # for each call that has something stored apart

    @property
    def delivered(self) -> bool:
        """Whether its client got the whole answer."""
        return self.ending is not None and self.ending.delivered

    @property
    def has_failed(self) -> bool:
        """Whether its client got an error in place of an answer."""
        return self.ending is not None and not self.ending.delivered and self.ending.status != HUNG_UP

    @property
    def caller(self) -> Caller:
        """The credential is not stored. The caller's digest stands in for it, and keeps callers apart too."""
        opened = self.opened
        who = opened.key_name, opened.agent_id, opened.user, opened.caller, opened.proof
        return Caller(*who, opened.groups, opened.is_verified, opened.aliases, key_serial=opened.key_serial)

    def caller_of(self, call: Call) -> Caller:
        """With the claims of the caller's token, if they were kept with this call."""
        claims = call.report.ruling and call.report.ruling.claims
        return replace(self.caller, claims=claims) if claims else self.caller

    @property
    def may_have_changed_something(self) -> bool:
        return any(call.may_have_changed_something for call in self.calls.values())

    @property
    def last_sent(self) -> float:
        """When the newest of its calls was sent, or 0 if none was."""
        return max((call.started or 0 for call in self.calls.values()), default=0)

    @property
    def open_calls(self) -> list[Call]:
        """Those that are not settled."""
        return [call for call in self.calls.values() if not call.is_settled]

    @property
    def awaiting_the_user(self) -> list[Call]:
        return sorted(self._asking.values(), key=lambda call: list(map(int, call.ref.split("-")[1:])))

    def make_room(self, call: Call, size: int, limit: int) -> bool:
        """Count so many more bytes as kept for a call, unless that would take the run past the limit."""
        if sum(self._kept_bytes.values()) + size > limit:
            return False
        self._kept_bytes[call.ref] = self._kept_bytes.get(call.ref, 0) + size
        return True

    @property
    def facts(self) -> ConversationFacts:
        """What is known of its conversation, up to and with its own calls."""
        return self.inherited.facts.then(replace(facts_from(self.calls.values()), unsure=self.unsure))

    def cost_with(self, *later_rounds: float | None) -> float | None:
        """Of the hidden rounds and these, in dollars. None if any is unknown, or no model was asked."""
        costs = [*(hidden.cost for hidden in self.rounds), *later_rounds]
        return None if not costs or None in costs else sum(filter(None, costs))

    def tool_state(self, server: str) -> Json | None:
        """The state that a server's tools last saved in this run."""
        for call in reversed(self.calls.values()):
            if call.tool_state is not None and call.report.server == server:
                return call.tool_state
        return None

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, OwnersEntry):
            if entry.attempt == self.attempt:
                self._apply_owners(entry)
        elif isinstance(entry, CallEntry):
            if entry.ref in self.calls:
                self._apply_to_call(self.calls[entry.ref], entry)
        elif isinstance(entry, RunTakenOver) and entry.attempt > self.attempt:
            self.attempt, self.owner = entry.attempt, entry.owner
            self._set_ending(None)
        elif isinstance(entry, RunCancelled) and entry.attempt == self.attempt:
            self.cancelled = entry.attempt
        elif isinstance(entry, RunOutlined):
            self.outline = entry

    def _apply_to_call(self, call: Call, entry: CallEntry) -> None:
        calls_before, had_ended, was_waiting = len(call.inner), call.has_ended, call.awaits("operator")
        was_given_up = call.is_given_up
        call.apply(entry)
        if was_given_up and call.outcome == Outcome.OK:
            self.news.append(News(Happened.LOST_RESULT_CAME, call))
        if call.awaits("operator") != was_waiting:
            self.news.append(News(Happened.APPROVAL_ENDED if was_waiting else Happened.APPROVAL_ASKED, call))
        if call.has_ended and not had_ended:
            self.news.append(News(Happened.CALL_ENDED, call))
        for inner in call.inner[calls_before:]:
            self._add_call(inner)
        self.resumable |= call.is_sent or call.is_in_script or call.awaits("operator")
        if call.awaits("user"):
            self._asking[call.ref] = call
        else:
            self._asking.pop(call.ref, None)
        if call.result is not None and call.result.bytes_apart:
            self._kept_bytes.setdefault(call.ref, call.result.bytes_apart)
        if call.outcome in _WITHOUT_A_RESULT and call.may_have_changed_something:
            self.unsure |= {call.report.identity()}

    def _apply_owners(self, entry: OwnersEntry) -> None:
        match entry:
            case RunOpened() if not self.owner:
                self.opened, self.owner = entry, entry.owner
                self.news.append(News(Happened.RUN_OPENED))
            case RunAnswered():
                self.answer = entry
            case RunEnded():
                self._set_ending(entry)
            case ModelReplied() if entry.round == len(self.rounds):
                self._add_round(entry)
            case CallRequested() if not self.calls:
                self._add_call(Call(self._ref(0, 0), entry.name, entry.arguments, by_model=False))
            case NoteAdded() if entry.text not in self.rounds[entry.round].notes:
                self.rounds[entry.round].notes.append(entry.text)
            case _:
                self._take_note_of(entry)

    def _take_note_of(self, entry: OwnersEntry) -> None:
        match entry:
            case TurnFollowed():
                self.previous = entry.previous
            case Transcribed():
                self.question = self.question if entry.question is None else entry.question
                self.answer_text = self.answer_text if entry.answer is None else entry.answer
            case RunContinued():
                self.parent = entry.parent
            case RunInherited():
                self.inherited = entry
            case RunClaimed():
                self.claimed = True

    def _set_ending(self, ending: RunEnded | None) -> None:
        had_failed, self.ending = self.has_failed, ending
        if self.has_failed != had_failed:
            self.news.append(News(Happened.FAILURE_RETRIED if had_failed else Happened.REQUEST_FAILED))

    def _add_round(self, entry: ModelReplied) -> None:
        calls = {
            call.id: self._add_call(Call(self._ref(entry.round, position), call.name, call.arguments))
            for position, call in enumerate(entry.message.calls)
            if position not in entry.client_positions
        }
        self.rounds.append(Round(entry.message, calls, entry.sequential, entry.time, entry.usage, entry.cost))
        self.usage = add_usage(self.usage, entry.usage)

    def _add_call(self, call: Call) -> Call:
        self.calls[call.ref] = call
        return call

    def _ref(self, round_number: int, position: int) -> str:
        return f"{self.id}-{self.attempt}-{round_number}-{position}"
