"""What happens next to a call that has been checked and is not under way.

    the rules say    its state is                        next             behind a question
    deny             any                                 REFUSE           REFUSE
    allow or ask     DECLINED or LAPSED                  REFUSE           REFUSE
    allow or ask     WAITING for an operator             AWAIT_OPERATOR   AWAIT_OPERATOR
    allow or ask     the same, under `wait: false`       PAUSE            PAUSE
    allow or ask     WAITING for the user                PAUSE            PAUSE
    allow            NEW or APPROVED                     SEND             PAUSE
    ask the user     NEW                                 ASK              ASK, in the same question
    ask the user     APPROVED, by anyone                 SEND             PAUSE
    ask an operator  APPROVED by one who may decide      SEND             PAUSE
    ask an operator  NEW, or APPROVED by another         ASK              PAUSE

A call is behind a question if it must run in order, after one that awaits the user.
"""

from enum import Enum, auto

from gateway.core.journal.call import State
from gateway.core.journal.entries import Approval
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import ADMIN


class Step(Enum):
    REFUSE = auto()
    ASK = auto()
    AWAIT_OPERATOR = auto()
    PAUSE = auto()  # this request leaves it unsettled
    SEND = auto()


def next_step(state: State, approval: Approval | None, decision: Decision, *, behind_question: bool) -> Step:
    if decision.action == "deny" or state in (State.DECLINED, State.LAPSED):
        return Step.REFUSE
    if state is State.WAITING:
        holds_the_request = approval is not None and approval.approver == "operator" and not approval.deferred
        return Step.AWAIT_OPERATOR if holds_the_request else Step.PAUSE
    if decision.action == "ask" and not _satisfies(approval, decision):
        return Step.PAUSE if behind_question and decision.approver == "operator" else Step.ASK
    return Step.PAUSE if behind_question else Step.SEND


def _satisfies(given: Approval | None, decision: Decision) -> bool:
    """Whether an approval is the one that the rules ask for now. They may have changed since it was given."""
    if given is None or not given.approved:
        return False
    if decision.approver == "user":
        return True
    is_named = decision.approvers is None or given.by in (ADMIN, *decision.approvers)
    return given.approver == "operator" and is_named
