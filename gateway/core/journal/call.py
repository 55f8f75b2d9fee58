"""One call of a gateway tool, and the states that it goes through.

                 +--> WAITING --+--> APPROVED --+
                 |       |      +--> DECLINED   |
    NEW ---------+-------|----------------------+--> SENT --> DONE
                         +--> LAPSED, by the clock alone

A script goes to IN_SCRIPT in place of SENT. Unlike a call that was sent, it can be taken up by any process.

A call that is not sent ends as DONE with a refusal, as JOINED, or as ABANDONED. `_TRANSITIONS` has the whole
table. An entry that comes in any other state is ignored, which is what makes a late or repeated one harmless.
The one exception is the true result of a call that was given up for lost, as in an outage. It still counts.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from msgspec.structs import replace

from gateway.core.errors import NOT_SENT, Outcome, excerpt
from gateway.core.journal.entries import (
    Approval,
    ApprovalAsked,
    ApprovalDecided,
    ApprovalRebound,
    ApprovalWithdrawn,
    CallAbandoned,
    CallEntry,
    CallFinished,
    CallJoined,
    CallNotSent,
    CallRefused,
    CallStarted,
    CheckReport,
    QuestionShown,
    ScriptAdvanced,
)
from gateway.core.journal.facts import ConversationFacts
from gateway.core.jsontext import Json
from gateway.core.policy.labels import Label, worst_of
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import Approver
from gateway.core.results.parts import Result, Whole

NOT_RUN = Result.of_failure(Outcome.DENIED, "This call was not run.")
MAY_HAVE_RUN = Result.of_failure(
    Outcome.OUTCOME_UNKNOWN,
    "The gateway stopped while this call was under way. It may have run; check before you repeat it.",
)
PENDING = Result.of_failure(
    Outcome.PENDING,
    "This call awaits an operator's approval, and has no result yet. It runs by itself once it is approved. "
    "Tell the user so, and do not call it again.",
)
STILL_RUNNING = Result.of_failure(
    Outcome.PENDING,
    "This call is still running. You will see its result on a later turn. Do not call it again.",
)
_NOT_APPROVED = Result.of_failure(Outcome.DENIED, "The user did not approve this call.")
_NOT_CHECKED = CheckReport()

COPY = "copy"  # in a backup, in place of the process that may have sent a call since


class State(StrEnum):
    NEW = auto()  # it has been asked for, and nothing has come of that yet
    WAITING = auto()  # for its approver
    APPROVED = auto()  # and not yet sent
    DECLINED = auto()
    LAPSED = auto()  # its approval was not given, or not used, in time
    SENT = auto()  # the intent to send it is stored, and no result is
    IN_SCRIPT = auto()  # it is a script that has begun, and is running or paused
    DONE = auto()  # it has a result, which may be a refusal
    JOINED = auto()  # the same call was waiting already, and this one ends as that one does
    ABANDONED = auto()  # it never ran, and never will


_UNSENT = frozenset({State.NEW, State.WAITING, State.APPROVED, State.DECLINED})
_OPEN = _UNSENT | {State.SENT, State.IN_SCRIPT}

# For each kind of entry: the states in which it counts, and the state that it leads to. With None, that
# state follows from the call's approval.
_TRANSITIONS: dict[type[CallEntry], tuple[frozenset[State], State | None]] = {
    ApprovalAsked: (_OPEN, State.WAITING),  # also of a read whose process died, before it goes again
    QuestionShown: (frozenset({State.WAITING}), State.WAITING),
    ApprovalDecided: (frozenset({State.WAITING}), None),  # so the first decision wins
    ApprovalWithdrawn: (frozenset({State.WAITING, State.APPROVED}), State.DECLINED),
    ApprovalRebound: (frozenset({State.WAITING, State.APPROVED}), None),
    CallStarted: (_OPEN, State.SENT),
    ScriptAdvanced: (frozenset({State.IN_SCRIPT}), State.IN_SCRIPT),
    CallNotSent: (frozenset({State.SENT, State.IN_SCRIPT}), None),
    CallFinished: (_OPEN, State.DONE),
    CallRefused: (_OPEN, State.DONE),
    CallJoined: (_UNSENT, State.JOINED),
    CallAbandoned: (_UNSENT | {State.IN_SCRIPT}, State.ABANDONED),
}


@dataclass(slots=True, eq=False)
class Call:
    ref: str  # its run, attempt, round and position. Models repeat their own ids, so those won't do.
    name: str
    written: str  # the arguments, as the model or the client wrote them
    by_model: bool = True  # if not, a client asked for it directly
    report: CheckReport = _NOT_CHECKED
    approval: Approval | None = None
    runner: str | None = None  # the process that sent it
    started: float | None = None
    result: Result | None = None
    tool_state: Json | None = None  # what a stateful tool saved
    source: tuple[str, Label] | None = None  # as in `CallFinished`
    seconds: float | None = None
    leader_ref: str | None = None  # of the call that it has joined
    leader: "Call | None" = None  # that call, once its run has been loaded
    parent: "Call | None" = None  # the script that made it
    steps: tuple[ScriptAdvanced, ...] = ()  # of a script
    inner: "Sequence[Call]" = ()  # a script's calls
    # The next four are known only to the request at hand, and are not stored.
    whole: Whole | None = None  # its result as it came, for a client or a script that gets all of it
    attachment: str = ""  # the text that a script gave to `save_file`
    is_still_running: bool = False  # it was sent for an earlier turn, and we have stopped waiting for it
    awaited_since: float | None = None  # by the monotonic clock, for a result that another attempt is to get
    _state: State = State.NEW  # as its entries have it, which don't know the time

    def state(self, now: float) -> State:
        can_lapse = self._state in (State.WAITING, State.APPROVED)
        if can_lapse and self.approval is not None and now >= self.approval.expires:
            return State.LAPSED
        return self._state

    def apply(self, entry: CallEntry) -> None:
        """Move on by one entry of the journal, if the table allows it."""
        sources, target = _TRANSITIONS[type(entry)]
        is_found_again = isinstance(entry, CallFinished) and self.is_given_up
        if (self._state in sources or is_found_again) and not self._is_stale(entry):
            self._take_in(entry)
            self._state = target or _state_of(self.approval)
            if self._state is State.SENT and self.report.is_script:
                self._state = State.IN_SCRIPT

    @property
    def is_settled(self) -> bool:
        """Nothing more can happen to it."""
        return self._state not in _OPEN

    @property
    def is_given_up(self) -> bool:
        """Its process was taken for dead. A script's call stays so, since the script has acted on that."""
        return self.result is not None and self.parent is None and self.result == MAY_HAVE_RUN

    @property
    def is_unsent(self) -> bool:
        """It has not been sent, and has not been given a refusal either."""
        return self._state in _UNSENT

    @property
    def is_sent(self) -> bool:
        """It is under way, unless its process has died."""
        return self._state is State.SENT

    @property
    def is_in_script(self) -> bool:
        """It is a script that has begun, and has not ended."""
        return self._state is State.IN_SCRIPT

    @property
    def is_deferred(self) -> bool:
        """It is to be settled with no request waiting for it, as under `wait: false`."""
        return self.approval is not None and self.approval.deferred and not self.is_settled

    def awaits(self, approver: Approver) -> bool:
        """Whether this approver has been asked and has not decided, however long ago."""
        return (
            self._state is State.WAITING and self.approval is not None and self.approval.approver == approver
        )

    def may_yet_start(self, now: float) -> bool:
        """Whether it has an approval that may still let it run."""
        return self.state(now) in (State.WAITING, State.APPROVED)

    def refusal(self, now: float) -> str | None:
        """Why its approval can never let it run, if that is so."""
        if self.approval is not None and self.state(now) in (State.DECLINED, State.LAPSED):
            return self.approval.why_refused()
        return None

    @property
    def outcome(self) -> str | None:
        return self.result.outcome if self.result else None

    @property
    def has_ended(self) -> bool:
        """Whether it has an outcome for good. A script that was stopped has one too."""
        return self._state is State.DONE or (self._state is State.ABANDONED and self.started is not None)

    @property
    def ran(self) -> bool:
        """Whether it may have reached its tool."""
        return self.runner is not None and self.outcome not in NOT_SENT

    @property
    def was_unsent_in_a_backup(self) -> bool:
        """It may have run since, but may as well never have been approved."""
        return self.runner == COPY

    @property
    def counts_as_called(self) -> bool:
        return self.ran and not self.was_unsent_in_a_backup

    @property
    def may_have_changed_something(self) -> bool:
        return self.ran and not self.report.only_reads

    @property
    def names(self) -> Names:
        """For a call whose tool was found."""
        return Names(self.report.server or "", self.report.tool or "", self.name)

    @property
    def result_for_the_model(self) -> Result:
        """Every call that the model sees needs a result. One that may have run is never called unsent."""
        if self.leader is not None:
            return self.leader.result_for_the_model
        if self.result is not None:
            return self.result
        if self.report.is_script and self.started is not None:
            return Result.of_failure(Outcome.DENIED, f"The script was stopped. {account_of(self.inner)}")
        if self.is_still_running:
            return STILL_RUNNING
        if refusal := self.refusal(time.time()):
            return Result.of_failure(Outcome.DENIED, refusal)
        if self.is_deferred:
            return PENDING
        if self.is_sent:
            return MAY_HAVE_RUN
        return _NOT_APPROVED if self.awaits("user") else NOT_RUN

    def trace(self) -> Json:
        """The call as clients and operators are shown it."""
        report, result = self.report, self.result
        shown: Json = {
            "id": self.ref,
            "name": self.name,
            "server": report.server,
            "arguments": self.written if report.arguments is None else report.arguments,
            "rule": report.rule,
            "approver": self.approval and self.approval.by,
            "outcome": Outcome.PENDING if self.is_deferred and self.is_unsent else self.outcome,
            "result": result and result.text,
            "seconds": self.seconds or 0,
            "parent": self.parent and self.parent.ref,
            "guard": report.guard and {"check": report.guard.check, "reason": report.guard.reason},
        }
        if result is not None and result.images:
            shown["images"] = result.images
        return shown

    def _is_stale(self, entry: CallEntry) -> bool:
        """Whether the entry was written about an earlier moment of the call, and stored late or twice."""
        match entry:
            case ApprovalAsked():
                return self.approval is not None and self.approval.id == entry.approval.id
            case ScriptAdvanced():
                return entry.step != len(self.steps)
            case CallNotSent():
                return entry.started not in (None, self.started)
            case CallRefused():  # another process may have sent the call meanwhile
                return entry.seen_start != self.started
        return False

    def _take_in(self, entry: CallEntry) -> None:
        match entry:
            case CallStarted():
                self.report, self.runner, self.started = self._updated(entry.report), entry.runner, entry.time
            case ScriptAdvanced():
                numbered = enumerate(entry.calls, len(self.inner))
                made = [Call(f"{self.ref}-{at}", *call, parent=self) for at, call in numbered]
                self.steps, self.inner = (*self.steps, entry), [*self.inner, *made]
            case CallFinished():
                self.result, self.seconds, self.tool_state = entry.result, entry.seconds, entry.state
                self.source = entry.source
            case CallNotSent():
                self.runner = self.started = None
            case CallRefused():
                self.report, self.result = self._updated(entry.report), entry.result
            case CallJoined():
                self.report, self.leader_ref, self.result = entry.report, entry.leader, PENDING
            case ApprovalAsked():
                self.report, self.approval = entry.report, entry.approval
            case _ if self.approval is not None:
                self.approval = _approval_after(self.approval, entry)

    def _updated(self, report: CheckReport) -> CheckReport:
        """A call that has been asked about keeps the rule that asked, even if the rules now allow it."""
        is_allowed = report.ruling is not None and report.ruling.action == "allow"
        if self.approval is not None and is_allowed:
            return replace(report, rule=self.report.rule, ruling=self.report.ruling)
        return report


