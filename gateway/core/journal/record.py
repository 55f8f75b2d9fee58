"""What happened in a run: a pure fold over its journal's entries.

A writer that doesn't know whether its commit was made repeats it, so every entry must count only once.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from gateway.core.errors import NOT_SENT, Outcome
from gateway.core.journal.entries import (
    Approval,
    ApprovalAsked,
    ApprovalDecided,
    ApprovalWithdrawn,
    CallAbandoned,
    CallEntry,
    CallFinished,
    CallJoined,
    CallNotSent,
    CallRefused,
    CallRequested,
    CallStarted,
    Entry,
    Findings,
    ModelReplied,
    NoteAdded,
    OwnersEntry,
    QuestionShown,
    RunAnswered,
    RunCancelled,
    RunClaimed,
    RunContinued,
    RunEnded,
    RunInherited,
    RunOpened,
    RunTakenOver,
)
from gateway.core.jsontext import Json
from gateway.core.messages import add_usage, arguments_of, name_of, text_of
from gateway.core.policy.callers import Caller
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import Approver
from gateway.core.tools.results import Result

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
_NOT_APPROVED = Result.of_failure(Outcome.DENIED, "The user did not approve this call.")
_NO_FINDINGS = Findings()
_NOTHING_INHERITED = RunInherited()


@dataclass(slots=True, eq=False)
class Call:
    """A call of a gateway tool. `calls.next_step` says how it moves on."""

    ref: str  # run, attempt, round and position: models repeat their own ids
    name: str
    written: str  # the arguments, as the model or the client wrote them
    findings: Findings = _NO_FINDINGS
    approval: Approval | None = None
    runner: str | None = None  # the process that sent it
    started: float | None = None
    result: Result | None = None
    tool_state: Json | None = None  # what a stateful tool saved
    seconds: float | None = None
    abandoned: bool = False
    leader_ref: str | None = None  # of the call that it has joined
    leader: "Call | None" = None  # that call, once its run has been loaded

    @property
    def outcome(self) -> str | None:
        return self.result.outcome if self.result else None

    @property
    def is_settled(self) -> bool:
        return self.result is not None or self.abandoned

    @property
    def is_unsent(self) -> bool:
        """It has not been sent, and still could be."""
        return self.runner is None and not self.is_settled

    @property
    def is_deferred(self) -> bool:
        """It is to be settled with no request waiting for it."""
        return self.approval is not None and self.approval.deferred and not self.is_settled

    @property
    def ran(self) -> bool:
        return self.runner is not None and self.outcome not in NOT_SENT

    @property
    def may_have_changed_something(self) -> bool:
        return self.ran and not self.findings.only_reads

    @property
    def result_for_the_model(self) -> Result:
        """Every call that the model sees needs a result, and must not be called unsent if it may have run."""
        if self.leader is not None:
            return self.leader.result_for_the_model
        if self.result is not None:
            return self.result
        if self.is_unsent and self.approval and (refusal := self.approval.refusal(time.time())):
            return Result.of_failure(Outcome.DENIED, refusal)
        if self.is_deferred:
            return PENDING
        if self.runner is not None:
            return MAY_HAVE_RUN
        return _NOT_APPROVED if self.awaits("user") else NOT_RUN

    @property
    def names(self) -> Names:
        """For a call whose tool was found."""
        return Names(self.findings.server or "", self.findings.tool or "", self.name)

    def may_yet_start(self, now: float) -> bool:
        """Whether it has an approval that may still let it run."""
        return self.is_unsent and self.approval is not None and not self.approval.refusal(now)

    def awaits(self, approver: Approver) -> bool:
        approval = self.approval
        if approval is None or self.is_settled:
            return False
        return approval.approver == approver and approval.approved is None

    def trace(self) -> Json:
        """The call as clients and operators are shown it."""
        findings = self.findings
        return {
            "id": self.ref,
            "name": self.name,
            "server": findings.server,
            "arguments": self.written if findings.arguments is None else findings.arguments,
            "rule": findings.rule,
            "approver": self.approval and self.approval.by,
            "outcome": Outcome.PENDING if self.is_deferred and self.is_unsent else self.outcome,
            "result": self.result and self.result.text,
            "seconds": self.seconds or 0,
        } | ({"images": self.result.images} if self.result and self.result.images else {})


@dataclass(slots=True)
class Round:
    """A reply in which the model called gateway tools."""

    message: Json
    calls: dict[str, Call]  # the gateway's, by the model's id for each
    sequential: bool
    time: float
    usage: Json | None
    cost: float | None
    notes: list[str] = field(default_factory=list)  # for the model, after the last result

    @property
    def text(self) -> str:
        return text_of(self.message.get("content"))

    @property
    def is_settled(self) -> bool:
        return all(call.is_settled for call in self.calls.values())

    @property
    def for_the_user(self) -> list[Call]:
        return [call for call in self.calls.values() if call.awaits("user")]

    @property
    def client_calls(self) -> list[Json]:
        return [made for made in self.message["tool_calls"] if made["id"] not in self.calls]


@dataclass(slots=True)
class Record:
    id: str
    opened: RunOpened = field(init=False)  # a record is not used before it has one
    owner: str = ""
    attempt: int = 0
    cancelled: int | None = None  # the last attempt whose client said that it no longer waits
    claimed: bool = False
    resumable: bool = False  # a call has started or awaited an operator, so a retry must not begin afresh
    parent: str | None = None
    inherited: RunInherited = field(default_factory=lambda: _NOTHING_INHERITED)
    rounds: list[Round] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)  # by ref
    usage: Json | None = None  # of the hidden rounds
    answer: RunAnswered | None = None
    ending: RunEnded | None = None

    @property
    def delivered(self) -> bool:
        return self.ending is not None and self.ending.delivered

    @property
    def caller(self) -> Caller:
        """The credential is not stored. The caller's digest stands in for it, and keeps callers apart too."""
        opened = self.opened
        who = opened.key_name, opened.agent_id, opened.user
        return Caller(*who, opened.caller, opened.proof, opened.groups, opened.is_verified, opened.aliases)

    @property
    def may_have_changed_something(self) -> bool:
        return any(call.may_have_changed_something for call in self.calls.values())

    @property
    def last_sent(self) -> float:
        """When the newest of its calls was sent."""
        return max((call.started or 0 for call in self.calls.values()), default=0)

    @property
    def latest_calls(self) -> list[Call]:
        """Those of the last round, or the one direct call."""
        return list((self.rounds[-1] if self.rounds else self).calls.values())

    def cost_with(self, *later_rounds: float | None) -> float | None:
        """Of the hidden rounds and these, in dollars. None if any is unknown, or no model was asked."""
        costs = [*(made.cost for made in self.rounds), *later_rounds] if self.rounds else later_rounds
        return None if not costs or None in costs else sum(filter(None, costs))

    def state(self, server: str) -> Json | None:
        """The state that a server's tools last saved in this run."""
        for call in reversed(self.calls.values()):
            if call.tool_state is not None and call.findings.server == server:
                return call.tool_state
        return None

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, OwnersEntry):
            if entry.attempt == self.attempt:
                self._apply_owners(entry)
        elif isinstance(entry, CallEntry):
            if (call := self.calls.get(entry.ref)) is not None and not call.is_settled:
                _apply_to_call(call, entry)
                self.resumable |= call.runner is not None or call.awaits("operator")
        elif isinstance(entry, RunTakenOver) and entry.attempt > self.attempt:
            self.attempt, self.owner, self.ending = entry.attempt, entry.owner, None
        elif isinstance(entry, RunCancelled) and entry.attempt == self.attempt:
            self.cancelled = entry.attempt

    def _apply_owners(self, entry: OwnersEntry) -> None:
        match entry:
            case RunOpened():
                self.opened, self.owner = entry, entry.owner
            case RunAnswered():
                self.answer = entry
            case RunEnded():
                self.ending = entry
            case ModelReplied() if entry.round == len(self.rounds):
                self._add_round(entry)
            case CallRequested() if not self.calls:
                self._add_call(0, 0, entry.name, entry.arguments)
            case NoteAdded() if entry.text not in self.rounds[entry.round].notes:
                self.rounds[entry.round].notes.append(entry.text)
            case RunContinued():
                self.parent = entry.parent
            case RunInherited():
                self.inherited = entry
            case RunClaimed():
                self.claimed = True

    def _add_round(self, entry: ModelReplied) -> None:
        calls = {
            made["id"]: self._add_call(entry.round, position, name_of(made), arguments_of(made))
            for position, made in enumerate(entry.message["tool_calls"])
            if position not in entry.client_positions
        }
        self.rounds.append(Round(entry.message, calls, entry.sequential, entry.time, entry.usage, entry.cost))
        self.usage = add_usage(self.usage, entry.usage)

    def _add_call(self, round_number: int, position: int, name: str, written: str) -> Call:
        call = Call(f"{self.id}-{self.attempt}-{round_number}-{position}", name, written)
        self.calls[call.ref] = call
        return call


