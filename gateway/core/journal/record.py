"""What happened in a run: a pure fold over its journal's entries. Their shapes are a stored format.

    opened      who asked, and which process owns the run
    resumed     a retry took the run over, as its next attempt
    claimed     an Idempotency-Key stands for the run, so its answer is to be kept whole
    continued   the run's history leads back to an earlier run
    replied     the model called gateway tools: a hidden round
    asked       a call needs approval
    questioned  the user was shown the round's asks
    decided     an approver said yes or no
    withdrawn   the user took a yes back before its call was sent
    started     a call is about to be sent or, with no runner, was not sent after all
    finished    a call has its result
    answered    the client's answer is ready
    ended       the client has the answer, has an error, or has gone

A writer that doesn't know whether its commit was made repeats it, so an entry counts only once. One that
carries an `attempt` counts only while that attempt owns the run.
"""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json
from gateway.core.messages import (
    add_usage,
    arguments_of,
    name_of,
    text_of,
    tool_message,
    with_arguments,
    with_calls,
)
from gateway.core.tools.arguments import replayable

Entry = Json

_NOT_RUN = ToolFailure(Outcome.DENIED, "This call was not run.").as_result()


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    approver: str  # "user" or "operator"
    reason: str
    expires: float
    approved: bool | None = None
    by: str | None = None

    @property
    def lapsed(self) -> bool:
        return time.time() >= self.expires

    @property
    def pending(self) -> bool:
        return self.approved is None and not self.lapsed


@dataclass(slots=True)
class Call:
    ref: str  # run, attempt, round and position: models repeat their own ids
    wire: Json  # as the model made it
    name: str
    ours: bool
    server: str | None = None
    tool: str | None = None
    arguments: Json | None = None
    rule: str | None = None
    approval: Approval | None = None
    runner: str | None = None  # the process that sent it
    started: float | None = None
    outcome: str | None = None
    result: str | None = None
    is_json: bool = False
    state: Json | None = None
    seconds: float | None = None

    @property
    def ran(self) -> bool:
        return self.runner is not None and self.outcome != Outcome.UNAVAILABLE

    def awaits(self, approver: str) -> bool:
        approval = self.approval
        return (
            bool(approval and approval.approver == approver and approval.approved is None)
            and not self.outcome
        )

    def entry(self, kind: str, **fields: object) -> Entry:
        """An entry that also records what the checks have found out."""
        known = {"server": self.server, "tool": self.tool, "arguments": self.arguments, "rule": self.rule}
        return {"kind": kind, "ref": self.ref, "call": known | fields}

    def trace(self) -> Json:
        return {
            "id": self.ref,
            "name": self.name,
            "server": self.server,
            "arguments": arguments_of(self.wire) if self.arguments is None else self.arguments,
            "rule": self.rule,
            "approver": self.approval and self.approval.by,
            "outcome": self.outcome,
            "result": self.result,
            "seconds": self.seconds or 0,
        }


@dataclass(slots=True)
class Round:
    message: Json
    calls: list[Call]
    sequential: bool
    time: float
    usage: Json | None

    @property
    def text(self) -> str:
        return text_of(self.message.get("content"))

    @property
    def unsettled(self) -> list[Call]:
        return [call for call in self.calls if call.ours and call.outcome is None]

    @property
    def for_the_user(self) -> list[Call]:
        return [call for call in self.calls if call.awaits("user")]

    @property
    def client_calls(self) -> list[Json]:
        return [call.wire for call in self.calls if not call.ours]

    def replay(self, given: Mapping[str, Json] = {}) -> list[Json]:
        """The reply and its results as they go to the model. `given` has tool messages to use, by call id."""
        wires = [with_arguments(call.wire, replayable(arguments_of(call.wire))) for call in self.calls]
        results = (
            given.get(call.wire["id"]) or tool_message(call.wire["id"], call.result or _NOT_RUN)
            for call in self.calls
        )
        return [with_calls(self.message, wires), *results]


@dataclass(slots=True)
class Record:
    id: str
    opened: Entry = field(default_factory=dict)
    owner: str = ""
    attempt: int = 0
    claimed: bool = False
    parent: str | None = None
    rounds: list[Round] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)  # the gateway's, by ref
    usage: Json | None = None  # of the hidden rounds
    answer: Entry | None = None
    ending: Entry | None = None

    @property
    def delivered(self) -> bool:
        return self.ending is not None and self.ending["status"] == 200

    def apply(self, entry: Entry) -> None:
        if "ref" in entry:
            if (call := self.calls.get(entry["ref"])) is not None and call.outcome is None:
                _apply_to_call(call, entry)
        elif entry["kind"] == "resumed":
            if entry["attempt"] > self.attempt:
                self.attempt, self.owner, self.ending = entry["attempt"], entry["owner"], None
        elif entry["attempt"] == self.attempt:
            self._apply_owners(entry)

    def called(self, rounds: slice = slice(None)) -> Iterator[str]:
        return (call.tool for one in self.rounds[rounds] for call in one.calls if call.tool and call.ran)

    def state(self, server: str) -> Json | None:
        calls = reversed(self.calls.values())
        return next((call.state for call in calls if call.server == server and call.state is not None), None)

    def _apply_owners(self, entry: Entry) -> None:
        match entry["kind"]:
            case "opened":
                self.opened, self.owner = entry, entry["owner"]
            case "claimed":
                self.claimed = True
            case "continued":
                self.parent = entry["parent"]
            case "replied" if entry["round"] == len(self.rounds):
                self._add_round(entry)
            case "answered":
                self.answer = entry
            case "ended":
                self.ending = entry

    def _add_round(self, entry: Entry) -> None:
        calls = [
            Call(
                f"{self.id}-{self.attempt}-{entry['round']}-{position}",
                wire,
                name_of(wire),
                position not in entry["client"],
            )
            for position, wire in enumerate(entry["message"]["tool_calls"])
        ]
        self.rounds.append(Round(entry["message"], calls, entry["sequential"], entry["time"], entry["usage"]))
        self.calls |= {call.ref: call for call in calls if call.ours}
        self.usage = add_usage(self.usage, entry["usage"])


def _apply_to_call(call: Call, entry: Entry) -> None:
    if entry.get("seen", call.started) != call.started:
        return  # a refusal, stored late, of a call that another has sent meanwhile
    for name, value in entry.get("call", {}).items():
        setattr(call, name, value)
    if "approval" not in entry:
        return
    if entry["kind"] == "asked":
        if call.approval is None or call.approval.id != entry["approval"]["id"]:
            call.approval = Approval(**entry["approval"])
    elif call.approval is not None and (call.approval.approved is None or entry["kind"] == "withdrawn"):
        call.approval = dataclasses.replace(call.approval, **entry["approval"])