def _state_of(approval: Approval | None) -> State:
    """Of a call that is not sent."""
    if approval is None:
        return State.NEW
    if approval.approved is None:
        return State.WAITING
    return State.APPROVED if approval.approved else State.DECLINED


def _approval_after(approval: Approval, entry: CallEntry) -> Approval:
    match entry:
        case QuestionShown():
            return replace(approval, expires=entry.expires)
        case ApprovalDecided():
            return replace(
                approval, approved=entry.approved, by=entry.by, expires=entry.expires, remark=entry.remark
            )
        case ApprovalWithdrawn():
            return replace(approval, approved=False)
        case ApprovalRebound():
            return replace(approval, binds=entry.identity)
    return approval


def account_of(calls: Sequence[Call]) -> str:
    """Tells the model which of a script's calls ran, so that it repeats none that changed something."""
    changes = [
        call for call in calls if call.may_have_changed_something or call.is_deferred or call.leader_ref
    ]
    lines = [f"{call.name} {excerpt(call.written)}: {_ending_of(call)}" for call in changes]
    warning = ["These were made, in this order. Don't repeat them:"] if lines else []
    return "\n".join([count_of_calls(calls), *warning, *lines])


def count_of_calls(calls: Sequence[Call]) -> str:
    counts = Counter((call.name, _ending_of(call)) for call in calls)
    listed = ", ".join(f"{name} {count} {ending}" for (name, ending), count in counts.items())
    return f"Calls: {listed or 'none'}."


def _ending_of(call: Call) -> str:
    was_considered = call.result or call.ran or call.is_deferred
    return call.result_for_the_model.outcome if was_considered else "not run"


def run_of(call_ref: str) -> str:
    """The id of the run that a call belongs to."""
    return call_ref.partition("-")[0]


def facts_from(calls: Collection[Call]) -> ConversationFacts:
    """What these calls add to their conversation's facts, apart from which of them are unsure."""
    read, approved = set(), set[str]()
    for call in calls:
        report = call.report
        if call.ran and report.tool and report.label:
            read.add(call.source or (report.tool, report.label))
        if report.guard and call.approval and call.approval.approved:
            approved.update(report.guard.values)
    labels = worst_of(*({tool: label} for tool, label in sorted(read)))
    return ConversationFacts(dict(Counter(tools_that_ran(calls))), read=labels, approved=frozenset(approved))


def tools_that_ran(calls: Iterable[Call]) -> list[str]:
    """The own name of the tool of each call that ran."""
    return [call.report.tool for call in calls if call.report.tool and call.counts_as_called]