def run_of(call_ref: str) -> str:
    return call_ref.partition("-")[0]


def tools_that_ran(calls: Iterable[Call]) -> list[str]:
    return [call.findings.tool for call in calls if call.findings.tool and call.ran]


def _apply_to_call(call: Call, entry: CallEntry) -> None:
    match entry:
        case CallStarted():
            call.findings, call.runner, call.started = entry.findings, entry.runner, entry.time
        case CallFinished():
            call.result, call.seconds, call.tool_state = entry.result, entry.seconds, entry.state
        case CallNotSent() if entry.started in (None, call.started):
            call.runner = call.started = None
        # A refusal may be stored late, when another process has sent the call meanwhile.
        case CallRefused() if entry.seen_start == call.started:
            call.findings, call.result = entry.findings, entry.result
        case CallJoined() if call.runner is None:
            call.findings, call.leader_ref, call.result = entry.findings, entry.leader, PENDING
        case CallAbandoned() if call.runner is None:
            call.abandoned = True
        case ApprovalAsked() if call.approval is None or call.approval.id != entry.approval.id:
            call.findings, call.approval = entry.findings, entry.approval
        case _ if call.approval is not None:
            call.approval = _approval_after(call.approval, entry)


def _approval_after(approval: Approval, entry: CallEntry) -> Approval:
    """The first decision wins."""
    match entry:
        case QuestionShown() if approval.approved is None:
            return replace(approval, expires=entry.expires)
        case ApprovalDecided() if approval.approved is None:
            return replace(
                approval, approved=entry.approved, by=entry.by, expires=entry.expires, remark=entry.remark
            )
        case ApprovalWithdrawn():
            return replace(approval, approved=False)
    return approval
