"""What happens next to a call that has been checked and not yet sent.

the rules say    its approval is                 next        behind a question
deny             anything                        REFUSE      REFUSE
allow or ask     declined or lapsed              REFUSE      REFUSE
allow or ask     waiting for an operator         AWAIT_OPERATOR, either way
allow or ask     the same, under `wait: false`   PAUSE       PAUSE
allow or ask     waiting for the user            PAUSE       PAUSE
allow            absent or given                 SEND        PAUSE
ask the user     absent                          ASK         ASK, in the same question
ask the user     given, by anyone                SEND        PAUSE
ask an operator  given by one who may decide     SEND        PAUSE
ask an operator  absent, or given by another     ASK         PAUSE
"""

from enum import Enum, auto

from gateway.core.journal.entries import Approval
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import ADMIN


class Step(Enum):
    REFUSE = auto()
    ASK = auto()
    AWAIT_OPERATOR = auto()
    PAUSE = auto()  # this request leaves it unsettled
    SEND = auto()


def next_step(approval: Approval | None, decision: Decision, *, behind_question: bool, now: float) -> Step:
    """`behind_question`: the call runs in order, after one that awaits the user."""
    if decision.action == "deny" or (approval and approval.refusal(now)):
        return Step.REFUSE
    if approval and approval.approved is None:
        return (
            Step.AWAIT_OPERATOR if approval.approver == "operator" and not approval.deferred else Step.PAUSE
        )
    if decision.action == "ask" and not (approval and _satisfies(approval, decision)):
        return Step.PAUSE if behind_question and decision.approver == "operator" else Step.ASK
    return Step.PAUSE if behind_question else Step.SEND


def _satisfies(given: Approval, decision: Decision) -> bool:
    if decision.approver == "user":
        return True
    is_named = decision.approvers is None or given.by in (ADMIN, *decision.approvers)
    return given.approver == "operator" and is_named
