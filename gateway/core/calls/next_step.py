"""What happens next to a call that has been checked and not yet sent.

the rules say    its approval is                 next        behind a question
deny             anything                        REFUSE      REFUSE
allow or ask     declined or lapsed              REFUSE      REFUSE
allow or ask     waiting for an operator         AWAIT_OPERATOR, either way
allow or ask     waiting for the user            PAUSE       PAUSE
allow            absent or given                 SEND        PAUSE
ask the user     absent                          ASK         ASK, in the same question
ask the user     given, by anyone                SEND        PAUSE
ask an operator  absent, or given by the user    ASK         PAUSE
ask an operator  given by an operator            SEND        PAUSE
"""

from enum import Enum, auto

from gateway.core.journal.entries import Approval
from gateway.core.policy.rules import Decision


class Step(Enum):
    REFUSE = auto()
    ASK = auto()
    AWAIT_OPERATOR = auto()
    PAUSE = auto()  # until the user replies, in a later request
    SEND = auto()


def next_step(approval: Approval | None, decision: Decision, *, behind_question: bool, now: float) -> Step:
    """`behind_question`: the call runs in order, after one that awaits the user."""
    if decision.action == "deny" or (approval and approval.refusal(now)):
        return Step.REFUSE
    if approval and approval.approved is None:
        return Step.AWAIT_OPERATOR if approval.approver == "operator" else Step.PAUSE
    is_approved = approval is not None and approval.approver in ("operator", decision.approver)
    if decision.action == "ask" and not is_approved:
        return Step.PAUSE if behind_question and decision.approver == "operator" else Step.ASK
    return Step.PAUSE if behind_question else Step.SEND
